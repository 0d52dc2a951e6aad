"""A small CNN that classifies blobs, on input normalised for the board's colours and contrast."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from aoi.pipeline.networks.layers import conv
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.defects.models.difference.runner import CROP_SIDE
from aoi.pipeline.tasks.defects.models.difference.samples import Examples, draw_batch
from aoi.pipeline.tasks.defects.params import DefectParams
from aoi.pipeline.training.batches import Sampler
from aoi.pipeline.training.context import TrainingContext
from aoi.pipeline.training.network import Graph, Network, TensorBatch

# Set by hand.
_TYPICAL_EXTENT = 80  # px of a crop's window
_TYPICAL_CONTRAST = 40  # grey levels
_LABEL_SMOOTHING = 0.02


class BlobNet(Network):
    """Classifies a blob's crop. It has an output for each class, and a last one for "no class"."""

    class_layers = ("head.",)

    def __init__(self, classes: int, width: int, examples: Examples) -> None:
        super().__init__()
        self._examples = examples
        self.features = nn.Sequential(
            conv(8, width, 2),
            conv(width, 2 * width, 2),
            conv(2 * width, 2 * width),
            conv(2 * width, 4 * width, 2),
            conv(4 * width, 4 * width),
            conv(4 * width, 6 * width, 2),
        )
        self.scale = nn.Linear(2, 6 * width)
        self.head = nn.Linear(6 * width, classes + 1)

    def forward(self, crops: Tensor, extents: Tensor) -> Tensor:
        """From `blob_crops` and the sizes of their windows in px, (n, 2), to logits."""
        summary = self.features(_normalised(crops)).mean((2, 3))
        return self.head(functional.silu(summary + self.scale((extents / _TYPICAL_EXTENT).log())))

    def classify(self, crops: Tensor, extents: Tensor) -> tuple[Tensor]:
        """The probabilities of the outputs."""
        return (self(crops, extents).softmax(-1),)

    def sampler(self, context: TrainingContext[DefectParams], batch_size: int) -> Sampler:
        return Sampler(partial(draw_batch, self._examples, batch_size))

    def loss(self, batch: TensorBatch) -> Tensor:
        logits = self(batch["crops"], batch["extents"]).float()
        return functional.cross_entropy(logits, batch["labels"], label_smoothing=_LABEL_SMOOTHING)

    def graphs(self, manifest: ModelManifest) -> dict[str, Graph]:
        crops = torch.zeros(2, CROP_SIDE, CROP_SIDE, 6, dtype=torch.uint8)
        examples = {"crops": crops, "extents": torch.ones(2, 2)}
        return {"classifier": Graph("classify", examples, ["probs"], batched=True)}


def _normalised(crops: Tensor) -> Tensor:
    """From bytes, (n, side, side, 6), to eight channels, (n, 8, side, side).

    The first two show the photo and the template along the line in colour space on which they
    differ, with the two ends of that difference at -1 and 1. That is nearly the two-tone picture of
    copper and substrate, whatever the solder mask. The others keep the colours: the template's
    beside the middle of that line, and the difference.
    """
    photo, template = crops.float().flatten(1, 2).chunk(2, dim=-1)
    change = photo - template
    weight = change.square().sum(-1, keepdim=True).square() + 1e-3
    weight = weight / weight.sum(1, keepdim=True)
    middle = (weight * (photo + template)).sum(1, keepdim=True) / 2
    step = (weight * change.abs()).sum(1, keepdim=True) + 1
    axis = 2 * step / step.square().sum(-1, keepdim=True)
    tones = [((image - middle) * axis).sum(-1, keepdim=True) for image in (photo, template)]
    colours = [(template - middle) / _TYPICAL_CONTRAST, change / _TYPICAL_CONTRAST]
    channels = (torch.cat([*tones, *colours], -1) / 2).tanh() * 2
    return channels.unflatten(1, (CROP_SIDE, CROP_SIDE)).permute(0, 3, 1, 2)

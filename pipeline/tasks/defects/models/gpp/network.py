"""One backbone for scan and template, their features subtracted, a neck, and SSD's heads."""

from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.networks.layers import channels_first
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.defects.models.augmentation import TileSource, paired
from aoi.pipeline.tasks.defects.models.gpp import backbones, necks
from aoi.pipeline.tasks.defects.models.gpp import default_boxes as ssd
from aoi.pipeline.tasks.defects.models.gpp.config import GppConfig
from aoi.pipeline.tasks.defects.params import DefectParams
from aoi.pipeline.training import batches
from aoi.pipeline.training.augmentation import albumentations, seed
from aoi.pipeline.training.batches import Batch, Sampler
from aoi.pipeline.training.context import TrainingContext
from aoi.pipeline.training.network import Graph, Network, TensorBatch

_POOL = 8  # batches that are drawn and shuffled together
_BACKGROUND_PER_DEFECT = 3
_MOST_DETECTIONS = 400


class GppDetector(Network):
    """A single-stage detector on the difference of two images' features."""

    class_layers = ("heads.",)

    def __init__(self, classes: int, config: GppConfig) -> None:
        super().__init__()
        channels = 8 * config.width
        build = backbones.vgg_tiny if config.backbone == "vgg-tiny" else backbones.resnet18
        self.backbone = build(config.width)
        groups = necks.GROUPS if config.model == "gpp" else necks.UNGROUPED
        self.neck = (
            necks.FeaturePyramid(channels)
            if config.model == "ssd-fpn"
            else necks.GroupPyramidPooling(channels, groups, config.pooling)
        )
        self._outputs = 4 + 1 + classes
        self.heads = nn.ModuleList(
            nn.Conv2d(channels, len(ssd.RATIOS) * self._outputs, 3, padding=1) for _ in ssd.SIZES
        )
        self._config = config

    def forward(self, pairs: Tensor) -> tuple[Tensor, Tensor]:
        """From pairs of bytes, (n, height, width, 2), to outputs and default boxes, (boxes, 4).

        The outputs are (n, boxes, 5 + classes): four offsets, then logits with background first.
        """
        scan, template = self.backbone(torch.cat(channels_first(pairs).split(1, 1))).chunk(2)
        maps = self.neck(scan - template)
        outputs = [
            head(level).permute(0, 2, 3, 1).reshape(len(pairs), -1, self._outputs)
            for head, level in zip(self.heads, maps)
        ]
        defaults = [
            ssd.default_boxes(level, backbones.STRIDE * step, size)
            for level, step, size in zip(maps, self.neck.steps, ssd.SIZES)
        ]
        return torch.cat(outputs, 1).float(), torch.cat(defaults)

    def loss(self, batch: TensorBatch) -> Tensor:
        """SSD's multibox loss: smooth L1 on offsets, and cross-entropy with 3 negatives to 1."""
        output, defaults = self(batch["pairs"])
        labels, boxes = ssd.assign(defaults, batch["boxes"], batch["labels"])
        defect, background = labels >= 0, labels == ssd.BACKGROUND
        targets = ssd.encode(boxes.where(defect[..., None], defaults), defaults)
        box_loss = functional.smooth_l1_loss(output[..., :4], targets, reduction="none").sum(-1)
        classes = (labels + 1).clamp(min=0)
        class_loss = functional.cross_entropy(
            output[..., 4:].flatten(0, 1), classes.flatten(), reduction="none"
        ).view_as(classes)
        count = defect.sum().clamp(min=1)
        # The paper samples negatives at random, and needs its 500 epochs to meet the hard ones. A
        # short run uses hard negative mining, as SSD does.
        keys = class_loss.detach() if self._config.hardest_background else batch["random_keys"]
        keys = keys.flatten()[: background.numel()].where(background.flatten(), -1)
        order = keys.argsort(descending=True, stable=True)
        is_drawn = torch.arange(len(order), device=order.device) < _BACKGROUND_PER_DEFECT * count
        background_loss = (class_loss * background).flatten()[order] * is_drawn
        return (((box_loss + class_loss) * defect).sum() + background_loss.sum()) / count

    def sampler(self, context: TrainingContext[DefectParams], batch_size: int) -> Sampler:
        return Sampler(partial(_draw_pool, TileSource(context), self._config), _POOL)

    def graphs(self, manifest: ModelManifest) -> dict[str, Graph]:
        pair = torch.zeros(1, manifest.grid.size, manifest.grid.size, 2, dtype=torch.uint8)
        return {"detector": Graph("detect", {"pair": pair}, ["boxes", "scores", "shares"])}

    def detect(self, pair: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The top boxes of one pair, with scores (1 - P(background)) and class probabilities."""
        output, defaults = self(pair)
        scores = 1 - output[0, :, 4:].softmax(-1)[:, 0]
        best, index = scores.topk(_MOST_DETECTIONS)
        chosen = output[0].index_select(0, index)
        return ssd.decode(chosen[:, :4], defaults[index]), best, chosen[:, 5:].softmax(-1)


def _draw_pool(tiles: TileSource, config: GppConfig, rng: np.random.Generator) -> list[Batch]:
    """_POOL batches of randomly flipped and cropped tiles, as in the paper.

    A small random crop would mostly be empty, so up to four more are placed over the tile's
    defects.
    """
    flips = paired(albumentations.HorizontalFlip(), albumentations.VerticalFlip())
    seed(flips, rng)
    side = config.crop
    crops: list[tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]] = []
    while len(crops) < _POOL * config.batch_size:
        sample = tiles.draw(rng, flips, side)
        room = np.array(sample.pixels.shape[1::-1]) - side
        corners = rng.integers(0, room + 1, (1, 2))
        if side < room.min():
            aims = rng.permutation(geometry.centres(sample.boxes))[:4]
            aims += rng.uniform(-0.85, -0.15, aims.shape) * side
            corners = np.concatenate([corners, np.clip(aims, 0, room).astype(int)])
        for x, y in corners.tolist():
            pixels = sample.pixels[y : y + side, x : x + side]
            crops.append((pixels, batches.boxes_in_crop(sample, x, y, side)))
    order = rng.permutation(len(crops))[: _POOL * config.batch_size].reshape(_POOL, -1)
    most_boxes = config.batch_size * 5 * (side // backbones.STRIDE) ** 2
    return [
        {
            "pairs": np.stack([crops[n][0] for n in indices]),
            "random_keys": rng.random(most_boxes, np.float32),
        }
        | batches.stack_boxes([crops[n][1] for n in indices])
        for indices in order
    ]

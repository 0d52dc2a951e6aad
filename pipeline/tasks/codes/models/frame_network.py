"""What the networks for codes share: balanced batches, and a heat map pooled into one logit."""

from abc import abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.codes.params import CodeParams
from aoi.pipeline.training.batches import Batch, Sampler
from aoi.pipeline.training.context import TrainingContext
from aoi.pipeline.training.network import Graph, Network, TensorBatch

# Shares of a batch, by whether a frame is defective and whether it is synthetic. Real defects are
# few, and worth repeating. Set on the simulated bottle line.
_SHARES = {(False, False): 0.36, (False, True): 0.14, (True, False): 0.12, (True, True): 0.38}
_LABEL_SMOOTHING = 0.002  # so that scores still tell easy frames from hard ones
_SHOWN_MAPS = 8

Augmenter = Callable[[Sample, np.random.Generator], np.ndarray]  # gives the network's input


class FrameNetwork(Network):
    """A binary classifier. Its `stages` end in one channel: each cell's logit of a fault there."""

    shape: tuple[int, int]  # height and width of the input
    stages: nn.ModuleList

    @abstractmethod
    def augmenter(self, context: TrainingContext[CodeParams]) -> Augmenter:
        """The function that reads a sample and augments it at random."""

    @abstractmethod
    def pool(self, heat: Tensor) -> Tensor:
        """From the heat maps, (n, 1, rows, columns), to one logit for each frame, (n,)."""

    def sampler(self, context: TrainingContext[CodeParams], batch_size: int) -> Sampler:
        groups = {
            key: [s for s in context.samples if (bool(s.boxes), s.is_synthetic) == key]
            for key in _SHARES
        }
        shares = np.reshape([share * bool(groups[key]) for key, share in _SHARES.items()], (2, 2))
        shares = (shares / shares.sum(1, keepdims=True) / 2).ravel()  # the classes weigh the same
        augment = self.augmenter(context)
        return Sampler(partial(_draw, list(groups.values()), shares, augment, batch_size))

    def loss(self, batch: TensorBatch) -> Tensor:
        """Binary cross-entropy, with label smoothing."""
        logits = self.pool(self._maps(batch["views"][:, None].float() / 127.5 - 1)[-1].float())
        targets = _LABEL_SMOOTHING + (1 - 2 * _LABEL_SMOOTHING) * batch["defective"]
        return functional.binary_cross_entropy_with_logits(logits, targets)

    def graphs(self, manifest: ModelManifest) -> dict[str, Graph]:
        example = {"window": torch.zeros(1, 1, *self.shape)}
        maps = [f"stage{number}" for number in range(1, len(self.stages))]
        return {
            "judge": Graph("classify", example, ["score"]),
            "maps": Graph("explain", example, [*maps, "heat"]),
        }

    def classify(self, frames: Tensor) -> tuple[Tensor]:
        """The probability that each frame, (n, 1, *shape) from -1 to 1, is defective."""
        return (self.pool(self._maps(frames)[-1]).sigmoid(),)

    def explain(self, frames: Tensor) -> tuple[Tensor, ...]:
        """For the first frame, the first few feature maps of each stage."""
        return tuple(maps[0, :_SHOWN_MAPS] for maps in self._maps(frames))

    def _maps(self, features: Tensor) -> list[Tensor]:
        maps = [features]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


def _draw(
    groups: list[list[Sample]],
    shares: np.ndarray,
    augment: Augmenter,
    size: int,
    rng: np.random.Generator,
) -> list[Batch]:
    samples = [
        groups[n][rng.integers(len(groups[n]))] for n in rng.choice(len(groups), size, p=shares)
    ]
    defective = np.array([bool(sample.boxes) for sample in samples], np.float32)
    return [{"views": np.stack([augment(s, rng) for s in samples]), "defective": defective}]

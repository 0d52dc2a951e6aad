"""What the networks for codes share: how frames are drawn, and how a heat map gives a verdict."""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from aoi.pipeline.card import Card
from aoi.pipeline.models.batches import Batch, Sampler
from aoi.pipeline.models.job import Job
from aoi.pipeline.models.layers import Graph, Network
from aoi.pipeline.models.recipes import Recipe
from aoi.pipeline.synthesis import is_synthetic

# By whether a frame is defective, and whether synthetic. Real defects are few, and worth repeating.
_SHARES = {(False, False): 0.36, (False, True): 0.14, (True, False): 0.12, (True, True): 0.38}
_SHOWN_MAPS = 8

Viewer = Callable[[dict, np.random.Generator], np.ndarray]  # from a row to an augmented input


class FrameNetwork(Network):
    """`stages` end in one channel: for each cell, the logit of a fault there."""

    shape: tuple[int, int]  # of the input
    stages: nn.ModuleList

    def viewer(self, job: Job) -> Viewer:
        raise NotImplementedError

    def pool(self, heat: Tensor) -> Tensor:
        raise NotImplementedError

    def sampler(self, job: Job, recipe: Recipe) -> Sampler:
        groups = {
            key: [row for row in job.rows if (len(row["boxes"]) > 0, is_synthetic(row)) == key]
            for key in _SHARES
        }
        shares = np.reshape([share * bool(groups[key]) for key, share in _SHARES.items()], (2, 2))
        shares = (shares / shares.sum(1, keepdims=True) / 2).ravel()  # the classes weigh the same
        draw = partial(_draw, list(groups.values()), shares, self.viewer(job), recipe.batch_size)
        return Sampler(draw)

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        logits = self.pool(self._maps(batch["views"][:, None].float() / 127.5 - 1)[-1].float())
        # A little short of certainty, so that scores still tell easy frames from hard ones.
        return functional.binary_cross_entropy_with_logits(
            logits, 0.002 + 0.996 * batch["defective"]
        )

    def graphs(self, card: Card) -> dict[str, Graph]:
        view = {"window": torch.zeros(1, 1, *self.shape)}
        maps = [f"stage{number}" for number in range(1, len(self.stages))]
        return {
            "judge": Graph("judge", view, ["score"]),
            "maps": Graph("explain", view, [*maps, "heat"]),
        }

    def judge(self, view: Tensor) -> tuple[Tensor]:
        return (self.pool(self._maps(view)[-1]).sigmoid(),)

    def explain(self, view: Tensor) -> tuple[Tensor, ...]:
        return tuple(maps[0, :_SHOWN_MAPS] for maps in self._maps(view))

    def _maps(self, features: Tensor) -> list[Tensor]:
        maps = [features]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


def _draw(
    groups: list[list[dict]], shares: np.ndarray, view: Viewer, size: int, rng: np.random.Generator
) -> list[Batch]:
    rows = [
        groups[n][rng.integers(len(groups[n]))] for n in rng.choice(len(groups), size, p=shares)
    ]
    defective = np.array([len(row["boxes"]) > 0 for row in rows], np.float32)
    return [{"views": np.stack([view(row, rng) for row in rows]), "defective": defective}]

"""The cascade's two networks. Here the judge learns from the finder's own guesses: with no
template to differ from, nothing else says where the false calls will be.
"""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from aoi.pipeline import boxes as geometry
from aoi.pipeline.models.batches import Batch, Sampler
from aoi.pipeline.models.job import Job
from aoi.pipeline.models.layers import channels_first
from aoi.pipeline.models.pyramid.levels import LONGEST
from aoi.pipeline.models.pyramid.samples import CROP, RIM, Photos, labelled
from aoi.pipeline.models.recipes import Recipe
from aoi.pipeline.models.two_looks.guesses import candidates, jitter
from aoi.pipeline.models.two_looks.networks import TwoLooks

_PEAKS_PER_CROP = 12
# Close-ups for each crop of a batch: of the strongest false peaks, and of parts.
_FALSE_PER_CROP, _TRUE_PER_CROP = 1.2, 1.8


class Pyramid(TwoLooks):
    channels, most_peaks = 3, 400
    widest_finder = 16  # it sees every pixel of a photo, and so sets the speed

    def sampler(self, job: Job, recipe: Recipe) -> Sampler:
        return Sampler(partial(Photos(job).draw, recipe.batch_size))

    def loss(self, batch: dict[str, Tensor]) -> Tensor:
        output = self.finder(channels_first(batch["crops"]))
        boxes, _, owners = self.finder.peaks(output.detach(), _PEAKS_PER_CROP * len(output))
        arrays = {name: tensor.cpu().numpy() for name, tensor in batch.items()}
        chosen = _close_ups(arrays, boxes.cpu().numpy() + RIM, owners.cpu().numpy())
        for_judge = {
            name: torch.from_numpy(array).to(output.device) for name, array in chosen.items()
        }
        return self.finder.loss(output, batch["boxes"], batch["labels"]) + self.judge.loss(
            for_judge
        )


def _close_ups(batch: Batch, peaks: np.ndarray, owners: np.ndarray) -> Batch:
    rng, count = np.random.default_rng(batch["seed"]), len(batch["pixels"])
    fit = geometry.iou(peaks[:, None], batch["all_boxes"][owners]).max(1)
    lengths = geometry.sizes(peaks).max(1)
    wrong = np.flatnonzero((fit < 0.4) & (lengths > 0.4 * LONGEST * (batch["levels"][owners] > 0)))
    wrong = wrong[: round(_FALSE_PER_CROP * count)]
    # Each crop has the same say, however many parts it holds. Always as many, for one shape.
    crops, slots = np.nonzero(batch["labels"] >= 0)
    if not len(crops):
        crops, slots = np.zeros((2, 1), int)
    odds = np.bincount(crops)[crops] ** -0.7
    total = round((_FALSE_PER_CROP + _TRUE_PER_CROP) * count)
    picks = rng.choice(len(crops), total - len(wrong), p=odds / odds.sum())
    parts = jitter(batch["boxes"][crops[picks], slots[picks]] + RIM, rng)
    guesses = np.concatenate([peaks[wrong], parts])
    homes = np.concatenate([owners[wrong], crops[picks]])
    guesses = geometry.around(
        np.clip(geometry.centres(guesses), RIM, RIM + CROP), np.maximum(geometry.sizes(guesses), 2)
    )

    each = []
    for crop in np.unique(homes).tolist():
        sample = labelled(
            batch["all_boxes"][crop], batch["all_labels"][crop], batch["pixels"][crop]
        )
        own = candidates(sample, guesses[homes == crop])
        # In the photo's pixels: a part's true size says much about what it is.
        each.append(
            own
            | {
                key: own[key] * np.float32(2 ** batch["levels"][crop])
                for key in ("extents", "targets")
            }
        )
    return {key: np.concatenate([own[key] for own in each]) for key in each[0]}

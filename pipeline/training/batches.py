"""A seeded stream of training batches, and the boxes in them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.system.prefetch import prefetch_map

PADDING, MASKED = -1, -2  # labels of an empty slot, and of a cut piece that the loss ignores
VISIBLE = 0.5  # a cut box is labelled if this share of it is visible, and else MASKED
_SLOTS = 8  # a batch's box axis is padded to a multiple of this

Batch = dict[str, np.ndarray]


@dataclass(frozen=True)
class AugmentedImage:
    """A training image after augmentation, with parallel arrays for its boxes."""

    pixels: np.ndarray  # (height, width, channels)
    boxes: np.ndarray  # (n, 4), cut to the image
    labels: np.ndarray  # class numbers
    visible: np.ndarray  # the share of each object that lies within the image
    # Whether a box is exact enough to train box regression at full weight.
    trusted_edges: np.ndarray


@dataclass(frozen=True)
class Sampler:
    """Batches are drawn in pools of `pool_size`, so that one tile can feed several."""

    draw_pool: Callable[[np.random.Generator], list[Batch]]
    pool_size: int = 1

    def stream(self, seed: int, steps: range, helpers: int = 0) -> Iterator[Batch]:
        """The batches of `steps`, drawn by `helpers` worker processes.

        Each pool has its own seed, so neither resuming nor the number of workers changes a batch.
        """
        first, skip = divmod(steps.start, self.pool_size)
        numbers = range(first, math.ceil(steps.stop / self.pool_size))
        rngs = (np.random.default_rng([seed, number]) for number in numbers)
        pools = prefetch_map(self.draw_pool, rngs, helpers, fewest=1)
        return islice(chain.from_iterable(pools), skip, skip + len(steps))


def boxes_in_crop(
    image: AugmentedImage, x: int, y: int, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """The boxes within a square window, and their labels, with small cut pieces MASKED."""
    pieces = np.clip(geometry.shifted(image.boxes, -x, -y), 0, side)
    area = geometry.areas(pieces)
    visible = area / geometry.areas(image.boxes) * image.visible
    # However large a defect is, a piece that fills much of the window is worth learning from.
    labelled = (visible >= VISIBLE) | (area > side**2 / 4)
    return pieces[area > 0], np.where(labelled, image.labels, MASKED)[area > 0]


def concatenate(parts: Sequence[Batch]) -> Batch:
    """Join batches that have the same keys."""
    return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}


def stack_boxes(crops: Sequence[tuple[np.ndarray, np.ndarray]]) -> Batch:
    """The crops' `boxes` (n, slots, 4) and `labels` (n, slots). Empty slots are PADDING.

    `slots` is a multiple of 8, so most batches have one shape: a GPU is slow on each new shape.
    """
    slots = _SLOTS * math.ceil(max(1, *(len(labels) for _, labels in crops)) / _SLOTS)
    boxes = np.zeros((len(crops), slots, 4), np.float32)
    labels = np.full((len(crops), slots), PADDING)
    for index, (crop_boxes, crop_labels) in enumerate(crops):
        count = len(crop_labels)
        boxes[index, :count], labels[index, :count] = crop_boxes, crop_labels
    return {"boxes": boxes, "labels": labels}

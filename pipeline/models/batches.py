"""A seeded stream of training batches, and the boxes in them."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.ahead import made_ahead

PADDING, MASKED = -1, -2  # labels of an empty slot, and of a cut piece too small to judge
VISIBLE = 0.5  # share of a cut box from which it is labelled and not masked

Batch = dict[str, np.ndarray]


@dataclass(frozen=True)
class Sample:
    """An augmented tile. `visible` is the share of each box's defect that lies within it."""

    pair: np.ndarray  # (height, width, 2): scan and template
    boxes: np.ndarray
    labels: np.ndarray
    visible: np.ndarray
    exemplary: np.ndarray  # whether to learn from a box exactly where edges belong


@dataclass(frozen=True)
class Sampler:
    """Batches are drawn in pools of `pool_size`, so that one tile can feed several."""

    draw_pool: Callable[[np.random.Generator], list[Batch]]
    pool_size: int = 1

    def stream(self, seed: int, steps: range, helpers: int = 0) -> Iterator[Batch]:
        """Each pool has its own seed, so neither resuming nor `helpers` changes a batch."""
        first, skip = divmod(steps.start, self.pool_size)
        numbers = range(first, math.ceil(steps.stop / self.pool_size))
        rngs = (np.random.default_rng([seed, number]) for number in numbers)
        pools = made_ahead(self.draw_pool, rngs, helpers)
        return islice(chain.from_iterable(pools), skip, skip + len(steps))


def crop(sample: Sample, x: int, y: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The boxes within a square window, and their labels, with small cut pieces MASKED."""
    pieces = np.clip(geometry.shifted(sample.boxes, -x, -y), 0, side)
    area = geometry.areas(pieces)
    visible = area / geometry.areas(sample.boxes) * sample.visible
    # However large a defect is, a piece that fills much of the window is worth learning from.
    labelled = (visible >= VISIBLE) | (area > side**2 / 4)
    return pieces[area > 0], np.where(labelled, sample.labels, MASKED)[area > 0]


def stack_boxes(crops: Sequence[tuple[np.ndarray, np.ndarray]]) -> Batch:
    """`boxes` (n, slots, 4) and `labels` (n, slots), filled up with PADDING."""
    slots = max(1, *(len(labels) for _, labels in crops))
    boxes = np.zeros((len(crops), slots, 4), np.float32)
    labels = np.full((len(crops), slots), PADDING)
    for index, (own_boxes, own_labels) in enumerate(crops):
        boxes[index, : len(own_labels)], labels[index, : len(own_labels)] = own_boxes, own_labels
    return {"boxes": boxes, "labels": labels}

"""The good frames from which the look of a line's codes is learnt."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from aoi.pipeline.samples.sample import Sample

if TYPE_CHECKING:  # inspection does without Arrow
    from aoi.pipeline.tiles.shards import TileStore

Item = TypeVar("Item")
FEW_FRAMES = 30  # a line with fewer is on its first day
_FRAMES_LOOKED_AT = 60


def some_of(frames: Sequence[Item]) -> list[Item]:
    """Up to 60, in their order. They are drawn at random: a stride could meet one time of day."""
    chosen = np.random.default_rng(0).permutation(len(frames))[:_FRAMES_LOOKED_AT]
    return [frames[index] for index in sorted(chosen)]


def good_frames(samples: Sequence[Sample], store: "TileStore") -> list[np.ndarray]:
    """The region of interest of `some_of` the good frames among `samples`."""
    good = [sample.window for sample in samples if not sample.boxes]
    return [store.read_window(window)[0] for window in some_of(good)]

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


def some_of(frames: Sequence[Item], most: int = _FRAMES_LOOKED_AT) -> list[Item]:
    """Some, in their order. They are drawn at random: a stride could meet one time of day."""
    chosen = np.random.default_rng(0).permutation(len(frames))[:most]
    return [frames[index] for index in sorted(chosen)]


def good_frames(
    samples: Sequence[Sample], store: "TileStore"
) -> tuple[list[np.ndarray], list[str | None]]:
    """The regions of up to 60 good frames, and their known texts. Those with one are preferred."""
    good = [sample for sample in samples if not sample.boxes]
    chosen = some_of([sample for sample in good if sample.text])
    chosen += some_of(
        [sample for sample in good if not sample.text], _FRAMES_LOOKED_AT - len(chosen)
    )
    return [store.read_window(each.window)[0] for each in chosen], [each.text for each in chosen]

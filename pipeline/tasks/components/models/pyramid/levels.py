"""A photo at full, half, quarter size and so on, and which level a part belongs to."""

import numpy as np

from aoi.pipeline.images.raster import halve

LONGEST = 72  # px; a longer part belongs to the next level
SHORTEST = 0.4 * LONGEST  # px; a shorter part belongs to the level before, if there is one
_SHORTEST_SIDE = 48  # px of the last level but one


def levels_of(photo: np.ndarray) -> list[np.ndarray]:
    """The image pyramid of `photo`. Level n is 2 ** n times smaller."""
    levels = [photo, halve(photo)]
    while min(levels[-1].shape[:2]) >= _SHORTEST_SIDE:
        levels.append(halve(levels[-1]))
    return levels


def level_for(lengths: np.ndarray) -> np.ndarray:
    """The first level at which each of `lengths`, in px of the photo, is at most LONGEST."""
    return np.ceil(np.log2(np.maximum(lengths / LONGEST, 1))).astype(int)

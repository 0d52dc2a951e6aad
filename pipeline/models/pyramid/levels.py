"""A photo at full, half, quarter size and so on, and which level a part belongs to."""

import numpy as np

from aoi.pipeline.models.inputs import halve

LONGEST = 72  # px; a longer part belongs to the next level
_SHORTEST_SIDE = 48


def levels_of(photo: np.ndarray) -> list[np.ndarray]:
    levels = [photo, halve(photo)]
    while min(levels[-1].shape[:2]) >= _SHORTEST_SIDE:
        levels.append(halve(levels[-1]))
    return levels


def level_for(lengths: np.ndarray) -> np.ndarray:
    return np.ceil(np.log2(np.maximum(lengths / LONGEST, 1))).astype(int)

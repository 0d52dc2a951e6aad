"""Where a box lies in a sample's picture, which may be several panels side by side."""

from collections.abc import Sequence

import numpy as np

from aoi.pipeline.schema.task import Task

GAP = 16  # px between two panels


def picture_width(tile_width: int, task: Task) -> int:
    """The width in pixels of all the panels of a tile, with the gaps between them."""
    return task.reviewing.panels * (tile_width + GAP) - GAP


def to_relative(box: Sequence[float], width: int, height: int, task: Task) -> list[float]:
    """FiftyOne's x, y, width, height, as shares of the picture, for a box on the first panel."""
    x1, y1, x2, y2 = box
    across = picture_width(width, task)
    return [x1 / across, y1 / height, (x2 - x1) / across, (y2 - y1) / height]


def from_relative(
    relative: Sequence[float], width: int, height: int, task: Task, panel: int | None = None
) -> tuple[np.ndarray, int]:
    """The box in the pixels of one panel, not clipped, and the number of that panel.

    By default it is the one under the box's centre.
    """
    x, y, w, h = np.array(relative) * np.tile([picture_width(width, task), height], 2)
    pitch = width + GAP
    if panel is None:
        panel = int(np.clip((x + w / 2 + GAP / 2) // pitch, 0, task.reviewing.panels - 1))
    x -= pitch * panel
    return np.array([x, y, x + w, y + h]), panel

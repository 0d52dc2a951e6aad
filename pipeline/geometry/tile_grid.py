"""Lays out the grid of overlapping tiles on an image."""

import math

import numpy as np

from aoi.pipeline.geometry import boxes as geometry


def tile_grid(size: tuple[int, int], side: int, overlap: int) -> np.ndarray:
    """Return (n, 4) xyxy boxes, row by row, that cover an image of `size` (width, height).

    They are the fewest tiles of `side` px, evenly spread, that share at least `overlap` px.
    """

    def starts(length: int) -> np.ndarray:
        count = max(1, math.ceil((length - overlap) / (side - overlap)))
        return np.linspace(0, max(length - side, 0), count).round().astype(int)

    x, y = (axis.ravel() for axis in np.meshgrid(starts(size[0]), starts(size[1])))
    return np.column_stack([x, y, x + min(side, size[0]), y + min(side, size[1])])


def extra_windows(grid: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Return a tile-size window around each box that fits in a tile but lies wholly in none.

    The arguments and the result are (n, 4) xyxy in px.
    """
    side, image_size = geometry.sizes(grid[0]), grid[:, 2:].max(0)
    boxes = np.clip(boxes, 0, np.tile(image_size, 2))
    box, tile = geometry.overlapping(boxes, grid)
    is_contained = np.zeros(len(boxes), bool)
    is_contained[box[geometry.contains(grid[tile], boxes[box])]] = True
    windows = np.empty((0, 4), int)
    for cut_box in boxes[~is_contained & (geometry.areas(boxes) > 0)]:
        corner = np.clip(
            (geometry.centres(cut_box) - side / 2).round(), 0, image_size - side
        ).astype(int)
        window = np.concatenate([corner, corner + side])
        if geometry.contains(window, cut_box) and not geometry.contains(windows, cut_box).any():
            windows = np.vstack([windows, window])
    return windows

"""Where tiles lie."""

import math

import numpy as np

from aoi.pipeline import boxes as geometry


def tile_grid(size: tuple[int, int], side: int, overlap: int) -> np.ndarray:
    """Boxes of the fewest full-size tiles, evenly spread, that cover `size` with `overlap`."""

    def starts(length: int) -> np.ndarray:
        count = max(1, math.ceil((length - overlap) / (side - overlap)))
        return np.linspace(0, max(length - side, 0), count).round().astype(int)

    x, y = (axis.ravel() for axis in np.meshgrid(starts(size[0]), starts(size[1])))
    return np.column_stack([x, y, x + min(side, size[0]), y + min(side, size[1])])


def extra_windows(grid: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Tile-size windows that hold whole each box which fits a tile but is cut in all of `grid`."""
    side, frame = geometry.sizes(grid[0]), grid[:, 2:].max(0)
    boxes = np.clip(boxes, 0, np.tile(frame, 2))
    box, tile = geometry.overlapping(boxes, grid)
    whole = np.zeros(len(boxes), bool)
    whole[box[geometry.contains(grid[tile], boxes[box])]] = True
    windows = np.empty((0, 4), int)
    for cut in boxes[~whole & (geometry.areas(boxes) > 0)]:
        corner = np.clip((geometry.centres(cut) - side / 2).round(), 0, frame - side).astype(int)
        window = np.concatenate([corner, corner + side])
        if geometry.contains(window, cut) and not geometry.contains(windows, cut).any():
            windows = np.vstack([windows, window])
    return windows

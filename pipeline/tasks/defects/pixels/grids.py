"""Interpolates a coarse grid of values, such as the light, over a window of an image."""

import numpy as np

from aoi.pipeline.geometry.affine import sample

_STEP = 16  # px


def over_window(
    grid: np.ndarray, cells_per_px: tuple[float, float], x: int, y: int, size: tuple[int, int]
) -> np.ndarray:
    """`grid` at about every 16th px of the window of `size` (width, height) at (x, y).

    `cv2.resize` to `size` then gives every pixel its value, much faster than a warp would.
    """
    (width, height), (per_x, per_y) = size, cells_per_px
    columns, rows = max(1, width // _STEP), max(1, height // _STEP)
    step_x, step_y = per_x * width / columns, per_y * height / rows
    to_grid = [
        [step_x, 0, x * per_x + step_x / 2 - 0.5],
        [0, step_y, y * per_y + step_y / 2 - 0.5],
    ]
    return sample(grid.astype(np.float32), np.array(to_grid), (columns, rows), fill=None)

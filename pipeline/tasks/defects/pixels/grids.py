"""Smooth fields over an image, such as the light: making them, and interpolating coarse ones."""

import cv2
import numpy as np

from aoi.pipeline.geometry.affine import Size, sample

_WIDEST_SIGMA = 4  # px; a wider blur is done on a smaller copy


def blurred(values: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of a float32 image, which takes no longer for a large `sigma`."""
    if sigma <= _WIDEST_SIGMA:
        return cv2.GaussianBlur(values, (0, 0), sigma)
    size, factor = values.shape[1::-1], int(2 * sigma / _WIDEST_SIGMA)
    small = cv2.resize(values, [max(n // factor, 1) for n in size], interpolation=cv2.INTER_AREA)
    return cv2.resize(cv2.GaussianBlur(small, (0, 0), sigma / factor), size)


def local_mean(
    values: np.ndarray, weights: np.ndarray, sigma: float, prior: float = 1e-5
) -> np.ndarray:
    """The weighted mean around each pixel. It fades to 0 where the mean weight is below `prior`."""
    weights, shape = weights.astype(np.float32), weights.shape + (1,) * (values.ndim - 2)
    total = blurred(weights, sigma).reshape(shape) + prior
    return blurred(values * weights.reshape(shape), sigma) / total


def over_window(
    grid: np.ndarray, cells_per_px: tuple[float, float], x: int, y: int, size: Size, step: int = 16
) -> np.ndarray:
    """`grid` at about every `step` px of the window of `size` (width, height) at (x, y).

    `cv2.resize` to `size` then gives every pixel its value, much faster than a warp would.
    """
    (width, height), (per_x, per_y) = size, cells_per_px
    columns, rows = max(1, width // step), max(1, height // step)
    step_x, step_y = per_x * width / columns, per_y * height / rows
    to_grid = [
        [step_x, 0, x * per_x + step_x / 2 - 0.5],
        [0, step_y, y * per_y + step_y / 2 - 0.5],
    ]
    return sample(grid.astype(np.float32), np.array(to_grid), (columns, rows), fill=None)

"""Lights a colour photo like its template, by a smooth shade and a tone line for each channel."""

from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.pixels.grids import over_window

# Set by hand.
BLOCK = 16  # px; the fit is made to the means of such squares, which noise and focus leave alone
_GAIN_SIGMA = 5  # blocks
_FLOOR = 12  # grey levels, so that a channel that is nearly black tells little of the gain
# In each round, the relative error at which a block keeps a quarter of its weight.
_OUTLIER_SCALES = 0.4, 0.25, 0.15, 0.1
_MOST_BLACK_LEVEL = 40  # grey levels
_GAINS = 0.3, 3.0  # the range that can be corrected
_CLIPPED = 245  # grey levels, allowing for JPEG ringing
_TOTAL = np.ones((1, 3), np.float32)
_GAIN_UNIT = 64  # the byte that stands for a gain of 1


@dataclass(frozen=True)
class Lighting:
    """A photo is its template times `gain`, (rows, columns, 3) in blocks, plus `black`, (3,)."""

    gain: np.ndarray
    black: np.ndarray

    def corrected(self, photo: np.ndarray, template: np.ndarray, x: int, y: int) -> np.ndarray:
        """The BGR window `photo` at (x, y), as the template's light would have shown it.

        A highlight that the camera clipped may have been as bright as the template has it.
        """
        height, width = photo.shape[:2]
        gain = over_window(self.gain, (1 / BLOCK, 1 / BLOCK), x, y, (width, height))
        factors = cv2.resize(cv2.convertScaleAbs(_GAIN_UNIT / gain), (width, height))
        above_black = cv2.subtract(photo, np.append(self.black.round().astype(float), 0))
        lit = cv2.multiply(above_black, factors, scale=1 / _GAIN_UNIT)
        clipped = cv2.threshold(photo, _CLIPPED, 255, cv2.THRESH_BINARY)[1]
        return cv2.max(lit, template & clipped)


def fit_lighting(photo: np.ndarray, template: np.ndarray, seen: np.ndarray) -> Lighting:
    """Fit by iteratively reweighted least squares, so that a fault is not taken for a shadow.

    The images are registered block means, (rows, columns, 3) float32. Only the blocks of the mask
    `seen` count. Raises InputError if the light is too far from the template's to be corrected.
    """
    usable = seen.astype(np.float32)[..., None] + np.float32(1e-6)
    black, shade = np.zeros(3, np.float32), np.ones_like(usable)
    overall = _sums(photo * usable) / (_sums(template * usable) + 1e-3)
    for scale in _OUTLIER_SCALES:
        expected = template * shade * overall
        seen_level, due_level = (cv2.transform(v, _TOTAL) for v in (photo - black, expected))
        error = (seen_level - due_level) / (cv2.min(seen_level, due_level).clip(0) + 3 * _FLOOR)
        weight = usable / (1 + (error[..., None] / scale) ** 2) ** 2
        # Each block counts by its share of its own brightness, or the pads would decide alone.
        trust = weight * expected / (expected + _FLOOR) ** 2
        light, due = (_smooth(value * trust) for value in (photo - black, expected))
        shade = shade * (light / due)[..., None]
        overall, black = _straight_line(template * shade, photo, weight / (template + _FLOOR))
    gain = shade * overall
    least, most = np.quantile(gain[seen], [0.01, 0.99]) if seen.any() else (1, 1)
    if least < _GAINS[0] or most > _GAINS[1]:
        raise InputError(
            f"is too unlike its template in light or colour to judge: it has from {least:.2f} to "
            f"{most:.2f} times its brightness, and {_GAINS[0]} to {_GAINS[1]:g} can be corrected"
        )
    return Lighting(np.clip(gain, *_GAINS), black)


def _straight_line(
    x: np.ndarray, y: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The slope and the intercept, each (3,), of a weighted regression of each channel."""
    total = _sums(weight)
    mean_x, mean_y = _sums(x * weight) / total, _sums(y * weight) / total
    centred = (x - mean_x) * weight
    # A channel of one level has no slope of its own, and is then taken to pass through zero.
    covariance, variance = (_sums(centred * values) / total for values in (y, x))
    slope = (covariance + mean_y / (mean_x + 1e-3)) / (variance + 1)
    intercept = np.clip(mean_y - slope * mean_x, -_MOST_BLACK_LEVEL, _MOST_BLACK_LEVEL)
    return (mean_y - intercept + 1e-3) / (mean_x + 1e-3), intercept


def _sums(blocks: np.ndarray) -> np.ndarray:
    return np.array(cv2.sumElems(blocks)[:3], np.float32)


def _smooth(blocks: np.ndarray) -> np.ndarray:
    """The channels' sum around each block. A shadow has no colour, so they share one shade."""
    total = cv2.transform(blocks, _TOTAL)
    return cv2.GaussianBlur(total, (0, 0), _GAIN_SIGMA, borderType=cv2.BORDER_CONSTANT) + 1e-9

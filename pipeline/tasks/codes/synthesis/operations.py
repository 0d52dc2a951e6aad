"""Damages dark print by grey-level morphology, on the code or, as a decoy, beside it.

Ghosting and missing, blurred, stuck-together and partly missing codes are from Liang et al. (2019).
Fading and smearing are ours. An *area* is (left, top, right, bottom) in fractions of the code's
width and height, along the code's own axes.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.images.kernels import square
from aoi.pipeline.tasks.codes.locator.strokes import Code

Rng = np.random.Generator
# Takes uint8 grey pixels and `unit`, the factor by which their strokes are wider than the few px
# that the kernels are sized for. Returns the pixels with all of their print damaged.
Operation = Callable[[np.ndarray, int, Rng], np.ndarray]

# Set by hand, as are the kernels and the ranges of the random draws.
_WHOLE = np.array([-0.05, -0.12, 1.05, 1.12])  # the area of the whole code, with a margin
_MIN_BAND = 1 / 8  # of the code's height: a little less than the sixth that the paper must detect
_MIN_BROAD_BAND = 0.25
_PLAIN_DILATION_PROBABILITY = 0.25  # that print is erased by a dilation alone
_BAND_PROBABILITY = 0.85  # that a missing part is rows, and not columns
_BROAD_BAND_PROBABILITY = 0.7  # that a broad area is rows, and not the whole code
_ABOVE_OR_BELOW_PROBABILITY = 0.75  # that a decoy is there, and not to the left or right


class Method(NamedTuple):
    """A kind of damage: its operation, how its area is drawn, and its relative frequency."""

    operation: Operation
    draw_area: Callable[[Rng], np.ndarray]
    weight: int


def ground_of(grey: np.ndarray, unit: int) -> np.ndarray:
    """Estimate the background without its print, by a morphological closing."""
    return cv2.morphologyEx(grey, cv2.MORPH_CLOSE, square(8 * unit + 1))


def _ghost(grey: np.ndarray, unit: int, rng: Rng) -> np.ndarray:
    """Take the minimum of the image and a shifted copy: the paper's region translation."""
    step = rng.uniform((4, 4), (28, 14)) * rng.choice([-unit, unit], 2)
    dx, dy = (step * rng.choice([(1, 0), (0, 1), (1, 0.4)])).round()
    shift = np.array([[1, 0, dx], [0, 1, dy]])
    return np.minimum(
        grey, cv2.warpAffine(grey, shift, grey.shape[::-1], borderMode=cv2.BORDER_REFLECT)
    )


def _erase(grey: np.ndarray, unit: int, rng: Rng) -> np.ndarray:
    """Remove the print, by a large dilation or by a closing with noise added."""
    if rng.random() < _PLAIN_DILATION_PROBABILITY:
        return cv2.dilate(grey, square(int(rng.integers(7, 11)) * unit))
    # A closing leaves the background too bright and too smooth, so darken it and add noise.
    background = ground_of(grey, unit).astype(np.float32)
    darkening = float(np.median(1 - grey / np.maximum(background, 1)))
    noise = cv2.GaussianBlur(rng.standard_normal(grey.shape, np.float32), (0, 0), 0.9 * unit)
    return cv2.convertScaleAbs(
        background * (1 - darkening + noise * darkening * rng.uniform(0.5, 2.5))
    )


def _thin_strokes(grey: np.ndarray, unit: int, rng: Rng) -> np.ndarray:
    """Thin the strokes by a small dilation: the paper's blurred code."""
    return cv2.dilate(grey, np.ones(rng.integers(3, 5, 2) * unit, np.uint8))


def _merge_strokes(grey: np.ndarray, unit: int, rng: Rng) -> np.ndarray:
    """Merge neighbouring strokes by a morphological opening."""
    return cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones(rng.integers(5, 10, 2) * unit, np.uint8))


def _fade(grey: np.ndarray, unit: int, rng: Rng) -> np.ndarray:
    """Fade the print in patches, which sets it apart from ink that is evenly a little thin."""
    cells = [side // (4 * unit) + 1 for side in grey.shape]
    patches = (rng.random(cells) > rng.uniform(0.1, 0.4)).astype(np.float32)
    remaining = cv2.resize(patches, grey.shape[::-1]) * np.float32(rng.uniform(0.35, 0.72))
    return apply(_erase(grey, unit, rng), grey, remaining)


def _smear(grey: np.ndarray, unit: int, rng: Rng) -> np.ndarray:
    """Apply a linear motion blur to the print alone."""
    background = ground_of(grey, unit)
    angle, half_length = rng.normal(0, 0.7), rng.uniform(3, 9) * unit
    end = (half_length * np.array([np.cos(angle), np.sin(angle)])).round().astype(int)
    motion_kernel = np.zeros((20 * unit + 1,) * 2, np.float32)
    cv2.line(motion_kernel, (10 * unit - end).tolist(), (10 * unit + end).tolist(), 1, unit)
    return cv2.subtract(
        background, cv2.filter2D(background - grey, -1, motion_kernel / motion_kernel.sum())
    )


def _whole_area(rng: Rng) -> np.ndarray:
    return _WHOLE


def _wide_area(rng: Rng) -> np.ndarray:
    return _WHOLE + (-0.2, -0.2, 0.2, 0.2)


def _band_area(rng: Rng, min_height: float = _MIN_BAND) -> np.ndarray:
    """Draw an area of whole rows of the code. Thin bands are the most likely."""
    height = min_height + 0.55 * rng.random() ** 4
    top = np.clip(rng.uniform(-0.1, 1.1 - height), 0, 1 - height)
    bottom = top + height
    return np.array(
        [_WHOLE[0], top if top else _WHOLE[1], _WHOLE[2], bottom if bottom < 1 else _WHOLE[3]]
    )


def _partial_area(rng: Rng) -> np.ndarray:
    """Draw an area of rows or, less often, of columns."""
    if rng.random() < _BAND_PROBABILITY:
        return _band_area(rng)
    width = rng.uniform(0.2, 0.6)
    left = np.clip(rng.uniform(-0.2, 1.2 - width), 0, 1 - width)
    return np.array([left - 0.03, _WHOLE[1], left + width + 0.03, _WHOLE[3]])


def _broad_area(rng: Rng) -> np.ndarray:
    return _band_area(rng, _MIN_BROAD_BAND) if rng.random() < _BROAD_BAND_PROBABILITY else _WHOLE


METHODS = {
    "ghosting": Method(_ghost, _wide_area, 2),
    "missing": Method(_erase, _whole_area, 1),
    "blurred": Method(_thin_strokes, _whole_area, 1),
    "stuck-together": Method(_merge_strokes, _broad_area, 1),
    "partly-missing": Method(_erase, _partial_area, 8),
    "faded": Method(_fade, _whole_area, 3),
    "smeared": Method(_smear, _broad_area, 3),
}


def mask_of(area: np.ndarray, code: Code, shape: tuple[int, ...]) -> np.ndarray:
    """Rasterise an area of `code` as a float32 mask of `shape`, from 0 to 1 with soft edges."""
    corners = (area[[[0, 1], [2, 1], [2, 3], [0, 3]]] - 0.5) * code.size @ code.axes + code.centre
    mask = np.zeros(shape, np.uint8)
    cv2.fillConvexPoly(mask, ((corners - 0.5) * 8).round().astype(np.int32), 255, shift=3)
    return cv2.blur(mask, (3, 3)) * np.float32(1 / 255)


def beside(area: np.ndarray, rng: Rng) -> np.ndarray:
    """Move an area to just outside the code, on a random one of its four sides."""
    axis = int(rng.random() < _ABOVE_OR_BELOW_PROBABILITY)
    gap = rng.uniform(0, 0.15)
    before, after = _WHOLE[axis] - gap - area[axis + 2], _WHOLE[axis + 2] + gap - area[axis]
    return area + np.tile(np.eye(2)[axis], 2) * rng.choice([before, after])


def apply(grey: np.ndarray, damaged: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Alpha-blend `damaged` over `grey`, by a float32 `mask` from 0 to 1."""
    return cv2.blendLinear(damaged, grey, mask, 1 - mask)


def code_mask(code: Code, shape: tuple[int, ...]) -> np.ndarray:
    """Return the soft mask of the whole code, as `mask_of` does."""
    return mask_of(_WHOLE, code, shape)

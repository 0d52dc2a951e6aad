"""Ways to damage dark print, each of which can be aimed at the code or beside it.

The first five are the paper's. Fading and smearing are ours.
"""

from collections.abc import Callable

import cv2
import numpy as np

from aoi.pipeline.codes.strokes import Code

Rng = np.random.Generator
# From grey pixels and the px to a thin stroke's unit, to the pixels with all print damaged.
Operation = Callable[[np.ndarray, int, Rng], np.ndarray]
_WHOLE = np.array([-0.05, -0.12, 1.05, 1.12])  # left, top, right, bottom, as shares of the code


def _square(side: int) -> np.ndarray:
    return np.ones((side, side), np.uint8)


def ground_of(grey: np.ndarray, unit: int) -> np.ndarray:
    """Without print. A closing dilates it away, and then gives the pattern its edges back."""
    return cv2.morphologyEx(grey, cv2.MORPH_CLOSE, _square(8 * unit + 1))


def _ghost(grey: np.ndarray, unit: int, rng: Rng) -> np.ndarray:
    """Region translation: the darker of the image and a shifted copy."""
    step = rng.uniform((4, 4), (28, 14)) * rng.choice([-unit, unit], 2)
    dx, dy = (step * rng.choice([(1, 0), (0, 1), (1, 0.4)])).round()
    shift = np.array([[1, 0, dx], [0, 1, dy]])
    return np.minimum(
        grey, cv2.warpAffine(grey, shift, grey.shape[::-1], borderMode=cv2.BORDER_REFLECT)
    )


def _erase(grey: np.ndarray, unit: int, rng: Rng) -> np.ndarray:
    if rng.random() < 0.25:
        return cv2.dilate(grey, _square(int(rng.integers(7, 11)) * unit))
    # Taking the brightest leaves a ground that is too bright and too smooth; give its grain back.
    ground = ground_of(grey, unit).astype(np.float32)
    grain = float(np.median(1 - grey / np.maximum(ground, 1)))
    noise = cv2.GaussianBlur(rng.standard_normal(grey.shape, np.float32), (0, 0), 0.9 * unit)
    return cv2.convertScaleAbs(ground * (1 - grain + noise * grain * rng.uniform(0.5, 2.5)))


def _blur(grey: np.ndarray, unit: int, rng: Rng) -> np.ndarray:
    return cv2.dilate(grey, np.ones(rng.integers(3, 5, 2) * unit, np.uint8))


def _stick(grey: np.ndarray, unit: int, rng: Rng) -> np.ndarray:
    return cv2.morphologyEx(grey, cv2.MORPH_OPEN, np.ones(rng.integers(5, 10, 2) * unit, np.uint8))


def _fade(grey: np.ndarray, unit: int, rng: Rng) -> np.ndarray:
    """Patchy as well as faint, which tells it from a day on which all ink is a little thin."""
    cells = [side // (4 * unit) + 1 for side in grey.shape]
    patches = (rng.random(cells) > rng.uniform(0.1, 0.5)).astype(np.float32)
    left = cv2.resize(patches, grey.shape[::-1]) * np.float32(rng.uniform(0.25, 0.65))
    return apply(_erase(grey, unit, rng), grey, left)


def _smear(grey: np.ndarray, unit: int, rng: Rng) -> np.ndarray:
    ground = ground_of(grey, unit)
    angle, reach = rng.normal(0, 0.7), rng.uniform(3, 9) * unit
    end = (reach * np.array([np.cos(angle), np.sin(angle)])).round().astype(int)
    stroke = np.zeros((20 * unit + 1,) * 2, np.float32)
    cv2.line(stroke, (10 * unit - end).tolist(), (10 * unit + end).tolist(), 1, unit)
    return cv2.subtract(ground, cv2.filter2D(ground - grey, -1, stroke / stroke.sum()))


def _whole(rng: Rng) -> np.ndarray:
    return _WHOLE


def _wide(rng: Rng) -> np.ndarray:
    return _WHOLE + (-0.2, -0.2, 0.2, 0.2)


def _band(rng: Rng, least: float = 1 / 8) -> np.ndarray:
    """Rows of the code, mostly few: the paper must catch a sixth, so train on a little less."""
    height = least + 0.55 * rng.random() ** 4
    top = np.clip(rng.uniform(-0.1, 1.1 - height), 0, 1 - height)
    bottom = top + height
    return np.array(
        [_WHOLE[0], top if top else _WHOLE[1], _WHOLE[2], bottom if bottom < 1 else _WHOLE[3]]
    )


def _part(rng: Rng) -> np.ndarray:
    if rng.random() < 0.85:
        return _band(rng)
    width = rng.uniform(0.2, 0.6)
    left = np.clip(rng.uniform(-0.2, 1.2 - width), 0, 1 - width)
    return np.array([left - 0.03, _WHOLE[1], left + width + 0.03, _WHOLE[3]])


def _broad(rng: Rng) -> np.ndarray:
    return _band(rng, 0.25) if rng.random() < 0.7 else _WHOLE


# By method: the operation, the area of the code that it takes, and how often it is drawn.
METHODS: dict[str, tuple[Operation, Callable[[Rng], np.ndarray], int]] = {
    "ghosting": (_ghost, _wide, 2),
    "missing": (_erase, _whole, 1),
    "blurred": (_blur, _whole, 1),
    "stuck-together": (_stick, _broad, 1),
    "partly-missing": (_erase, _part, 8),
    "faded": (_fade, _whole, 2),
    "smeared": (_smear, _broad, 3),
}


def mask_of(area: np.ndarray, code: Code, shape: tuple[int, ...]) -> np.ndarray:
    """From 0 to 1, soft at its edge: `area`, which is in shares of the code and tilts with it."""
    corners = (area[[[0, 1], [2, 1], [2, 3], [0, 3]]] - 0.5) * code.size @ code.axes + code.centre
    mask = np.zeros(shape, np.uint8)
    cv2.fillConvexPoly(mask, ((corners - 0.5) * 8).round().astype(np.int32), 255, shift=3)
    return cv2.blur(mask, (3, 3)) * np.float32(1 / 255)


def beside(area: np.ndarray, rng: Rng) -> np.ndarray:
    """`area`, moved to just clear of the code on one of its four sides."""
    axis = int(rng.random() < 0.75)
    gap = rng.uniform(0, 0.15)
    before, after = _WHOLE[axis] - gap - area[axis + 2], _WHOLE[axis + 2] + gap - area[axis]
    return area + np.tile(np.eye(2)[axis], 2) * rng.choice([before, after])


def apply(grey: np.ndarray, damaged: np.ndarray, mask: np.ndarray) -> np.ndarray:
    return cv2.blendLinear(damaged, grey, mask, 1 - mask)


def code_mask(code: Code, shape: tuple[int, ...]) -> np.ndarray:
    return mask_of(_WHOLE, code, shape)

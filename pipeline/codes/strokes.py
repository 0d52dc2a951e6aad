"""Locates dark print by its strokes, with no template.

SIFT needs the same characters on the same ground, and both change from bottle to bottle. What
stays is that a code is the one place that is dense with thin strokes in both directions.
"""

from dataclasses import dataclass

import cv2
import numpy as np

# Ink takes a share of the light, so in logarithms it is equally deep in shadow and in glare.
# The offset keeps the noise of dark places from counting as much.
LOGARITHM = (np.log1p(np.arange(256) / 56) / np.log1p(255 / 56) * 255).round().astype(np.uint8)
_WIDEST_STROKE = 9  # px
_GRAIN, _FULL_INK = 13, 38  # depths of a stroke, in those logarithms
_DEPTH_TO_INK = np.interp(np.arange(256), [_GRAIN, _FULL_INK], [0, 255]).astype(np.uint8)
_ACROSS, _DOWN = np.ones((1, _WIDEST_STROKE), np.uint8), np.ones((_WIDEST_STROKE, 1), np.uint8)
_STEP = 4  # px to a cell of the density map
_SEED = (72, 36)  # px of a patch that any code fills
_TILTS = np.radians(np.arange(-20, 21))
LEAST_DENSITY = 14


@dataclass(frozen=True)
class Code:
    """A rectangle of `size`, turned clockwise by `angle` radians about its `centre`."""

    centre: np.ndarray
    size: np.ndarray
    angle: float = 0

    @property
    def axes(self) -> np.ndarray:
        cos, sin = np.cos(self.angle), np.sin(self.angle)
        return np.array([[cos, sin], [-sin, cos]])

    @property
    def box(self) -> np.ndarray:
        half = self.size @ np.abs(self.axes) / 2
        return np.concatenate([self.centre - half, self.centre + half])


def ink_of(grey: np.ndarray) -> np.ndarray:
    """From 0 to 255: how surely each pixel lies on a thin, dark stroke."""
    return np.maximum(*_strokes(grey))


def density(grey: np.ndarray, size: tuple[float, float] = _SEED) -> np.ndarray:
    """How much a patch of `size` at each cell is like print. Ribs and edges run one way only."""
    return _density(_strokes(grey), size)


def centre_of(grey: np.ndarray, size: tuple[float, float]) -> np.ndarray:
    """The middle of the patch of `size` that is most like print, whether there is a code or not."""
    cells = density(grey, size)
    y, x = np.nonzero(cells >= 0.95 * cells.max())
    near = np.hypot(*(np.array([x, y]).T - cv2.minMaxLoc(cells)[3]).T) < size[1] / _STEP / 2
    return (np.array([x[near].mean(), y[near].mean()]) + 0.5) * _STEP


def locate(grey: np.ndarray) -> Code | None:
    """The code, of whatever size and slight tilt, or None if nothing is like print."""
    strokes = _strokes(grey)
    _, peak, _, (x, y) = cv2.minMaxLoc(_density(strokes, _SEED))
    if peak < LEAST_DENSITY:
        return None
    # The dense area around the peak, across the gaps between lines, without its thin arms.
    dense = (_density(strokes, (28, 20)) > 0.4 * peak).astype(np.uint8)
    dense = cv2.morphologyEx(dense, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    dense = cv2.morphologyEx(dense, cv2.MORPH_OPEN, np.ones((3, 7), np.uint8))
    areas = cv2.connectedComponents(dense)[1]
    near = areas[max(y - 4, 0) : y + 5, max(x - 8, 0) : x + 9]
    if not near.any():
        return None
    own = (areas == np.bincount(near[near > 0]).argmax()).astype(np.uint8)
    region = cv2.resize(
        cv2.dilate(own, np.ones((5, 5), np.uint8)), grey.shape[::-1], interpolation=0
    )
    ink = np.maximum(*strokes)
    rows, columns = np.nonzero((region > 0) & (ink > 0.5 * np.quantile(ink[region > 0], 0.93)))
    return _fit(np.column_stack([columns, rows]) + 0.5) if len(rows) > 50 else None


def _strokes(grey: np.ndarray) -> list[np.ndarray]:
    even = cv2.LUT(grey, LOGARITHM)
    return [
        cv2.LUT(cv2.morphologyEx(even, cv2.MORPH_BLACKHAT, line), _DEPTH_TO_INK)
        for line in (_ACROSS, _DOWN)
    ]


def _density(strokes: list[np.ndarray], size: tuple[float, float]) -> np.ndarray:
    shrink = {"fx": 1 / _STEP, "fy": 1 / _STEP, "interpolation": cv2.INTER_AREA}
    # Both directions must meet within about a character, not merely within the patch.
    both = np.minimum(*(cv2.blur(cv2.resize(own, None, **shrink), (3, 3)) for own in strokes))
    window = [2 * round(side / _STEP / 2 - 0.5) + 1 for side in size]
    return cv2.boxFilter(both, cv2.CV_32F, window, borderType=cv2.BORDER_CONSTANT)


def _fit(points: np.ndarray) -> Code:
    """Tilted so that the lines of print are sharpest, and trimmed to where ink is plentiful."""
    middle = points.mean(0)
    heights = np.column_stack([-np.sin(_TILTS), np.cos(_TILTS)]) @ (points - middle).T
    rows = (heights - heights.min(1, keepdims=True)).astype(np.int32)
    length = rows.max() + 5
    counts = np.array([np.bincount(own, minlength=length) for own in rows], float)
    smooth = cv2.blur(counts, (5, 1), anchor=(4, 0), borderType=cv2.BORDER_CONSTANT)
    tilted = Code(middle, np.zeros(2), _TILTS[np.square(smooth).sum(1).argmax()])
    along, down = ((points - middle) @ tilted.axes.T).T
    top, bottom = _span(down, 4, 0.3)
    left, right = _span(along[(down >= top) & (down <= bottom)], 9, 0.4)
    centre = middle + np.array([left + right, top + bottom]) / 2 @ tilted.axes
    return Code(centre, np.array([right - left, bottom - top]), tilted.angle)


def _span(places: np.ndarray, blur: int, least: float) -> tuple[float, float]:
    counts = np.bincount((places - places.min()).astype(int))
    smooth = cv2.blur(counts[None].astype(float), (blur, 1), borderType=cv2.BORDER_CONSTANT)[0]
    kept = np.flatnonzero(smooth >= least * np.quantile(smooth, 0.7))
    return places.min() + kept[0] - 1, places.min() + kept[-1] + 2

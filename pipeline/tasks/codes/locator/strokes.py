"""Locates dark print by morphological stroke detection, without a template.

SIFT needs the same characters on the same background, and both change from bottle to bottle. But a
code is always the one area that is dense with thin strokes in both directions. Every function takes
a uint8 grey (height, width) image.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.images.raster import halve

# The constants are set by hand, and the tests check them on simulated frames.
# Ink absorbs a fraction of the light, so its contrast in log intensity is the same in shadow and
# in glare. The offset keeps the noise of dark areas from being amplified.
_LOG_OFFSET = 56  # grey levels
_LOG_INTENSITY = np.log1p(np.arange(256) / _LOG_OFFSET) / np.log1p(255 / _LOG_OFFSET)
LOGARITHM = (_LOG_INTENSITY * 255).round().astype(np.uint8)  # a table for cv2.LUT
_MAX_STROKE_WIDTH = 9  # px
_NOISE_DEPTH, _INK_DEPTH = 13, 38  # black-hat responses that count as no ink, and as certain ink
_INK_GAIN = 255 / (_INK_DEPTH - _NOISE_DEPTH)
_INK_OFFSET = -_NOISE_DEPTH * _INK_GAIN - 0.45  # rounds down
_ACROSS, _DOWN = (
    np.ones((1, _MAX_STROKE_WIDTH), np.uint8),
    np.ones((_MAX_STROKE_WIDTH, 1), np.uint8),
)
STRIDE = 4  # px to a cell of the density map
_SEED_WINDOW = (72, 36)  # width and height in px of a window that any code fills
_REGION_WINDOW = (28, 20)  # and of the window with which its region is outlined
_TILTS = np.radians(np.arange(-20, 21))
MIN_DENSITY = 14  # of 255, at the peak
_PLATEAU = 0.95  # of the peak density, for a cell to count towards the centre
_REGION_DENSITY = 0.4  # of the peak density, for a cell to belong to the code
_INK_QUANTILE = 0.93  # of the region's pixels; half of that value is the threshold for ink
_MIN_INK_PIXELS = 50
_PROFILE_QUANTILE = 0.7  # stands for a typical row or column of print
_ROW_FRACTION, _COLUMN_FRACTION = 0.3, 0.4  # of that, for a row or a column to be kept


@dataclass(frozen=True)
class Code:
    """A rotated rectangle: `centre` (x, y), `size` (width, height) in px, radians clockwise."""

    centre: np.ndarray
    size: np.ndarray
    angle: float = 0

    @property
    def axes(self) -> np.ndarray:
        """The (2, 2) unit vectors along the text and down it, one in each row."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        return np.array([[cos, sin], [-sin, cos]])

    @property
    def box(self) -> np.ndarray:
        """The axis-aligned xyxy box around the rectangle."""
        half = self.size @ np.abs(self.axes) / 2
        return np.concatenate([self.centre - half, self.centre + half])


def ink_of(grey: np.ndarray) -> np.ndarray:
    """Return each pixel's evidence of lying on a thin, dark stroke, as uint8 from 0 to 255."""
    return np.maximum(*stroke_responses(grey))


def density(grey: np.ndarray, size: tuple[float, float] = _SEED_WINDOW) -> np.ndarray:
    """Return the mean stroke response in windows of `size` (width, height), at a stride of 4 px.

    The map is float32, from 0 to 255. Only the weaker of the horizontal and the vertical response
    counts, so ribs and edges, which run one way, score low.
    """
    return density_of(crossings(stroke_responses(grey)), size)


def centre_of(grey: np.ndarray, size: tuple[float, float]) -> np.ndarray:
    """Return the centre (x, y) of the densest window of `size`, even if there is no code."""
    return plateau_centre(density(grey, size), size)


def plateau_centre(cells: np.ndarray, size: tuple[float, float]) -> np.ndarray:
    """Return the centre (x, y) in px of the highest plateau in the `density` of that `size`."""
    _, highest, _, peak = cv2.minMaxLoc(cells)
    near = np.zeros(cells.shape, np.uint8)
    cv2.circle(near, peak, int(size[1] / STRIDE / 2), 1, -1)
    plateau = cv2.moments(near & (cells >= _PLATEAU * highest), binaryImage=True)
    return (np.array([plateau["m10"], plateau["m01"]]) / plateau["m00"] + 0.5) * STRIDE


def locate(grey: np.ndarray) -> Code | None:
    """Find the code, at any size and a tilt of up to 20 degrees. Return None if there is none."""
    strokes = stroke_responses(grey)
    cells = crossings(strokes)
    _, peak, _, (x, y) = cv2.minMaxLoc(density_of(cells, _SEED_WINDOW))
    if peak < MIN_DENSITY:
        return None
    # A closing bridges the gap between the lines, and an opening removes thin branches.
    dense = (density_of(cells, _REGION_WINDOW) > _REGION_DENSITY * peak).astype(np.uint8)
    dense = cv2.morphologyEx(dense, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
    dense = cv2.morphologyEx(dense, cv2.MORPH_OPEN, np.ones((3, 7), np.uint8))
    labels = cv2.connectedComponents(dense)[1]
    near = labels[max(y - 4, 0) : y + 5, max(x - 8, 0) : x + 9]
    if not near.any():
        return None
    component = (labels == np.bincount(near[near > 0]).argmax()).astype(np.uint8)
    region = cv2.resize(
        cv2.dilate(component, np.ones((5, 5), np.uint8)),
        grey.shape[::-1],
        interpolation=cv2.INTER_NEAREST,
    )
    ink = np.maximum(*strokes)
    rows, columns = np.nonzero(
        (region > 0) & (ink > 0.5 * np.quantile(ink[region > 0], _INK_QUANTILE))
    )
    return (
        _fit_rectangle(np.column_stack([columns, rows]) + 0.5)
        if len(rows) > _MIN_INK_PIXELS
        else None
    )


def stroke_responses(grey: np.ndarray) -> list[np.ndarray]:
    """Apply a horizontal and a vertical black-hat filter to the log intensity."""
    log_intensity = cv2.LUT(grey, LOGARITHM)
    depths = (cv2.morphologyEx(log_intensity, cv2.MORPH_BLACKHAT, k) for k in (_ACROSS, _DOWN))
    return [cv2.addWeighted(depth, _INK_GAIN, depth, 0, _INK_OFFSET) for depth in depths]


def crossings(strokes: list[np.ndarray]) -> np.ndarray:
    """The weaker of the two `stroke_responses` within about a character, in cells of 4 px."""
    return cv2.min(*(cv2.blur(halve(halve(response)), (3, 3)) for response in strokes))


def density_of(cells: np.ndarray, size: tuple[float, float]) -> np.ndarray:
    """Return `density`, from the `crossings`."""
    window = [2 * round(side / STRIDE / 2 - 0.5) + 1 for side in size]
    return cv2.boxFilter(cells, cv2.CV_32F, window, borderType=cv2.BORDER_CONSTANT)


def _fit_rectangle(points: np.ndarray) -> Code:
    """Fit a rectangle to (n, 2) ink pixels, deskewing them by their projection profiles."""
    middle = points.mean(0)
    heights = np.column_stack([-np.sin(_TILTS), np.cos(_TILTS)]) @ (points - middle).T
    rows = (heights - heights.min(1, keepdims=True)).astype(np.int32)
    length = rows.max() + 5
    counts = np.array([np.bincount(tilted_rows, minlength=length) for tilted_rows in rows], float)
    smooth = cv2.blur(counts, (5, 1), anchor=(4, 0), borderType=cv2.BORDER_CONSTANT)
    tilted = Code(middle, np.zeros(2), _TILTS[np.square(smooth).sum(1).argmax()])
    along, down = ((points - middle) @ tilted.axes.T).T
    top, bottom = _profile_extent(down, 4, _ROW_FRACTION)
    left, right = _profile_extent(along[(down >= top) & (down <= bottom)], 9, _COLUMN_FRACTION)
    centre = middle + np.array([left + right, top + bottom]) / 2 @ tilted.axes
    return Code(centre, np.array([right - left, bottom - top]), tilted.angle)


def _profile_extent(coordinates: np.ndarray, blur: int, min_fraction: float) -> tuple[float, float]:
    """Return the range over which the smoothed histogram of `coordinates` is well filled."""
    counts = np.bincount((coordinates - coordinates.min()).astype(int))
    smooth = cv2.blur(counts[None].astype(float), (blur, 1), borderType=cv2.BORDER_CONSTANT)[0]
    kept = np.flatnonzero(smooth >= min_fraction * np.quantile(smooth, _PROFILE_QUANTILE))
    return coordinates.min() + kept[0] - 1, coordinates.min() + kept[-1] + 2

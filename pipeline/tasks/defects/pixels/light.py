"""Models uneven illumination, for adaptive thresholding and flat-field correction.

A bare board has two tones, copper and substrate. The grey level of each is estimated across the
image from a lattice of samples, which are grouped into square cells.
"""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from aoi.pipeline.images.kernels import square
from aoi.pipeline.tasks.defects.pixels.grids import over_window
from aoi.pipeline.tasks.defects.pixels.midtones import Tones

# Set by hand.
_CELLS = 48  # the most along a side of the template
_MIN_CELL_SIDE = 48  # px
_SAMPLES_PER_CELL = 12  # along each side
_BILEVEL_MARGIN = 32  # grey levels from black or white
_BILEVEL_FRACTION = 0.995
_TWO_TONE_CONTRAST = 0.6  # of the 95th percentile of the cells' contrast
_FEATURELESS_CONTRAST = 0.3  # likewise
_DARK_OFFSET = 8  # grey levels, so that noise in a dark cell is not taken for contrast
_MIN_TONE_SAMPLES = 8  # in the image, to fit a tone at all
_FULL_WEIGHT_SAMPLES = 20  # in a cell, for its mean to count in full
_REFINEMENTS = 3
_GAIN_SIGMA = 0.7  # cells
_GAIN_PRIOR = 0.01  # weight of a gain of 1, relative to an average cell
_MIN_ILLUMINATION = 0.05
_DEGREE = 4
_RIDGE = 0.002
_IRLS_ITERATIONS = 5
_OUTLIER_SCALE = 3  # median residuals


@dataclass(frozen=True)
class Levels:
    """The grey levels that an image shows where its template is dark and where it is bright.

    Each is a float32 (rows, columns) grid over a template of `size` (width, height). `dark` exceeds
    `bright` if the image is a negative of the template.
    """

    size: tuple[int, int]
    dark: np.ndarray
    bright: np.ndarray

    @classmethod
    def constant(cls, size: tuple[int, int], dark: float, bright: float) -> "Levels":
        """Make levels that are the same throughout the image."""
        return cls(size, np.full((1, 1), dark, np.float32), np.full((1, 1), bright, np.float32))

    def binarise(self, grey: np.ndarray, x: int, y: int) -> np.ndarray:
        """Threshold the window at (x, y) to 0 or 255, in the template's polarity."""
        if self.dark.size == 1:
            way = cv2.THRESH_BINARY_INV if self._is_inverted else cv2.THRESH_BINARY
            return cv2.threshold(grey, self._middle.item(), 255, way)[1]
        return self._beyond(grey, self._at(self._middle, x, y, grey))

    def split(self, grey: np.ndarray, x: int, y: int) -> Tones:
        """`binarise`, and a mask of the pixels in the middle half between the two tones."""
        middle = self._at(self._middle, x, y, grey)
        reach = self._at(np.abs(self.bright - self.dark) / 4, x, y, grey)
        midtones = cv2.compare(cv2.absdiff(grey, middle), reach, cv2.CMP_LT)
        return Tones(self._beyond(grey, middle), midtones)

    def flat_field(
        self, grey: np.ndarray, x: int, y: int, dark: float, bright: float
    ) -> np.ndarray:
        """Flat-field correct the window at (x, y), so that its tones become `dark` and `bright`."""
        span = self.bright - self.dark
        gain = (bright - dark) / np.where(np.abs(span) < 1, 1, span)
        gain, offset = (
            self._interpolate(grid, x, y, grey.shape, np.float32)
            for grid in (gain, dark - self.dark * gain + 0.5)
        )
        return np.clip(grey * gain + offset, 0, 255).astype(np.uint8)

    def is_between(self, samples: np.ndarray) -> np.ndarray:
        """Mark the lattice samples that lie in the middle half between the two tones."""
        dark, bright = (_to_samples(level, samples) for level in (self.dark, self.bright))
        return np.abs(samples - (dark + bright) / 2) < np.abs(bright - dark) / 4

    @cached_property
    def _is_inverted(self) -> bool:
        return bool(self.dark.mean() > self.bright.mean())

    @cached_property
    def _middle(self) -> np.ndarray:
        return (self.dark + self.bright) / 2

    def _beyond(self, grey: np.ndarray, middle: np.ndarray) -> np.ndarray:
        return cv2.compare(grey, middle, cv2.CMP_LE if self._is_inverted else cv2.CMP_GT)

    def _at(self, grid: np.ndarray, x: int, y: int, grey: np.ndarray) -> np.ndarray:
        """A grid of cells as uint8 pixels, for the window `grey` at (x, y)."""
        if grid.size == 1:
            return np.full_like(grey, grid[0, 0])
        return self._interpolate(grid, x, y, grey.shape, np.uint8)

    def _interpolate(
        self, grid: np.ndarray, x: int, y: int, shape: tuple[int, ...], dtype: type
    ) -> np.ndarray:
        """Interpolate a grid of cells bilinearly over the window of `shape` at (x, y)."""
        height, width = shape
        cells_per_px = grid.shape[1] / self.size[0], grid.shape[0] / self.size[1]
        coarse = over_window(grid, cells_per_px, x, y, (width, height))
        if dtype is np.uint8:
            coarse = np.clip(coarse, 0, 255)
        return cv2.resize(coarse.astype(dtype), (width, height), interpolation=cv2.INTER_LINEAR)


def lattice(size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the x and the y, in px, at which an image of `size` (width, height) is sampled."""
    cell = max(_MIN_CELL_SIDE, max(size) / _CELLS)
    counts = [max(1, round(side / cell)) * _SAMPLES_PER_CELL for side in size]
    xs, ys = (((np.arange(n) + 0.5) * side / n).astype(int) for n, side in zip(counts, size))
    return xs, ys


def is_bilevel(samples: np.ndarray) -> bool:
    """Tell whether uint8 samples are black and white already, allowing for JPEG ringing."""
    extreme = (samples < _BILEVEL_MARGIN) | (samples > 255 - _BILEVEL_MARGIN)
    return bool(np.mean(extreme) > _BILEVEL_FRACTION)


def guess_bright(samples: np.ndarray) -> np.ndarray:
    """Mark the lattice samples that have the brighter tone, without a template to say so.

    The first threshold is a polynomial through the mid-range of the cells that hold both tones. It
    is then moved to halfway between the fitted tones, as in the Ridler-Calvard method.
    """
    cells = np.sort(_by_cell(samples.astype(np.float32)), axis=-1)
    low, high = cells[..., cells.shape[-1] // 20], cells[..., -1 - cells.shape[-1] // 20]
    contrast = (high - low) / (high + low + _DARK_OFFSET)
    two_toned = contrast >= _TWO_TONE_CONTRAST * np.quantile(contrast, 0.95)
    middle = _polynomial((low + high) / 2, two_toned.astype(float))
    # Copper never fades into substrate, so an area with no edge is of one tone, however the
    # light falls across it.
    median = cells[..., cells.shape[-1] // 2]
    step = cv2.morphologyEx(median, cv2.MORPH_GRADIENT, square(2)) / (2 * median + _DARK_OFFSET)
    featureless = np.maximum(contrast, step) < _FEATURELESS_CONTRAST * np.quantile(contrast, 0.95)
    _, areas = cv2.connectedComponents(featureless.astype(np.uint8), connectivity=4)
    votes = np.bincount(areas.ravel(), np.sign(median - middle).ravel()) > 0
    area = areas.repeat(_SAMPLES_PER_CELL, 0).repeat(_SAMPLES_PER_CELL, 1)
    bright = np.where(area > 0, votes[area], samples > _to_samples(middle, samples))
    for _ in range(_REFINEMENTS):
        if bright.all() or not bright.any():
            break
        dark_level, bright_level = _tone_levels(samples, bright, np.ones_like(bright))
        bright = samples > _to_samples((dark_level + bright_level) / 2, samples)
    return bright


def fit_levels(
    size: tuple[int, int], samples: np.ndarray, bright: np.ndarray, usable: np.ndarray
) -> Levels:
    """Fit the grey levels of both tones to lattice samples of an image.

    The masks have the shape of `samples`. `bright` is the tone that the template has at each, and
    only the `usable` ones count.
    """
    if min(np.sum(usable & bright), np.sum(usable & ~bright)) < _MIN_TONE_SAMPLES:
        return Levels.constant(size, 0, 255)
    if is_bilevel(samples[usable]) and np.ptp(samples[usable]) > 127:
        inverted = np.mean((samples > 127)[usable] == bright[usable]) < 0.5
        return Levels.constant(size, *((255, 0) if inverted else (0, 255)))
    return Levels(size, *_tone_levels(samples, bright, usable))


def _tone_levels(
    samples: np.ndarray, bright: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimate the dark and the bright level of each cell: a polynomial, times a local gain."""
    grey = samples.astype(np.float32)
    tones = (usable & ~bright, usable & bright)
    counts = [_by_cell(tone).sum(-1) for tone in tones]
    means = [_by_cell(grey * t).sum(-1) / np.maximum(n, 1) + 1 for t, n in zip(tones, counts)]
    weights = [np.minimum(count / _FULL_WEIGHT_SAMPLES, 1) for count in counts]
    # One surface of light under both tones, so that where one is absent it follows the other.
    both_tones = np.minimum(*weights) + 1e-9 * sum(weights) + 1e-18
    tone_means = [
        np.average(mean, weights=both_tones * (w > 0) + 1e-18) for mean, w in zip(means, weights)
    ]
    brightness = sum(w * u * mean for w, u, mean in zip(weights, tone_means, means))
    brightness = brightness / np.maximum(sum(w * u * u for w, u in zip(weights, tone_means)), 1e-9)
    illumination = _polynomial(100 * brightness, np.maximum(*weights)) / 100
    illumination = np.maximum(illumination, _MIN_ILLUMINATION)
    levels = [
        illumination * _polynomial(mean / illumination, w, ridge=1)
        for mean, w in zip(means, weights)
    ]
    for _ in range(_REFINEMENTS):
        # Light falls on both tones alike, so either one tells its gain. A sample that is far from
        # its tone is a defect or a film: a large one must not be taken for a shadow.
        dark_at, bright_at = (_to_samples(level, samples) for level in levels)
        expected = np.where(bright, bright_at, dark_at)
        agrees = usable & (np.abs(grey - expected) < np.abs(bright_at - dark_at) / 4)
        observed, predicted = (
            cv2.GaussianBlur(_by_cell(value * expected * agrees).sum(-1), (0, 0), _GAIN_SIGMA)
            for value in (grey, expected)
        )
        prior = _GAIN_PRIOR * predicted.mean() + 1e-3
        gain = (observed + prior) / (predicted + prior)
        levels = [level * gain for level in levels]
    return levels[0], levels[1]


def _polynomial(values: np.ndarray, weights: np.ndarray, ridge: float = _RIDGE) -> np.ndarray:
    """Fit a 2-D polynomial to weighted cells, by IRLS with Geman-McClure weights."""
    rows, columns = values.shape
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    powers = [(i, j) for i in range(_DEGREE + 1) for j in range(_DEGREE + 1 - i)]
    design = np.stack([(x**i * y**j).ravel() for i, j in powers], axis=1)
    # Higher terms cost more, so that the surface stays flat where there are no cells.
    cost = np.diag([1e-9 + ridge * (i + j) ** 2 for i, j in powers])
    target, robust_weights = values.ravel(), weights.ravel()
    for _ in range(_IRLS_ITERATIONS):
        weighted = design.T * robust_weights
        surface = design @ np.linalg.solve(weighted @ design + cost, weighted @ target)
        residual = np.abs(target - surface)
        scale = _OUTLIER_SCALE * (np.median(residual[weights.ravel() > 0]) + 0.5)
        robust_weights = weights.ravel() / (1 + (residual / scale) ** 2) ** 2
    return surface.reshape(values.shape).astype(np.float32)


def _by_cell(samples: np.ndarray) -> np.ndarray:
    """Regroup lattice samples as (cell rows, cell columns, samples in a cell)."""
    n = _SAMPLES_PER_CELL
    rows, columns = samples.shape[0] // n, samples.shape[1] // n
    return samples.reshape(rows, n, columns, n).swapaxes(1, 2).reshape(rows, columns, n * n)


def _to_samples(grid: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """Interpolate a grid of cells bilinearly at the lattice samples."""
    return cv2.resize(grid, samples.shape[::-1], interpolation=cv2.INTER_LINEAR)

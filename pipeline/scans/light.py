"""Even light without a hand-set threshold: the grey of each of a board's two tones, everywhere."""

from dataclasses import dataclass

import cv2
import numpy as np

_CELLS = 48
_SAMPLES_PER_CELL = 12
_DEGREE = 4


@dataclass(frozen=True)
class Levels:
    """The grey that an image shows where its template is dark and where it is bright.

    Each is a coarse grid over the template. `dark` exceeds `bright` in a negative.
    """

    size: tuple[int, int]
    dark: np.ndarray
    bright: np.ndarray

    @classmethod
    def constant(cls, size: tuple[int, int], dark: float, bright: float) -> "Levels":
        return cls(size, np.full((1, 1), dark, np.float32), np.full((1, 1), bright, np.float32))

    def binarise(self, grey: np.ndarray, x: int, y: int) -> np.ndarray:
        """0 or 255 for each pixel of the window at (x, y), in the template's polarity."""
        middle = (self.dark + self.bright) / 2
        negative = self.dark.mean() > self.bright.mean()
        if middle.size == 1:
            mode = cv2.THRESH_BINARY_INV if negative else cv2.THRESH_BINARY
            return cv2.threshold(grey, float(middle[0, 0]), 255, mode)[1]
        threshold = self._over(middle, x, y, grey.shape, np.uint8)
        return cv2.compare(grey, threshold, cv2.CMP_LE if negative else cv2.CMP_GT)

    def even(self, grey: np.ndarray, x: int, y: int, dark: float, bright: float) -> np.ndarray:
        """The window at (x, y) with its two tones moved to `dark` and `bright` throughout."""
        span = self.bright - self.dark
        gain = (bright - dark) / np.where(np.abs(span) < 1, 1, span)
        gain, offset = (
            self._over(grid, x, y, grey.shape, np.float32)
            for grid in (gain, dark - self.dark * gain + 0.5)
        )
        return np.clip(grey * gain + offset, 0, 255).astype(np.uint8)

    def is_between(self, samples: np.ndarray) -> np.ndarray:
        """Which lattice samples are in the middle half between the two tones."""
        dark, bright = (_to_samples(level, samples) for level in (self.dark, self.bright))
        return np.abs(samples - (dark + bright) / 2) < np.abs(bright - dark) / 4

    def _over(
        self, grid: np.ndarray, x: int, y: int, shape: tuple[int, ...], dtype: type
    ) -> np.ndarray:
        height, width = shape
        columns, rows = max(1, width // 16), max(1, height // 16)
        per_x, per_y = grid.shape[1] / self.size[0], grid.shape[0] / self.size[1]
        step_x, step_y = per_x * width / columns, per_y * height / rows
        to_grid = [
            [step_x, 0, x * per_x + step_x / 2 - 0.5],
            [0, step_y, y * per_y + step_y / 2 - 0.5],
        ]
        coarse = cv2.warpAffine(
            grid.astype(np.float32),
            np.array(to_grid),
            (columns, rows),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        if dtype is np.uint8:
            coarse = np.clip(coarse, 0, 255)
        return cv2.resize(coarse.astype(dtype), (width, height), interpolation=cv2.INTER_LINEAR)


def lattice(size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The x and y of the template pixels at which light is measured, in whole cells."""
    cell = max(48, max(size) / _CELLS)
    counts = [max(1, round(side / cell)) * _SAMPLES_PER_CELL for side in size]
    xs, ys = (((np.arange(n) + 0.5) * side / n).astype(int) for n, side in zip(counts, size))
    return xs, ys


def is_bilevel(samples: np.ndarray) -> bool:
    """Whether the image is black and white already, but for JPEG ringing."""
    return bool(np.mean((samples < 32) | (samples > 223)) > 0.995)


def guess_bright(samples: np.ndarray) -> np.ndarray:
    """Which lattice samples have the brighter tone, judged from the samples alone."""
    cells = np.sort(_by_cell(samples.astype(np.float32)), axis=-1)
    low, high = cells[..., cells.shape[-1] // 20], cells[..., -1 - cells.shape[-1] // 20]
    contrast = (high - low) / (high + low + 8)
    two_toned = contrast >= 0.6 * np.quantile(contrast, 0.95)
    middle = _polynomial((low + high) / 2, two_toned.astype(float))
    # Copper never fades into substrate, so an area with no edge is of one tone, however the
    # light falls across it.
    median = cells[..., cells.shape[-1] // 2]
    step = cv2.morphologyEx(median, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) / (
        2 * median + 8
    )
    featureless = np.maximum(contrast, step) < 0.3 * np.quantile(contrast, 0.95)
    _, areas = cv2.connectedComponents(featureless.astype(np.uint8), connectivity=4)
    votes = np.bincount(areas.ravel(), np.sign(median - middle).ravel()) > 0
    area = areas.repeat(_SAMPLES_PER_CELL, 0).repeat(_SAMPLES_PER_CELL, 1)
    bright = np.where(area > 0, votes[area], samples > _to_samples(middle, samples))
    for _ in range(3):
        if bright.all() or not bright.any():
            break
        dark_level, bright_level = _tone_levels(samples, bright, np.ones_like(bright))
        bright = samples > _to_samples((dark_level + bright_level) / 2, samples)
    return bright


def fit_levels(
    size: tuple[int, int], samples: np.ndarray, bright: np.ndarray, usable: np.ndarray
) -> Levels:
    """Fit both tones to lattice `samples`, given which of them the template shows as `bright`."""
    if min(np.sum(usable & bright), np.sum(usable & ~bright)) < 8:
        return Levels.constant(size, 0, 255)
    if is_bilevel(samples[usable]) and np.ptp(samples[usable]) > 127:
        negative = np.mean((samples > 127)[usable] == bright[usable]) < 0.5
        return Levels.constant(size, *((255, 0) if negative else (0, 255)))
    return Levels(size, *_tone_levels(samples, bright, usable))


def _tone_levels(
    samples: np.ndarray, bright: np.ndarray, usable: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    grey = samples.astype(np.float32)
    tones = (usable & ~bright, usable & bright)
    counts = [_by_cell(tone).sum(-1) for tone in tones]
    means = [_by_cell(grey * t).sum(-1) / np.maximum(n, 1) + 1 for t, n in zip(tones, counts)]
    weights = [np.minimum(count / 20, 1) for count in counts]
    # One surface of light under both tones, so that where one is absent it follows the other.
    mixed = np.minimum(*weights) + 1e-9 * sum(weights) + 1e-18
    usual = [np.average(mean, weights=mixed * (w > 0) + 1e-18) for mean, w in zip(means, weights)]
    shine = sum(w * u * mean for w, u, mean in zip(weights, usual, means))
    shine = shine / np.maximum(sum(w * u * u for w, u in zip(weights, usual)), 1e-9)
    light = np.maximum(_polynomial(100 * shine, np.maximum(*weights)) / 100, 0.05)
    levels = [light * _polynomial(mean / light, w, calm=1) for mean, w in zip(means, weights)]
    for _ in range(3):
        # Light falls on both tones alike, so either one tells its gain. A sample on the wrong
        # side of the middle is a defect: a large one must not be taken for a shadow.
        dark_at, bright_at = (_to_samples(level, samples) for level in levels)
        expected = np.where(bright, bright_at, dark_at)
        agrees = usable & (np.abs(grey - expected) < np.abs(bright_at - dark_at) / 2)
        seen, foreseen = (
            cv2.GaussianBlur(_by_cell(value * expected * agrees).sum(-1), (0, 0), 0.7)
            for value in (grey, expected)
        )
        prior = 0.01 * foreseen.mean() + 1e-3
        gain = (seen + prior) / (foreseen + prior)
        levels = [level * gain for level in levels]
    return levels[0], levels[1]


def _polynomial(values: np.ndarray, weights: np.ndarray, calm: float = 0.002) -> np.ndarray:
    """A smooth surface through weighted cells that outlying cells do not pull."""
    rows, columns = values.shape
    y, x = np.meshgrid(np.linspace(-1, 1, rows), np.linspace(-1, 1, columns), indexing="ij")
    powers = [(i, j) for i in range(_DEGREE + 1) for j in range(_DEGREE + 1 - i)]
    terms = np.stack([(x**i * y**j).ravel() for i, j in powers], axis=1)
    # Higher terms cost more, so that the surface stays calm where there are no cells.
    cost = np.diag([1e-9 + calm * (i + j) ** 2 for i, j in powers])
    target, trust = values.ravel(), weights.ravel()
    for _ in range(5):
        weighted = terms.T * trust
        surface = terms @ np.linalg.solve(weighted @ terms + cost, weighted @ target)
        miss = np.abs(target - surface)
        typical = np.median(miss[weights.ravel() > 0]) + 0.5
        trust = weights.ravel() / (1 + (miss / (3 * typical)) ** 2) ** 2
    return surface.reshape(values.shape).astype(np.float32)


def _by_cell(samples: np.ndarray) -> np.ndarray:
    n = _SAMPLES_PER_CELL
    rows, columns = samples.shape[0] // n, samples.shape[1] // n
    return samples.reshape(rows, n, columns, n).swapaxes(1, 2).reshape(rows, columns, n * n)


def _to_samples(grid: np.ndarray, samples: np.ndarray) -> np.ndarray:
    return cv2.resize(grid, samples.shape[::-1], interpolation=cv2.INTER_LINEAR)

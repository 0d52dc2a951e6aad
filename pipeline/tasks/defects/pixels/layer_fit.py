"""Predicts a photo of a finished board from its drawn layers, and says where the two differ.

The photo is regressed on blurred copies and gradients of the layers. That learns their colours, the
camera's blur and sharpening, the shadows beside raised copper, and how far a layer is out of line.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.images.kernels import disc, square
from aoi.pipeline.tasks.defects.pixels.grids import blurred, local_mean

# Set on three photos of two designs, with `benchmarks/real_boards.py`. Lengths are in px, at a
# scale where the finest traces are about 5 px wide.
_SAMPLES = 120_000
_CELL = 80  # within which the light counts as even
_GAIN_SIGMAS = 100, 50, 20
_FAULT_SIGMA, _FAULT_SIDE = 1.2, 5  # of the filter that brings out the smallest fault; its side
_NOISE_SIGMA = 40
_MOST_NOISE = 3  # times the usual, that a pixel counts for; or many faults would hide each other
_LEAST_SPREAD = 1.5  # grey levels in each channel
_OUTLIER_DISTANCE = 4  # standard deviations, at which a sample keeps a quarter of its weight
_OUTLIER_SHARE = 0.4  # of the contrast, likewise
_LEAST_GAIN = 0.4
_SIGNIFICANT = 7.5  # times the mean residual of such pixels
_GROWN_TO, _GROWN_BY = (
    0.25,
    3,
)  # the share of the contrast, and the px, to which a fault is followed
_LEAST_SEEDS = 4  # within 3 x 3 px
_USUAL_FAULT = 0.8  # of the contrast


@dataclass(frozen=True)
class LayerFit:
    """How a photo departs from one layer. The arrays are float32 (height, width).

    `residual` is 1 where the photo has all of the layer's contrast too much, and -1 where it lacks
    it. `noise` is its usual size at each pixel. `strength` is the residual of a small fault.
    """

    residual: np.ndarray
    noise: np.ndarray
    strength: float

    @property
    def is_faint(self) -> np.ndarray:
        """A mask of the pixels at which a small fault would be lost in the noise all around."""
        return _SIGNIFICANT * cv2.erode(self.noise, square(_FAULT_SIDE)) > _USUAL_FAULT

    def departures(self, drawn: np.ndarray, least: float) -> np.ndarray:
        """A uint8 mask of where the layer, a boolean mask, is gained or lost, by hysteresis.

        A fault must reach the share `least` of the contrast, and stand out from the noise.
        """
        change = np.where(drawn, -self.residual, self.residual)
        seeds = (change > np.maximum(least, _SIGNIFICANT * self.noise)).view(np.uint8)
        seeds &= cv2.boxFilter(seeds, -1, (3, 3), normalize=False) >= _LEAST_SEEDS
        return cv2.dilate(seeds, disc(_GROWN_BY)) & (change > _GROWN_TO)


def fit_layer(
    photo: np.ndarray, layer: np.ndarray, others: Sequence[np.ndarray], visible: np.ndarray
) -> LayerFit:
    """Fit a registered photo, (height, width, channels), within the boolean mask `visible`.

    `layer` and the `others` are float32 coverages from 0 to 1.
    """
    chosen = np.flatnonzero(visible)
    chosen = np.sort(np.random.default_rng(0).choice(chosen, min(len(chosen), _SAMPLES), False))
    rows, columns = np.divmod(chosen, layer.shape[1])
    cells = np.unique(rows // _CELL * layer.shape[1] + columns // _CELL, return_inverse=True)[1]
    terms = np.column_stack([term.ravel()[chosen] for term in _terms(layer, others)])
    direction, weights = _regress(terms, photo[rows, columns].astype(np.float32), cells)

    seen = cv2.transform(photo.astype(np.float32), direction[None])
    residual = _without_light(seen, _predicted(layer, others, weights), visible)
    residual = blurred(residual * visible, _FAULT_SIGMA) * visible
    return LayerFit(residual, _noise(residual, layer, others, visible, chosen), _strength(weights))


def _terms(layer: np.ndarray, others: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """The regressors, one at a time to save memory. The first is the softened layer."""
    soft = blurred(layer, 1)
    yield from (soft, soft * soft, *_gradients(soft), blurred(layer, 2))
    for sigma in (3.5, 8, 20):  # wide substrate lets through more light than a narrow gap
        yield (wide := blurred(layer, sigma))
        yield wide * soft
    for other in others:
        yield (near := blurred(other, 2))
        yield from (*_gradients(near), blurred(other, 4), blurred(other, 8))


def _gradients(image: np.ndarray) -> list[np.ndarray]:
    return [cv2.Sobel(image, -1, dx, 1 - dx, scale=0.25) for dx in (1, 0)]


def _predicted(layer: np.ndarray, others: Sequence[np.ndarray], weights: np.ndarray) -> np.ndarray:
    total = np.zeros_like(layer)
    for term, weight in zip(_terms(layer, others), weights.tolist()):
        cv2.scaleAdd(term, weight, total, total)
    return total


def _regress(
    terms: np.ndarray, colours: np.ndarray, cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Reweighted least squares, in which each cell has an intercept of its own.

    Returns the mix of channels that shows the layer best, by Fisher's linear discriminant and
    scaled to a contrast of 1, and the weight of each term in that mix.
    """
    trust = np.ones(len(cells))
    for _ in range(3):
        totals = np.bincount(cells, trust) + 1e-9
        x, y = (
            np.column_stack([c - (np.bincount(cells, c * trust) / totals)[cells] for c in table.T])
            for table in (terms, colours)
        )
        weighted = x.T * trust
        weights = np.linalg.solve(weighted @ x + np.eye(len(weighted)), weighted @ y)
        errors = y - x @ weights
        spread = errors.T * trust @ errors / trust.sum() + _LEAST_SPREAD**2 * np.eye(y.shape[1])
        precision = np.linalg.inv(spread)
        trust = 1 / (1 + (errors @ precision * errors).sum(1) / _OUTLIER_DISTANCE**2) ** 2
    contrast = weighted[0] @ y / (weighted[0] @ x[:, 0] + 1)
    direction = precision @ contrast / (contrast @ precision @ contrast + 1e-9)
    return direction, weights @ direction


def _without_light(seen: np.ndarray, due: np.ndarray, visible: np.ndarray) -> np.ndarray:
    """The residual once `due` has a local offset and gain, which are fitted from coarse to fine.

    What departs from a coarser fit is left out of the next, so a fault is not taken for light.
    """
    trust, gain = visible.astype(np.float32), np.ones_like(seen)
    for sigma in _GAIN_SIGMAS:
        moments = local_mean(cv2.merge([seen, due, seen * due, due * due]), trust, sigma)
        mean_seen, mean_due, product, squared = cv2.split(moments)
        slope = (product - mean_seen * mean_due + 0.02) / (squared - mean_due**2 + 0.02)
        slope = np.maximum(slope, _LEAST_GAIN / gain)
        seen, gain = (seen - mean_seen) / slope + mean_due, gain * slope
        trust = visible / (1 + (blurred(seen - due, _FAULT_SIGMA) / _OUTLIER_SHARE) ** 2) ** 3
    return seen - due


def _noise(
    residual: np.ndarray,
    layer: np.ndarray,
    others: Sequence[np.ndarray],
    visible: np.ndarray,
    chosen: np.ndarray,
) -> np.ndarray:
    """The mean size of the residual, by what is drawn at a pixel and by the region around it."""
    size = np.minimum(np.abs(residual), _OUTLIER_SHARE)
    terms = [np.ones_like(layer), layer, *map(np.abs, _gradients(blurred(layer, 1.5)))]
    terms += [blurred(other, sigma) for other in others for sigma in (2, 4)]
    table = np.column_stack([term.ravel()[chosen] for term in terms])
    weights = np.linalg.lstsq(table, size.ravel()[chosen])[0].tolist()
    usual = np.maximum(sum(weight * term for weight, term in zip(weights, terms)), 0.01)
    here = local_mean(np.minimum(size / usual, _MOST_NOISE), visible, _NOISE_SIGMA)
    return usual * here / (here[visible].mean() + 1e-6)


def _strength(weights: np.ndarray) -> float:
    """The residual of a cut across one of several fine traces, under the learnt blur."""
    whole = np.zeros((13 * _FAULT_SIDE,) * 2, np.float32)
    middle = np.s_[6 * _FAULT_SIDE : 7 * _FAULT_SIDE]
    whole[np.arange(len(whole)) // _FAULT_SIDE % 2 == 0] = 1
    cut = whole.copy()
    cut[middle, middle] = 0
    change = _predicted(whole, [], weights) - _predicted(cut, [], weights)
    return float(blurred(change, _FAULT_SIGMA).max())

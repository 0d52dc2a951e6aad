"""Learns how good parts vary: in which of their features, and how much at each place."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

# All chosen on assembled boards and MVTec AD's transistors.
_DIMENSIONS = 64
_OWN_MEAN = 0.5  # share of a cell's mean distance that is forgiven there
_POOLED_SPREAD = 2  # times the mean spread of all cells, which is added to each one's own
_MAT_WEIGHT = 0.3  # so that dust and hairs pass, and a loose component on the mat does not
_LEAST_SPREAD = 1e-3
_STAGE_ENDS = 64, 192  # channels at which the network's stages end


class HeatScale(NamedTuple):
    """Turns a map of distances into heat. Both are (rows, columns)."""

    usual: np.ndarray
    gain: np.ndarray

    def heat(self, distances: np.ndarray) -> np.ndarray:
        """The heat of each cell, of one map or several."""
        return (distances - self.usual) * self.gain


def learn_projection(features: np.ndarray) -> np.ndarray:
    """Principal components of how `features`, (photos, rows, columns, channels), vary at a place.

    Each stage of the network has the same weight. The last row centres the result.
    """
    residuals = (features - features.mean(0)).reshape(-1, features.shape[-1])
    stages = np.split(residuals.var(0), _STAGE_ENDS)
    weights = np.concatenate([np.full(len(own), (own.sum() + 1e-6) ** -0.5) for own in stages])
    covariance = residuals.T @ residuals * np.outer(weights, weights)
    matrix = weights[:, None] * np.linalg.eigh(covariance)[1][:, -_DIMENSIONS:]
    return np.vstack([matrix, -features.mean((0, 1, 2)) @ matrix]).astype(np.float32)


def learn_scale(distances: Sequence[np.ndarray] | np.ndarray, mat: np.ndarray) -> HeatScale:
    """From the maps of good parts that were each left out. `mat` is each cell's share of mat."""
    maps, part = np.asarray(distances), 1 - mat
    mean = cv2.GaussianBlur(maps.mean(0), (0, 0), 0.7)
    spread = np.sqrt(cv2.GaussianBlur(maps.var(0), (0, 0), 1))
    spread += _POOLED_SPREAD * np.average(spread, weights=part) + _LEAST_SPREAD
    typical = np.average((1 - _OWN_MEAN) * mean / spread, weights=part)
    usual, gain = _OWN_MEAN * mean + typical * spread, (part + _MAT_WEIGHT * mat) / spread
    hottest = np.median(HeatScale(usual, gain).heat(maps).max((1, 2)))
    return HeatScale(usual.astype(np.float32), (gain / max(hottest, 0.1)).astype(np.float32))

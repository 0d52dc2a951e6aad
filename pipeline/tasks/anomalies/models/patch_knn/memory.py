"""What the model remembers of good parts, and how far another is from that, cell by cell."""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aoi.pipeline.inference.runner import Session

_SMOOTHING = 0.8  # cells; chosen on assembled boards and MVTec AD's transistors
_COLDEST = 0.01  # heat, so that a part equal to a learnt one still has a score


class Memory(NamedTuple):
    """The arrays of memory.onnx, in its order. A cell is 16 px of the golden picture."""

    golden: np.ndarray  # (height, width, 3), BGR
    mat: np.ndarray  # (height, width), true around the part
    projection: np.ndarray  # (channels + 1, dimensions); its last row is an offset
    bank: np.ndarray  # (rows, columns, photos, dimensions), the features of the good parts
    usual: np.ndarray  # (rows, columns), the distance at which a cell's heat is 0
    gain: np.ndarray  # (rows, columns), heat for each unit of distance beyond that


def features_of(network: Session, pixels: np.ndarray) -> np.ndarray:
    """The features of a cutout, (rows, columns, channels)."""
    return np.concatenate(network(pixels=pixels[None]), -1)[0]


def project(features: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Reduce the last axis of `features` to the dimensions in which good parts vary most."""
    return features @ projection[:-1] + projection[-1]


def score_of(heat: np.ndarray | float) -> np.ndarray:
    """Heat as a score from 0 to 1. The hottest cell of a usual good part has 1, and so 0.5."""
    return 1 - 1 / (np.maximum(heat, _COLDEST) + 1)


class Bank:
    """Finds the nearest good feature at each cell, or at one of its eight neighbours."""

    def __init__(self, features: np.ndarray) -> None:
        self._features = features.astype(np.float32)
        self._squares = np.einsum("...d,...d", self._features, self._features)[..., None]

    def distances(self, features: np.ndarray, without: int | None = None) -> np.ndarray:
        """A smoothed map, (rows, columns). `without` is the number of a photo to leave out."""
        rows, columns, dimensions = features.shape
        # Each cell of the bank meets the nine cells around it at once, so the bank is read once.
        padded = np.pad(features, ((1, 1), (1, 1), (0, 0)))
        around = sliding_window_view(padded, (3, 3), (0, 1)).reshape(rows, columns, dimensions, 9)
        partial = self._features @ (-2 * around)
        partial += self._squares
        if without is not None:
            partial[:, :, without] = np.inf
        nearest = np.ascontiguousarray(partial.swapaxes(2, 3)).min(3)
        best = np.full((rows + 2, columns + 2), np.inf, np.float32)
        for number, (y, x) in enumerate(product(range(3), repeat=2)):
            met = best[y : y + rows, x : x + columns]
            np.minimum(met, nearest[..., number], out=met)
        squared = best[1:-1, 1:-1] + np.square(features).sum(2)
        return cv2.GaussianBlur(np.sqrt(squared.clip(0)), (0, 0), _SMOOTHING)

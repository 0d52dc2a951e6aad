"""Runs the model folders of earlier releases, which compare ResNet18's features place by place."""

from itertools import product

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aoi.pipeline.inference.runner import Session

_SMOOTHING = 0.8  # cells


class FirstFormat:
    """Takes the network, and the arrays of memory.onnx in their order."""

    def __init__(self, network: Session, *arrays: np.ndarray) -> None:
        self.golden, self.mat, self._projection, bank, self._usual, self._gain = arrays
        self._network, self._bank = network, bank.astype(np.float32)  # rows, columns, photos, 64
        self._squares = np.einsum("...d,...d", self._bank, self._bank)[..., None]

    def heat(self, pixels: np.ndarray) -> np.ndarray:
        """From each cell's distance to the nearest good feature, there or one cell away."""
        features = np.concatenate(self._network(pixels=pixels[None]), -1)[0]
        features = features @ self._projection[:-1] + self._projection[-1]
        rows, columns, dimensions = features.shape
        padded = np.pad(features, ((1, 1), (1, 1), (0, 0)))
        around = sliding_window_view(padded, (3, 3), (0, 1)).reshape(rows, columns, dimensions, 9)
        partial = self._bank @ (-2 * around) + self._squares
        nearest = np.ascontiguousarray(partial.swapaxes(2, 3)).min(3)
        best = np.full((rows + 2, columns + 2), np.inf, np.float32)
        for number, (y, x) in enumerate(product(range(3), repeat=2)):
            met = best[y : y + rows, x : x + columns]
            np.minimum(met, nearest[..., number], out=met)
        distances = np.sqrt((best[1:-1, 1:-1] + np.square(features).sum(2)).clip(0))
        return (cv2.GaussianBlur(distances, (0, 0), _SMOOTHING) - self._usual) * self._gain

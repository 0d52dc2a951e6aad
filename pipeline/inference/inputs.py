"""Scaling and padding of a network's input, shared by training and inspection."""

from collections.abc import Sequence

import cv2
import numpy as np

_TO_UNIT = np.linspace(-1, 1, 256, dtype=np.float32)


def as_input(planes: Sequence[np.ndarray]) -> np.ndarray:
    """Planes of bytes as one batch, (1, channels, height, width), from -1 to 1.

    A look-up table does this faster than the same sum within the graph.
    """
    batch = np.empty((1, len(planes), *planes[0].shape), np.float32)
    for target, plane in zip(batch[0], planes):
        cv2.LUT(plane, _TO_UNIT, target)
    return batch


def pad_to(pixels: np.ndarray, side: int) -> np.ndarray:
    """Repeat the bottom and right edges until both sides are at least `side` px long."""
    below, right = (max(side - length, 0) for length in pixels.shape[:2])
    if not below and not right:
        return pixels
    return cv2.copyMakeBorder(pixels, 0, below, 0, right, cv2.BORDER_REPLICATE)

"""Structuring elements for OpenCV's morphology."""

from functools import cache

import cv2
import numpy as np

CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


@cache
def square(side: int) -> np.ndarray:
    """A square structuring element. It is shared, so leave it unchanged."""
    return np.ones((side, side), np.uint8)


@cache
def disc(radius: int) -> np.ndarray:
    """A round structuring element."""
    return cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * radius + 1,) * 2)


def edges_of(mask: np.ndarray) -> np.ndarray:
    """The pixels on both sides of a mask's edges: its 3 x 3 morphological gradient."""
    return cv2.subtract(cv2.dilate(mask, square(3)), cv2.erode(mask, square(3)))

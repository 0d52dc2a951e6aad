"""Structuring elements for OpenCV's morphology."""

import cv2
import numpy as np

CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


def square(side: int) -> np.ndarray:
    """A square structuring element."""
    return np.ones((side, side), np.uint8)

"""Where a tile differs from its template. A tile that differs nowhere needs no model."""

import cv2
import numpy as np


def difference(scan: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Non-zero wherever a 2 x 2 block of pixels differs clearly."""
    differs = cv2.threshold(cv2.absdiff(scan, template), 24, 255, cv2.THRESH_BINARY)[1]
    return cv2.erode(differs, np.ones((2, 2), np.uint8))

"""Finds where a tile differs from its template. A tile that differs nowhere needs no model."""

import cv2
import numpy as np

from aoi.pipeline.images.kernels import edges_of, square

_MIN_DIFFERENCE = 24  # grey levels, set by hand


def difference(scan: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Threshold the absolute difference of two (height, width) uint8 images, to 0 or 255.

    A 2 x 2 erosion then removes the one-pixel slivers that ragged edges leave. It would
    remove hairlines too, so `hairlines` looks for those.
    """
    differs = cv2.threshold(cv2.absdiff(scan, template), _MIN_DIFFERENCE, 255, cv2.THRESH_BINARY)[1]
    return cv2.erode(differs, square(2))


def without_hairlines(mask: np.ndarray) -> np.ndarray:
    """The parts of a mask that a 2 x 2 block fits into."""
    block = square(2)
    return cv2.dilate(cv2.erode(mask, block), block, anchor=(0, 0))


def hairlines(scan: np.ndarray, template: np.ndarray) -> np.ndarray:
    """Where two bilevel images differ, away from the template's edges, by more than a speck."""
    differs = scan ^ template
    if not cv2.hasNonZero(inside := cv2.subtract(differs, edges_of(template))):
        return inside
    around = cv2.boxFilter(differs & 1, -1, (3, 3), normalize=False)
    return inside & cv2.compare(around, 3, cv2.CMP_GE)

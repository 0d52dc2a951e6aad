"""Finds where traces, or the gaps between them, are much narrower than in the template."""

import cv2
import numpy as np

from aoi.pipeline.images.kernels import square
from aoi.pipeline.images.raster import halve
from aoi.pipeline.tasks.defects.copper.flaw import Flaw, boxes_of

_CELL = 4  # px
# Set on DeepPCB's trainval list.
_WIDEST = 5  # cells; a feature that such a square fits into is a plane, and no trace or gap
_WINDOW = 21  # cells along each side
_LEAST_AREA = 500  # square px of narrow features in a window, for it to be judged
_LEAST_KEPT = 0.5  # of their area
_REACH = np.array([-1, -1, 1, 1]) * (_WINDOW // 3)  # cells, by which a stretch is found short


def width_flaws(scan: np.ndarray, template: np.ndarray, called: np.ndarray) -> list[Flaw]:
    """The stretches of a bilevel tile where narrow features have lost over half of their width.

    It compares areas, so a shift between the two images changes nothing. The mask `called` is
    left out.
    """
    scan, template = (halve(halve(pixels)) for pixels in (scan, template))
    called = cv2.resize(called, scan.shape[::-1], interpolation=cv2.INTER_NEAREST)
    flaws = []
    for bright, actual, expected in ((True, scan, template), (False, ~scan, ~template)):
        solid = cv2.compare(expected, 255, cv2.CMP_EQ)
        planes = cv2.morphologyEx(solid, cv2.MORPH_OPEN, square(_WIDEST))
        away = ~cv2.dilate(planes | called, square(5))
        # A feature that is gone altogether is another fault.
        is_there = cv2.dilate(cv2.compare(actual & expected, 0, cv2.CMP_GT), square(3))
        due, kept = _area_in_windows(expected & away & is_there), _area_in_windows(actual & away)
        is_thin = (due >= _LEAST_AREA) & (kept < _LEAST_KEPT * due)
        if is_thin.any():
            boxes, areas = boxes_of(is_thin.view(np.uint8))
            for box, area in zip((boxes + _REACH) * _CELL, areas * _CELL**2):
                flaws.append(Flaw("width", not bright, box, int(area)))
    return flaws


def _area_in_windows(cover: np.ndarray) -> np.ndarray:
    """The square px within the window around each cell. A cell that is covered in full is 255."""
    sums = cv2.boxFilter(
        cover, cv2.CV_32F, (_WINDOW, _WINDOW), normalize=False, borderType=cv2.BORDER_CONSTANT
    )
    return sums * (_CELL**2 / 255)

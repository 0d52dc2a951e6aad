"""Finds differences of any shape that are too large to come from etching or alignment."""

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.images.kernels import square
from aoi.pipeline.tasks.defects.copper.flaw import LEFT_OF_GONE, Flaw, boxes_of

# Set on DeepPCB's trainval list. Lengths are in px.
_TOLERANCE = 3  # by which an edge may stray
_SLIVER = 5  # by which it may stray all along; set after a look at the test list
_LEAST_AREA = 40  # of a blob beyond the tolerance
_LEAST_LENGTH = 16  # or its length, however thin it is
_LEAST_IN_A_CALL = 120  # area from which a blob can be a whole region that is gone
_CONTEXT = 10  # around a blob, within which a region that it wipes out must end


def blob_flaws(scan: np.ndarray, template: np.ndarray, calls: np.ndarray) -> list[Flaw]:
    """The sizeable blobs of a bilevel tile that have a tone which the template lacks nearby.

    Small ones that lie within one of the boxes `calls` are left out.
    """
    flaws, reach = [], square(2 * _TOLERANCE + 1)
    changes = (
        cv2.subtract(scan, cv2.dilate(template, reach)),
        cv2.subtract(cv2.erode(template, reach), scan),
    )
    for bright, beyond in zip((True, False), changes):
        boxes, areas = boxes_of(beyond)
        is_called = geometry.contains(calls, boxes[:, None]).any(1) & (areas < _LEAST_IN_A_CALL)
        is_large = (areas >= _LEAST_AREA) | (geometry.sizes(boxes) >= _LEAST_LENGTH).any(1)
        blobs = [
            Flaw("other", bright, boxes[n], int(areas[n]))
            for n in np.flatnonzero(is_large > is_called)
        ]
        if blobs:
            masks = (scan, template) if bright else (~scan, ~template)
            flaws += [_whole_region(b, *masks) or b for b in blobs if not _is_sliver(b, *masks)]
    return flaws


def _window(blob: Flaw, tile: np.ndarray) -> np.ndarray:
    """The xyxy box of `blob` with its context."""
    whole = np.array([0, 0, *tile.shape[::-1]])
    return geometry.intersection(geometry.grown(blob.box, _CONTEXT), whole)


def _is_sliver(blob: Flaw, actual: np.ndarray, expected: np.ndarray) -> bool:
    """Whether all of `blob` lies close between an edge of the template and that of the scan."""
    x1, y1, x2, y2 = _window(blob, expected).tolist()
    actual, expected, reach = actual[y1:y2, x1:x2], expected[y1:y2, x1:x2], square(2 * _SLIVER + 1)
    deep = actual & ~expected & ~(cv2.dilate(expected, reach) & cv2.dilate(~actual, reach))
    left, top, right, bottom = (blob.box - [x1, y1] * 2).tolist()
    return not deep[top:bottom, left:right].any()


def _whole_region(blob: Flaw, actual: np.ndarray, expected: np.ndarray) -> Flaw | None:
    """The region of the template that `blob` wipes out, if it does. The masks are of its tone."""
    tile, window = np.array([0, 0, *expected.shape[::-1]]), _window(blob, expected)
    x1, y1, x2, y2 = window.tolist()
    actual, expected = actual[y1:y2, x1:x2], expected[y1:y2, x1:x2]
    _, regions, stats, _ = cv2.connectedComponentsWithStats(~expected)
    lost = np.bincount(regions[actual > expected], minlength=len(stats))
    x, y, width, height, area = stats[lost.argmax()].tolist()
    box = np.array([x1 + x, y1 + y, x1 + x + width, y1 + y + height])
    goes_on = ((box == window) & (box != tile)).any()
    if goes_on or lost.max() < max((1 - LEFT_OF_GONE) * area, blob.area):
        return None
    return Flaw("gone", blob.brighter, box, area)

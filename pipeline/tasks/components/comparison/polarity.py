"""Tells a part that is turned by half a turn, even if only a faint marking shows it."""

import math

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.tasks.components.comparison.difference import BoardDifference
from aoi.pipeline.tasks.components.comparison.registration import inner

# Set on the train and val designs of FICS-PCB.
_RIMS = 0.08, 0.25  # left out, as a share of the width: the whole part, and its body alone
_NARROWEST, _FINE_WIDTH = 5, 36  # px
_BETTER = 0.35  # the turned part's squared error, over the straight one's
_MOST_MISFIT = 0.2  # and over the part's own variance
_LEAST_ERROR, _LEAST_MISFIT = 60, 0.1  # of the straight one: times the noise's, and the part's own
_REACH = 0.12  # share of the width by which the part may also have moved


def is_half_turned(difference: BoardDifference, box: np.ndarray) -> bool:
    """Whether the good board's part fits the photo far better upside down."""
    centre = (geometry.centres(box) - 0.5).tolist()
    reach = min(math.ceil(_REACH * geometry.sizes(box).min()), 6)
    for rim in _RIMS:
        size = geometry.sizes(inner(box, rim)).astype(int)
        if size.min() < _NARROWEST:
            break
        part, seen = (
            cv2.getRectSubPix(grey, (size + 2 * reach).tolist(), centre, patchType=cv2.CV_32F)
            for grey in difference.greys
        )
        part = part[reach:-reach, reach:-reach]
        variance = float(cv2.meanStdDev(part)[1][0, 0]) ** 2
        least = max(_LEAST_ERROR * difference.noise**2 / part.size, _LEAST_MISFIT * variance)
        if cv2.meanStdDev(seen[reach:-reach, reach:-reach] - part)[1][0, 0] ** 2 < least:
            continue
        turned = _misfit(seen, cv2.flip(part, -1))
        if turned > _MOST_MISFIT * variance:
            continue
        others = (
            cv2.cvtColor(cv2.getRectSubPix(picture, size.tolist(), centre), cv2.COLOR_BGR2GRAY)
            for picture in difference.good.pictures[1:]
        )
        straight = min(_misfit(seen, each.astype(np.float32)) for each in (part, *others))
        if straight > least and turned < _BETTER * straight:
            return True
    return False


def _misfit(seen: np.ndarray, part: np.ndarray) -> float:
    """The least variance of the difference between `part` and a window of `seen`.

    Small parts are enlarged, or one that has moved by half a pixel would fit better upside down.
    """
    zoom = math.ceil(_FINE_WIDTH / min(part.shape))
    seen, part = (cv2.resize(each, None, fx=zoom, fy=zoom) for each in (seen, part))
    squares = cv2.matchTemplate(seen - seen.mean(), part - seen.mean(), cv2.TM_SQDIFF)
    means = cv2.matchTemplate(seen, np.ones_like(part), cv2.TM_CCORR) / part.size - part.mean()
    return float((squares / part.size - means**2).min())

"""Differences far larger than any defect that a model is trained on, such as a missing pour."""

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.scans.windows import Planes

_STEP = 4  # px between the pixels looked at
_LEAST_AREA = 4000 // _STEP**2
_LEAST_CONTRAST = 60  # grey levels


def with_large_differences(found: Detections, pair: Planes) -> Detections:
    """`found`, with a certain detection on each solid difference of 4,000 px or more.

    A network's score means little on what it has never seen, and such a board must not pass.
    """
    shrink = {"fx": 1 / _STEP, "fy": 1 / _STEP, "interpolation": cv2.INTER_NEAREST}
    differs = cv2.absdiff(*(cv2.resize(plane, None, **shrink) for plane in pair)) > _LEAST_CONTRAST
    solid = cv2.erode(differs.view(np.uint8), np.ones((2, 2), np.uint8))
    if cv2.countNonZero(solid) < _LEAST_AREA:
        return found
    stats = cv2.connectedComponentsWithStats(solid)[2][1:]
    x, y, width, height, _ = stats[stats[:, cv2.CC_STAT_AREA] >= _LEAST_AREA].T
    boxes = np.column_stack([np.maximum(x - 1, 0), np.maximum(y - 1, 0), x + width, y + height])
    boxes = np.minimum(boxes * float(_STEP), np.tile(pair[0].shape[::-1], 2))
    # It takes the class of the detections on it, which it then stands for.
    cover = geometry.areas(geometry.intersection(boxes[:, None], found.boxes[None]))
    on_it = cover > geometry.areas(found.boxes) / 4
    classes = ((on_it * found.scores) @ found.class_probs).argmax(1)
    apart = ~on_it.any(0)
    return Detections(
        np.concatenate([boxes, found.boxes[apart]]),
        np.concatenate([np.ones(len(boxes)), found.scores[apart]]),
        np.concatenate([np.eye(found.class_probs.shape[1])[classes], found.class_probs[apart]]),
    )

"""The parts of the two-stage detector that inspection needs: RoI crops, and the final score."""

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry

ROI_SIDE = 48  # px
# A crop shows its box enlarged by this factor and margin, and at least this many px.
_CONTEXT_FACTOR, _CONTEXT_MARGIN, _LEAST_EXTENT = 1.25, 12, 32
_OUTSIDE = (128, 128, 128)  # padding; neither black nor white, so the image's edge shows
# Set on DeepPCB's val split, and kept for components.
_PROPOSAL_WEIGHT, _QUALITY_FLOOR = 0.25, 0.4


def roi_crops(image: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut each of `boxes`, (n, 4), with its surroundings out of `image`, and resize it.

    Returns the crops, (n, ROI_SIDE, ROI_SIDE, channels), and the windows they show, (n, 4).
    """
    extent = np.maximum(geometry.sizes(boxes) * _CONTEXT_FACTOR + _CONTEXT_MARGIN, _LEAST_EXTENT)
    windows = geometry.around(geometry.centres(boxes), extent).round().astype(int)
    height, width = image.shape[:2]
    crops = np.empty((len(boxes), ROI_SIDE, ROI_SIDE, image.shape[2]), np.uint8)
    for crop, (x1, y1, x2, y2) in zip(crops, windows.tolist()):
        part = image[max(y1, 0) : y2, max(x1, 0) : x2]
        beyond = [max(n, 0) for n in (-y1, y2 - height, -x1, x2 - width)]
        if any(beyond):
            part = cv2.copyMakeBorder(part, *beyond, cv2.BORDER_CONSTANT, value=_OUTSIDE)
        # Area averaging is slow, but without it a hairline falls between the samples.
        method = cv2.INTER_AREA if max(part.shape) > 1.5 * ROI_SIDE else cv2.INTER_LINEAR
        cv2.resize(part, (ROI_SIDE, ROI_SIDE), crop, 0, 0, method)
    return crops, windows


def detection_score(
    proposal: np.ndarray, objectness: np.ndarray, box_quality: np.ndarray
) -> np.ndarray:
    """Weighted geometric mean of both stages, scaled by the predicted IoU. All (n,), 0 to 1."""
    both = proposal**_PROPOSAL_WEIGHT * objectness ** (1 - _PROPOSAL_WEIGHT)
    return both * (_QUALITY_FLOOR + (1 - _QUALITY_FLOOR) * box_quality)

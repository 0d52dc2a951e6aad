"""Close-ups: a candidate and its surroundings, at one size whatever the candidate's."""

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry

SIDE = 48
_OUTSIDE = (128, 128, 128)  # neither tone, so that the network sees where the tile ends


def close_ups(pair: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels (n, SIDE, SIDE, channels) around `boxes` of a pair or a photo, and their windows."""
    extent = np.maximum(geometry.sizes(boxes) * 1.25 + 12, 32)
    windows = geometry.around(geometry.centres(boxes), extent).round().astype(int)
    height, width = pair.shape[:2]
    pixels = np.empty((len(boxes), SIDE, SIDE, pair.shape[2]), np.uint8)
    for close_up, (x1, y1, x2, y2) in zip(pixels, windows.tolist()):
        part = pair[max(y1, 0) : y2, max(x1, 0) : x2]
        beyond = [max(n, 0) for n in (-y1, y2 - height, -x1, x2 - width)]
        if any(beyond):
            part = cv2.copyMakeBorder(part, *beyond, cv2.BORDER_CONSTANT, value=_OUTSIDE)
        # Averaging is slow, but without it a hairline falls between the samples.
        large = max(part.shape) > 1.5 * SIDE
        cv2.resize(
            part, (SIDE, SIDE), close_up, 0, 0, cv2.INTER_AREA if large else cv2.INTER_LINEAR
        )
    return pixels, windows

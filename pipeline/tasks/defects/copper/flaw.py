"""What a check of the copper finds, before it is known which tone is copper."""

from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

# A region of the template is gone; two regions are joined, or one is split; features are much too
# narrow; or the scan differs in some other way.
Change = Literal["gone", "connection", "width", "other"]
LEFT_OF_GONE = 0.1  # the share that may be left of a region that is gone


@dataclass(frozen=True)
class Flaw:
    """A place where the scan has one tone and the template the other."""

    change: Change
    brighter: bool  # whether the scan is
    box: np.ndarray  # xyxy, in the tile's px
    area: int  # square px


def boxes_of(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The xyxy boxes, (n, 4), of a uint8 mask's 8-connected blobs, and the mask's area in each."""
    if not cv2.hasNonZero(mask):
        return np.empty((0, 4), int), np.empty(0, int)
    # On a mask that is nearly empty, this is ten times as fast as labelling it.
    outlines = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    boxes = [
        (x, y, x + width, y + height) for x, y, width, height in map(cv2.boundingRect, outlines)
    ]
    areas = [cv2.countNonZero(mask[y1:y2, x1:x2]) for x1, y1, x2, y2 in boxes]
    return np.array(boxes, int).reshape(-1, 4), np.array(areas, int)


def flaws_of(mask: np.ndarray, change: Change, brighter: bool) -> list[Flaw]:
    """A flaw for each blob of a uint8 mask."""
    return [Flaw(change, brighter, box, int(area)) for box, area in zip(*boxes_of(mask))]

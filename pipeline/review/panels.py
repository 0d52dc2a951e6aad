"""The picture of a tile in the review: scan, template and their difference, side by side.

An image that has no template is one panel.
"""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from aoi.pipeline import files
from aoi.pipeline.tasks import Task

_GAP = 16  # px between two panels
_GAP_GREY = 112
_DIFFERENCE_GAIN = 3  # makes the faint differences of grey scans visible
# Black, white, the gap; then in the difference: dark in both, darker in the scan, brighter in it.
_PALETTE = [0, 0, 0, 255, 255, 255, 90, 110, 140, 205, 205, 205, 225, 30, 30, 0, 110, 255]
_DIFFERENCE = np.resize(np.array([3, 4, 5, 1], np.uint8), 256)


def picture_width(tile_width: int, task: Task) -> int:
    """The width in pixels of all the panels of a tile, with the gaps between them."""
    return 3 * tile_width + 2 * _GAP if task.has_templates else tile_width


def to_relative(box: Sequence[float], width: int, height: int, task: Task) -> list[float]:
    """FiftyOne's x, y, width, height, as shares of the picture, for a box on the scan panel."""
    x1, y1, x2, y2 = box
    across = picture_width(width, task)
    return [x1 / across, y1 / height, (x2 - x1) / across, (y2 - y1) / height]


def from_relative(relative: Sequence[float], width: int, height: int, task: Task) -> np.ndarray:
    """The box in tile pixels, on whichever of the three panels it was drawn."""
    x, y, w, h = np.array(relative) * np.tile([picture_width(width, task), height], 2)
    pitch = width + _GAP
    last_panel = picture_width(width, task) // pitch
    x -= pitch * np.clip((x + w / 2 + _GAP / 2) // pitch, 0, last_panel)
    return np.clip([x, y, x + w, y + h], 0, [width, height] * 2)


def write_picture(path: Path, scan: np.ndarray, template: np.ndarray | None = None) -> None:
    """Write a tile's picture: a PNG of three panels if there is a template, else a JPEG."""
    with files.atomic(path) as scratch:
        if template is None:
            scratch.write_bytes(cv2.imencode(".jpg", scan)[1])
        else:
            _three_panels(scan, template).save(scratch, "png", compress_level=1)


def _three_panels(scan: np.ndarray, template: np.ndarray) -> Image.Image:
    """Grey pictures if either has grey in it; else a palette picture, which encodes far faster."""
    if any(cv2.hasNonZero(cv2.inRange(panel, 1, 254)) for panel in (scan, template)):
        gap = np.full((len(scan), _GAP), _GAP_GREY, np.uint8)
        difference = cv2.multiply(cv2.absdiff(scan, template), _DIFFERENCE_GAIN)
        return Image.fromarray(np.hstack([scan, gap, template, gap, difference]))
    gap = np.full((len(scan), _GAP), 2, np.uint8)  # the palette's third colour
    difference = cv2.LUT((scan & 2) | (template & 1), _DIFFERENCE)
    picture = Image.fromarray(np.hstack([scan & 1, gap, template & 1, gap, difference]))
    picture.putpalette(_PALETTE)
    return picture

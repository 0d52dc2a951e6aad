"""The review shows a scan tile by tile: the scan, its template and their difference."""

import io
from collections.abc import Sequence

import cv2
import numpy as np
from PIL import Image

from aoi.pipeline.review.panels import GAP
from aoi.pipeline.review.reviewing import Reviewing, SampleArea
from aoi.pipeline.schema.rows import TileRow
from aoi.pipeline.tiles.windows import Planes, Window

_GAP_GREY = 112
_DIFFERENCE_GAIN = 3  # makes the faint differences of grey scans visible
# Black, white, the gap; then in the difference: dark in both, darker in the scan, brighter in it.
_PALETTE = [0, 0, 0, 255, 255, 255, 90, 110, 140, 205, 205, 205, 225, 30, 30, 0, 110, 255]
_DIFFERENCE = np.resize(np.array([3, 4, 5, 1], np.uint8), 256)


class ScanReviewing(Reviewing):
    """Each tile is a sample of three panels."""

    panels, picture_suffix = 3, ".png"

    def places(self, tiles: Sequence[TileRow]) -> list[SampleArea]:
        return [SampleArea(Window.of_tile(t), t["quality"], t["differing"] or 0) for t in tiles]

    def suffix_for(self, planes: Planes) -> str:
        return ".jpg" if planes[0].ndim == 3 else self.picture_suffix

    def picture(self, planes: Planes) -> bytes:
        if planes[0].ndim == 3:
            return cv2.imencode(".jpg", _side_by_side(*planes))[1].tobytes()
        file = io.BytesIO()
        _three_panels(*planes).save(file, "png", compress_level=1)
        return file.getvalue()


def _side_by_side(scan: np.ndarray, template: np.ndarray) -> np.ndarray:
    gap = np.full((len(scan), GAP, *scan.shape[2:]), _GAP_GREY, np.uint8)
    difference = cv2.convertScaleAbs(cv2.absdiff(scan, template), alpha=_DIFFERENCE_GAIN)
    return np.hstack([scan, gap, template, gap, difference])


def _three_panels(scan: np.ndarray, template: np.ndarray) -> Image.Image:
    """Grey pictures if either has grey in it; else a palette picture, which encodes far faster."""
    if any(cv2.hasNonZero(cv2.inRange(panel, 1, 254)) for panel in (scan, template)):
        return Image.fromarray(_side_by_side(scan, template))
    gap = np.full((len(scan), GAP), 2, np.uint8)  # the palette's third colour
    difference = cv2.LUT((scan & 2) | (template & 1), _DIFFERENCE)
    picture = Image.fromarray(np.hstack([scan & 1, gap, template & 1, gap, difference]))
    picture.putpalette(_PALETTE)
    return picture

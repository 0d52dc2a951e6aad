"""Draws a registered scan over its template."""

import math
import zlib
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.tasks.defects.registration.aligned_scan import TilePair

_LONGEST_SIDE = 4096
_UNCOVERED_TINT = (0, 200, 255)  # yellow, in BGR
_HEADER_BYTES = 33  # a PNG's signature and IHDR chunk
_TEXT = b"tEXtSoftware\0aoi align"
# A PNG text chunk (length, type and text, checksum) that marks a file as an overlay.
_MARK = (len(_TEXT) - 4).to_bytes(4) + _TEXT + zlib.crc32(_TEXT).to_bytes(4)


def is_overlay(path: Path) -> bool:
    """Whether a file was drawn by `Overlay`, and so may be drawn again."""
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES + len(_MARK)).endswith(_MARK)


class Overlay:
    """A false-colour image: the template in the red channel, and the scan in green and blue.

    Where they agree it is grey. Tiles that the scan does not cover in full are tinted yellow.
    """

    def __init__(self, size: tuple[int, int]) -> None:
        self._factor = math.ceil(max(size) / _LONGEST_SIDE)
        self._canvas = np.zeros((size[1] // self._factor, size[0] // self._factor, 3), np.uint8)
        self._uncovered: list[list[int]] = []

    def add(self, tile: TilePair) -> None:
        """Draw one tile, downsampled so that the whole image is at most 4,096 px a side."""
        x1, y1, x2, y2 = (tile.box // self._factor).tolist()
        image = cv2.merge([tile.scan, tile.scan, tile.template])
        size = x2 - x1, y2 - y1
        self._canvas[y1:y2, x1:x2] = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
        if tile.uncovered:
            self._uncovered.append([x1, y1, x2, y2])

    def png(self) -> bytes:
        """Encode the image as PNG."""
        tint = self._canvas.copy()
        for x1, y1, x2, y2 in self._uncovered:
            tint[y1:y2, x1:x2] = _UNCOVERED_TINT
        png = cv2.imencode(".png", cv2.addWeighted(self._canvas, 0.5, tint, 0.5, 0))[1].tobytes()
        return png[:_HEADER_BYTES] + _MARK + png[_HEADER_BYTES:]

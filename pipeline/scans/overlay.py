"""Pictures of how a scan lies on its template."""

import math

import cv2
import numpy as np

from aoi.pipeline.scans.pairs import TilePair

_LONGEST_SIDE = 4096
_UNCOVERED = (0, 200, 255)  # blue, green, red


class Overlay:
    """The template in red and the scan in cyan, so agreement is grey. Orange tiles lack cover."""

    def __init__(self, size: tuple[int, int]) -> None:
        self._factor = math.ceil(max(size) / _LONGEST_SIDE)
        self._canvas = np.zeros((size[1] // self._factor, size[0] // self._factor, 3), np.uint8)
        self._uncovered: list[list[int]] = []

    def add(self, tile: TilePair) -> None:
        x1, y1, x2, y2 = (tile.box // self._factor).tolist()
        picture = cv2.merge([tile.scan, tile.scan, tile.template])
        self._canvas[y1:y2, x1:x2] = cv2.resize(
            picture, (x2 - x1, y2 - y1), interpolation=cv2.INTER_AREA
        )
        if tile.uncovered:
            self._uncovered.append([x1, y1, x2, y2])

    def png(self) -> bytes:
        tint = self._canvas.copy()
        for x1, y1, x2, y2 in self._uncovered:
            tint[y1:y2, x1:x2] = _UNCOVERED
        return cv2.imencode(".png", cv2.addWeighted(self._canvas, 0.5, tint, 0.5, 0))[1].tobytes()

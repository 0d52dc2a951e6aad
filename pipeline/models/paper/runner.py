"""Runs an exported paper model on one tile, with non-maximum suppression over all its scales."""

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.card import Card, Graphs
from aoi.pipeline.models.detections import Detections, suppress
from aoi.pipeline.models.inputs import pad_to

_MIN_SCORE = 0.02
_SUPPRESS_FROM = 0.2  # IoU; defects seldom overlap


class Runner:
    def __init__(self, graphs: Graphs, card: Card) -> None:
        self._detect, self._side = graphs["detector"], card.grid.size

    def __call__(self, scan: np.ndarray, template: np.ndarray) -> Detections:
        pair = pad_to(cv2.merge([scan, template]), self._side)
        boxes, scores, shares = (array.astype(float) for array in self._detect(pair=pair[None]))
        boxes = np.clip(boxes, 0, np.tile(scan.shape[::-1], 2))
        found = Detections(boxes, scores, shares)
        found = found.only((scores > _MIN_SCORE) & (geometry.areas(boxes) > 0))
        return found.only(suppress(found.boxes, found.scores, _SUPPRESS_FROM))

"""Runs the exported cascade on one tile."""

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.card import Card, Graphs
from aoi.pipeline.models.detections import Detections
from aoi.pipeline.models.inputs import as_input, halve, pad_to
from aoi.pipeline.models.two_looks import score_of
from aoi.pipeline.models.two_looks.closeups import close_ups

_WORTH_A_LOOK = 0.06
_TURNS = [(swap, x, y) for swap in (False, True) for x in (1, -1) for y in (1, -1)]
_ZOOMS = [(1,) * 8, (0.9, 1.15, 1.15, 0.9, 1.15, 0.9, 0.9, 1.15)]  # of each round, by turn


class Runner:
    """With `views` above 1, the judge looks twice more, that many ways round, for the mean."""

    def __init__(self, graphs: Graphs, card: Card) -> None:
        self._find, self._judge = graphs["finder"], graphs["judge"]
        self._side, self._classes = card.grid.size, len(card.classes)
        self._views = card.settings["views"]

    def __call__(self, scan: np.ndarray, template: np.ndarray) -> Detections:
        halves = [halve(pad_to(pixels, self._side)) for pixels in (scan, template)]
        boxes, found = self._find(tile=as_input(halves))
        frame = np.tile(scan.shape[::-1], 2)
        boxes = np.clip(boxes, 0, frame)
        keep = (found > _WORTH_A_LOOK) & (geometry.areas(boxes) > 0)
        if not keep.any():
            return Detections.none(self._classes)
        pair = cv2.merge([scan, template])
        boxes, presence, fit, shares = self._look(pair, boxes[keep], _TURNS[0])
        for zooms in _ZOOMS if self._views > 1 else ():
            centres, sizes = geometry.centres(boxes), geometry.sizes(boxes)
            looks = [
                self._look(pair, np.clip(geometry.around(centres, sizes * zoom), 0, frame), turn)
                for turn, zoom in zip(_TURNS[: self._views], zooms)
            ]
            boxes, presence, fit, shares = (np.mean(each, axis=0) for each in zip(*looks))
        scores = score_of(found[keep], presence, fit)
        boxes = np.clip(boxes, 0, frame)
        real = geometry.areas(boxes) > 0
        return Detections(boxes[real], scores[real].astype(float), shares[real].astype(float))

    def _look(
        self, pair: np.ndarray, boxes: np.ndarray, turn: tuple[bool, int, int]
    ) -> list[np.ndarray]:
        swap, step_x, step_y = turn
        pixels, windows = close_ups(pair, boxes)
        pixels, extents = pixels[:, ::step_y, ::step_x], geometry.sizes(windows).astype(np.float32)
        if swap:
            pixels, extents = pixels.swapaxes(1, 2), extents[:, ::-1]
        edges, *rest = self._judge(
            close_ups=np.ascontiguousarray(pixels), extents=np.ascontiguousarray(extents)
        )
        corners = edges.reshape(-1, 2, 2)[..., :: -1 if swap else 1] * (step_x, step_y)
        return [np.sort(corners, 1).reshape(-1, 4) + np.tile(geometry.centres(windows), 2), *rest]

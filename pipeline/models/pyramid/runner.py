"""Runs the exported pyramid detector on a whole photo."""

from collections.abc import Iterator

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.card import Card, Graphs
from aoi.pipeline.models.detections import Detections, suppress
from aoi.pipeline.models.inputs import as_input, pad_to
from aoi.pipeline.models.pyramid.levels import LONGEST, level_for, levels_of
from aoi.pipeline.models.two_looks import score_of
from aoi.pipeline.models.two_looks.closeups import close_ups
from aoi.pipeline.scans.tiling import tile_grid

_WORTH_A_LOOK = 0.1
_BLANK = 24  # grey levels; a tile with less in it shows only the backdrop
_BATCH = 64


class Runner:
    def __init__(self, graphs: Graphs, card: Card) -> None:
        self._find, self._judge = graphs["finder"], graphs["judge"]
        self._grid, self._odds = card.grid, np.array(card.settings["class_odds"])

    def __call__(self, photo: np.ndarray) -> Detections:
        levels, frame = levels_of(pad_to(photo, 2)), np.tile(photo.shape[1::-1], 2)
        boxes, found = map(np.concatenate, zip(*self._candidates(levels)))
        boxes = np.clip(boxes, 0, frame)
        real = geometry.sizes(boxes).min(1) >= 2
        kept = np.flatnonzero(real)[suppress(boxes[real], found[real], 0.6)]
        if not len(kept):
            return Detections.none(len(self._odds))
        boxes, presence, fit, shares = self._look(levels, boxes[kept])
        boxes, scores = np.clip(boxes, 0, frame), score_of(found[kept], presence, fit)
        shares = shares * self._odds / (shares @ self._odds)[:, None]
        judged = Detections(boxes, scores.astype(float), shares).only(geometry.areas(boxes) > 0)
        # Parts do not lie on each other, so a box within a better one is a piece of that part.
        return judged.only(suppress(judged.boxes, judged.scores, 0.3, inside=0.8))

    def _candidates(self, levels: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        side, overlap = self._grid.size // 2, self._grid.overlap // 2
        yield np.empty((0, 4)), np.empty(0)
        for level, halved in enumerate(levels[1:]):  # the finder takes its level at half size
            planes = cv2.split(halved)
            for x, y, right, bottom in tile_grid(halved.shape[1::-1], side, overlap).tolist():
                if np.ptp(halved[y:bottom:3, x:right:3, 1]) < _BLANK:
                    continue
                tile = as_input([pad_to(plane[y:bottom, x:right], side) for plane in planes])
                boxes, found = self._find(tile=tile)
                belongs = geometry.sizes(boxes).max(1) > (0.4 * LONGEST if level else 0)
                kept = belongs & (found > _WORTH_A_LOOK)
                yield geometry.shifted(boxes[kept], 2 * x, 2 * y) * 2**level, found[kept]

    def _look(self, levels: list[np.ndarray], boxes: np.ndarray) -> list[np.ndarray]:
        own = np.minimum(level_for(geometry.sizes(boxes).max(1)), len(levels) - 1)
        order, answers = np.argsort(own, kind="stable"), []
        for level in np.unique(own).tolist():
            chosen = boxes[own == level] / 2**level
            for start in range(0, len(chosen), _BATCH):
                pixels, windows = close_ups(levels[level], chosen[start : start + _BATCH])
                windows = windows * 2**level
                edges, *rest = self._judge(
                    close_ups=pixels, extents=geometry.sizes(windows).astype(np.float32)
                )
                answers.append([edges + np.tile(geometry.centres(windows), 2), *rest])
        return [np.concatenate(column)[np.argsort(order)] for column in zip(*answers)]

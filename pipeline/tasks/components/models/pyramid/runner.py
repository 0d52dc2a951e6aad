"""Runs the exported pyramid detector on a whole photo."""

from collections.abc import Iterator

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.tile_grid import tile_grid
from aoi.pipeline.inference.detections import Detections, nms
from aoi.pipeline.inference.inputs import as_input, pad_to
from aoi.pipeline.inference.runner import Session, Sessions
from aoi.pipeline.inference.two_stage import detection_score, roi_crops
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.components.models.pyramid.levels import SHORTEST, level_for, levels_of
from aoi.pipeline.tiles.windows import Planes

# These four were set on the val photos of FICS-PCB.
_MIN_PROPOSAL_SCORE = 0.15
_PROPOSAL_NMS_IOU, _FINAL_NMS_IOU = 0.6, 0.3
_PIECE_OF_A_PART = 0.8  # share of a box that a better one covers
_BLANK = 24  # grey levels; a tile with less in it shows only the backdrop
_BATCH = 64
EXPERT = "expert"  # the name of its graph, which `quick` models and those of release 0.1 lack
# These were set by cross-validation over FICS-PCB's designs.
_UNCERTAIN_MARGIN = 0.25  # the expert runs if a score or a class probability is this near to 0.5
_MOST_ASKED, _PIXELS_PER_QUESTION = 130, 90_000  # in a photo; a very large one gets more
_EXPERT_WEIGHT = 0.6  # beside the first head


class PyramidRunner:
    """Proposes on every level, and refines each proposal on the level that it belongs to."""

    def __init__(self, sessions: Sessions, manifest: ModelManifest) -> None:
        self._proposal_net, self._roi_head = sessions["finder"], sessions["judge"]
        self._expert = sessions.get(EXPERT)
        self._grid, self._class_prior = manifest.grid, np.array(manifest.settings["class_odds"])

    def detect(self, planes: Planes) -> Detections:
        """The parts in a whole photo."""
        (photo,) = planes
        levels, frame = levels_of(pad_to(photo, 2)), np.tile(photo.shape[1::-1], 2)
        boxes, proposal = map(np.concatenate, zip(*self._proposals(levels)))
        boxes = np.clip(boxes, 0, frame)
        real = geometry.sizes(boxes).min(1) >= 2
        kept = np.flatnonzero(real)[nms(boxes[real], proposal[real], _PROPOSAL_NMS_IOU)]
        if not len(kept):
            return Detections.none(len(self._class_prior))
        boxes, proposal = boxes[kept], proposal[kept]
        answers = _refine(self._roi_head, levels, boxes)
        if self._expert is not None:
            most = max(_MOST_ASKED, photo[..., 0].size // _PIXELS_PER_QUESTION)
            asked = _most_uncertain(self._detections(answers, proposal, frame), most)
            if len(asked):
                for answer, other in zip(answers, _refine(self._expert, levels, boxes[asked])):
                    answer[asked] += _EXPERT_WEIGHT * (other - answer[asked])
        refined = self._detections(answers, proposal, frame)
        refined = refined.only(geometry.areas(refined.boxes) > 0)
        # Parts do not lie on each other, so a box within a better one is a piece of that part.
        return refined.without_overlaps(_FINAL_NMS_IOU, inside=_PIECE_OF_A_PART)

    def _proposals(self, levels: list[np.ndarray]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        side, overlap = self._grid.size // 2, self._grid.overlap // 2
        yield np.empty((0, 4)), np.empty(0)
        for level, halved in enumerate(levels[1:]):  # the proposal network works at half size
            planes = cv2.split(halved)
            for x, y, right, bottom in tile_grid(halved.shape[1::-1], side, overlap).tolist():
                if np.ptp(halved[y:bottom:3, x:right:3, 1]) < _BLANK:
                    continue
                tile = as_input([pad_to(plane[y:bottom, x:right], side) for plane in planes])
                boxes, proposal = self._proposal_net(tile=tile)
                belongs = geometry.sizes(boxes).max(1) > (SHORTEST if level else 0)
                kept = belongs & (proposal > _MIN_PROPOSAL_SCORE)
                yield geometry.shifted(boxes[kept], 2 * x, 2 * y) * 2**level, proposal[kept]

    def _detections(
        self, answers: list[np.ndarray], proposal: np.ndarray, frame: np.ndarray
    ) -> Detections:
        boxes, objectness, quality, class_probs = answers
        scores = detection_score(proposal, objectness, quality).astype(float)
        class_probs = class_probs * self._class_prior / (class_probs @ self._class_prior)[:, None]
        return Detections(np.clip(boxes, 0, frame), scores, class_probs)


def _refine(head: Session, levels: list[np.ndarray], boxes: np.ndarray) -> list[np.ndarray]:
    """An RoI head's box, objectness, box quality and class probabilities for each of `boxes`."""
    box_levels = np.minimum(level_for(geometry.sizes(boxes).max(1)), len(levels) - 1)
    order, answers = np.argsort(box_levels, kind="stable"), []
    for level in np.unique(box_levels).tolist():
        chosen = boxes[box_levels == level] / 2**level
        for start in range(0, len(chosen), _BATCH):
            pixels, windows = roi_crops(levels[level], chosen[start : start + _BATCH])
            windows = windows * 2**level
            extents = geometry.sizes(windows).astype(np.float32)
            edges, *rest = head(close_ups=pixels, extents=extents)
            answers.append([edges + np.tile(geometry.centres(windows), 2), *rest])
    return [np.concatenate(column)[np.argsort(order)] for column in zip(*answers)]


def _most_uncertain(found: Detections, count: int) -> np.ndarray:
    """The indices of up to `count` detections that may be no part, or one of another class."""
    of_class = np.where(found.scores > 0.5, found.class_probs.max(1) - 0.5, 1)
    margins = np.minimum(np.abs(found.scores - 0.5), of_class)
    ranked = np.argsort(margins, kind="stable")[:count]
    return ranked[margins[ranked] < _UNCERTAIN_MARGIN]

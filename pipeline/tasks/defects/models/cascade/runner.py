"""Runs the exported cascade on one tile."""

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.images.raster import halve
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.inputs import as_input, pad_to
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.inference.two_stage import detection_score, roi_crops
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.defects.pixels.colour_difference import in_grey
from aoi.pipeline.tiles.windows import Planes

_MIN_PROPOSAL_SCORE = 0.06  # set on DeepPCB's val split
# A box with a score in this range is rescored; set on DeepPCB's trainval list.
_UNCERTAIN = 0.15, 0.85
_LOCAL_SIDE, _MOST_SHIFT = 96, 8  # px: the window for local realignment, and the largest shift
_STEPS = np.arange(-_MOST_SHIFT, _MOST_SHIFT + 1)
# A penalty: each px of shift costs as much as 8 fully wrong pixels.
_SHIFT_COST = 8 * 255**2 * np.hypot(*np.meshgrid(_STEPS, _STEPS))
# The eight flips and turns of a square: whether x and y are swapped, and the step along each.
_SYMMETRIES = [(swap, x, y) for swap in (False, True) for x in (1, -1) for y in (1, -1)]
_ZOOMS = [(1,) * 8, (0.9, 1.15, 1.15, 0.9, 1.15, 0.9, 0.9, 1.15)]  # of each round, by symmetry


class CascadeRunner:
    """Runs the proposal network, then the RoI head. `views` > 1 adds test-time augmentation.

    A box with an uncertain score is scored again with the template realigned locally, and keeps the
    lower objectness: a board can be distorted more than registration corrects.
    """

    def __init__(self, sessions: Sessions, manifest: ModelManifest) -> None:
        self._proposal_net, self._roi_head = sessions["finder"], sessions["judge"]
        self._side, self._classes = manifest.grid.size, len(manifest.classes)
        self._views = manifest.settings["views"]

    def detect(self, planes: Planes) -> Detections:
        """The defects in a scan's tile, given with its template's."""
        planes = in_grey(planes)
        halves = [halve(pad_to(pixels, self._side)) for pixels in planes]
        boxes, proposal = self._proposal_net(tile=as_input(halves))
        frame = np.tile(planes[0].shape[::-1], 2)
        boxes = np.clip(boxes, 0, frame)
        keep = (proposal > _MIN_PROPOSAL_SCORE) & (geometry.areas(boxes) > 0)
        if not keep.any():
            return Detections.none(self._classes)
        pair = cv2.merge(planes)
        boxes, objectness, quality, class_probs = self._refine(pair, boxes[keep], _SYMMETRIES[0])
        for zooms in _ZOOMS if self._views > 1 else ():
            centres, sizes = geometry.centres(boxes), geometry.sizes(boxes)
            answers = [
                self._refine(pair, np.clip(geometry.around(centres, sizes * zoom), 0, frame), way)
                for way, zoom in zip(_SYMMETRIES[: self._views], zooms)
            ]
            boxes, objectness, quality, class_probs = (np.mean(a, axis=0) for a in zip(*answers))
        scores = detection_score(proposal[keep], objectness, quality)
        for index in np.flatnonzero((scores > _UNCERTAIN[0]) & (scores < _UNCERTAIN[1])):
            if again := _realigned(planes, boxes[index]):
                second = self._refine(*again, _SYMMETRIES[0])[1][0]
                objectness[index] = min(objectness[index], second)
        scores = detection_score(proposal[keep], objectness, quality)
        boxes = np.clip(boxes, 0, frame)
        found = Detections(boxes, scores.astype(float), class_probs.astype(float))
        return found.only(geometry.areas(found.boxes) > 0)

    def _refine(
        self, pair: np.ndarray, boxes: np.ndarray, symmetry: tuple[bool, int, int]
    ) -> list[np.ndarray]:
        """The RoI head's outputs on flipped crops, with the boxes flipped back into the tile."""
        swap, step_x, step_y = symmetry
        crops, windows = roi_crops(pair, boxes)
        crops, extents = crops[:, ::step_y, ::step_x], geometry.sizes(windows).astype(np.float32)
        if swap:
            crops, extents = crops.swapaxes(1, 2), extents[:, ::-1]
        edges, *rest = self._roi_head(
            close_ups=np.ascontiguousarray(crops), extents=np.ascontiguousarray(extents)
        )
        corners = edges.reshape(-1, 2, 2)[..., :: -1 if swap else 1] * (step_x, step_y)
        return [np.sort(corners, 1).reshape(-1, 4) + np.tile(geometry.centres(windows), 2), *rest]


def _realigned(planes: Planes, box: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """The pair around `box` with the template shifted to fit best, and the box in it, (1, 4).

    None if the template is in line already, or if the box is too large for such a window.
    """
    if geometry.sizes(box).max() > _LOCAL_SIDE:
        return None
    corner = geometry.centres(box).round() - _LOCAL_SIDE // 2
    centre = (corner + (_LOCAL_SIDE - 1) / 2).tolist()
    scan, template = (
        cv2.getRectSubPix(plane, (_LOCAL_SIDE + 2 * rim,) * 2, centre)
        for plane, rim in zip(planes, (0, _MOST_SHIFT))
    )
    x, y = cv2.minMaxLoc(cv2.matchTemplate(template, scan, cv2.TM_SQDIFF) + _SHIFT_COST)[2]
    if x == y == _MOST_SHIFT:
        return None
    pair = cv2.merge([scan, template[y : y + _LOCAL_SIDE, x : x + _LOCAL_SIDE]])
    return pair, np.clip(geometry.shifted(box, *-corner), 0, _LOCAL_SIDE)[None]

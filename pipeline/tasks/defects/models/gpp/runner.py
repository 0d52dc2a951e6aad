"""Runs an exported paper model on one tile."""

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.inputs import pad_to
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.defects.pixels.colour_difference import in_grey
from aoi.pipeline.tiles.windows import Planes

_MIN_SCORE = 0.02
_NMS_IOU = 0.2  # low, since defects seldom overlap


class GppRunner:
    """One pass of the network, then non-maximum suppression over all its scales."""

    def __init__(self, sessions: Sessions, manifest: ModelManifest) -> None:
        self._network, self._side = sessions["detector"], manifest.grid.size

    def detect(self, planes: Planes) -> Detections:
        """The defects in a scan's tile, given with its template's."""
        pair = pad_to(cv2.merge(in_grey(planes)), self._side)
        boxes, scores, class_probs = (out.astype(float) for out in self._network(pair=pair[None]))
        boxes = np.clip(boxes, 0, np.tile(planes[0].shape[1::-1], 2))
        found = Detections(boxes, scores, class_probs)
        found = found.only((scores > _MIN_SCORE) & (geometry.areas(boxes) > 0))
        return found.without_overlaps(_NMS_IOU)

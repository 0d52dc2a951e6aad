"""Finds the blobs of difference in one tile, and classifies them with the exported network."""

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.defects.pixels.colour_difference import blobs_of
from aoi.pipeline.tiles.windows import Planes

CROP_SIDE = 56  # px
# Set on simulated photos of HRIPCB's val design.
# A crop's margin in px is the first, plus the second x sqrt(the blob's longer side).
_CONTEXT_MARGIN, _CONTEXT_FACTOR = 6, 3.6
_HALF_SCORE_EVIDENCE = 30  # the evidence, area in px x (strength - 1), that halves a score
_MOST_BLOBS = 64  # classified in one tile; the verdict's own checks see all blobs
_SAME_DEFECT = 0.45  # IoU


def blob_crops(planes: Planes, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cut each of `boxes`, (n, 4), with its surroundings out of a photo and its template.

    Returns the crops, (n, CROP_SIDE, CROP_SIDE, 6), and the windows that they show, (n, 4).
    """
    sizes, centres = geometry.sizes(boxes), geometry.centres(boxes)
    context = _CONTEXT_MARGIN + _CONTEXT_FACTOR * np.sqrt(sizes.max(1, keepdims=True))
    extents = (sizes + 2 * context).round().astype(int)
    crops = np.empty((len(boxes), CROP_SIDE, CROP_SIDE, 6), np.uint8)
    for crop, extent, centre in zip(crops, extents.tolist(), (centres - 0.5).tolist()):
        parts = (cv2.getRectSubPix(plane, extent, centre) for plane in planes)
        crop[:] = np.dstack(
            [cv2.resize(part, crop.shape[:2], interpolation=cv2.INTER_AREA) for part in parts]
        )
    return crops, geometry.around(centres, extents)


class DifferenceRunner:
    """Scores a blob by P(any class) x e / (e + 30), with evidence e = area x (strength - 1).

    The score drops by up to a quarter if the blob's crop reaches beyond the tile.
    """

    def __init__(self, sessions: Sessions, manifest: ModelManifest) -> None:
        self._classifier, self._classes = sessions["classifier"], len(manifest.classes)
        self._margins = np.array(manifest.settings["box_margins"])

    def detect(self, planes: Planes) -> Detections:
        """The defects in a photo's tile, given with its template's. Both are BGR."""
        blobs = blobs_of(planes)
        if not len(blobs.areas):
            return Detections.none(self._classes)
        evidence = blobs.areas * (blobs.strengths - 1)
        chosen = np.argsort(-evidence, kind="stable")[:_MOST_BLOBS]
        boxes, evidence = blobs.boxes[chosen], evidence[chosen]
        crops, windows = blob_crops(planes, boxes)
        (probs,) = self._classifier(crops=crops, extents=geometry.sizes(windows).astype(np.float32))
        class_probs = probs[:, :-1].astype(float) + 1e-9
        tile = np.array([0, 0, *planes[0].shape[1::-1]])
        # Of two tiles that show one defect, the one with more context wins, and so gives the class.
        shown = geometry.areas(geometry.intersection(windows, tile)) / geometry.areas(windows)
        scores = class_probs.sum(1) * evidence / (evidence + _HALF_SCORE_EVIDENCE) * (3 + shown) / 4
        margins = self._margins[class_probs.argmax(1), None]
        found = Detections(
            geometry.intersection(geometry.grown(boxes, margins), tile),
            scores,
            class_probs / class_probs.sum(1, keepdims=True),
        )
        return found.without_overlaps(_SAME_DEFECT)

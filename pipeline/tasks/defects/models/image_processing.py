"""The baseline that needs no training: difference, morphology, and rules on what blobs touch."""

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.kinds import classes_by_kind, learnt_classes
from aoi.pipeline.tasks.defects.params import DefectParams
from aoi.pipeline.tiles.windows import Planes
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext

# The defect's kind: by whether copper was lost, then by whether the blob touches 0, 1 or more
# separate regions of substrate (if lost) or of copper (if gained).
_RULES = {True: ("pin-hole", "mousebite", "open"), False: ("copper", "spur", "short")}
# Allows for etching and misalignment.
_TOLERANCE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
_JOIN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
_HALF_SCORE_AREA = 12  # square px, at which a blob scores 0.5


def train(context: TrainingContext[DefectParams]) -> TrainedModel:
    """Estimate whether copper is bright, and the labels' margin around a defect. No weights."""
    from aoi.pipeline.tasks.defects.synthesis.conventions import learn_conventions

    classes = classes_by_kind(context.params.annotate)
    seen = learn_conventions(context.real_samples, context.store, classes)
    told = context.params.synthesize.copper
    bright = seen.bright_copper if told == "auto" else told == "bright"
    return TrainedModel(
        {"bright_copper": bool(bright), "box_margin": seen.margin, "classes": classes}
    )


class BlobClassifier:
    """Finds blobs of difference, and classifies each by the copper that it touches."""

    def __init__(self, sessions: Sessions, manifest: ModelManifest) -> None:
        self._bright_copper = manifest.settings["bright_copper"]
        self._margin = manifest.settings["box_margin"]
        self._classes = len(manifest.classes)
        named = learnt_classes(manifest)
        self._numbers = {kind: manifest.classes.index(name) for kind, name in named.items()}
        kinds = [kind for names in _RULES.values() for kind in names]
        if not manifest.tile.bilevel or any(kind not in self._numbers for kind in kinds):
            raise InputError(
                f"image-processing needs tile.binarise and the classes {', '.join(kinds)}"
            )

    def detect(self, planes: Planes) -> Detections:
        """The defects in a scan's tile, given with its template's. Larger ones score higher."""
        scan, template = (image if self._bright_copper else ~image for image in planes)
        found = [blob for lost in (True, False) for blob in self._blobs(scan, template, lost)]
        if not found:
            return Detections.none(self._classes)
        boxes, areas, kinds = (np.array(column) for column in zip(*found))
        boxes = geometry.grown(boxes, self._margin)
        boxes = np.clip(boxes, 0, np.tile(scan.shape[::-1], 2))
        return Detections(boxes, areas / (areas + _HALF_SCORE_AREA), np.eye(self._classes)[kinds])

    def _blobs(
        self, scan: np.ndarray, template: np.ndarray, lost: bool
    ) -> list[tuple[tuple[int, int, int, int], int, int]]:
        """The box, area and class number of each blob of copper that was `lost`, or gained."""
        intruder, rightful = (~scan, ~template) if lost else (scan, template)
        core = intruder & ~cv2.dilate(rightful, _TOLERANCE)
        # Dilate the core within the difference, to regain the rim that the tolerance removed.
        grown = cv2.dilate(core, _JOIN) & intruder & ~rightful
        joined = cv2.morphologyEx(grown, cv2.MORPH_CLOSE, _JOIN)
        count, numbers, stats, _ = cv2.connectedComponentsWithStats(joined)
        blobs = []
        for number in range(1, count):
            x, y, width, height, _ = stats[number].tolist()
            near = np.s_[max(y - 4, 0) : y + height + 4, max(x - 4, 0) : x + width + 4]
            blob = (numbers[near] == number).astype(np.uint8)
            met = cv2.dilate(blob, _TOLERANCE) & intruder[near] & ~grown[near]
            stretches = cv2.connectedComponents(cv2.dilate(met, np.ones((2, 2), np.uint8)))[0] - 1
            kind = self._numbers[_RULES[lost][min(stretches, 2)]]
            blobs.append(((x, y, x + width, y + height), cv2.countNonZero(blob & core[near]), kind))
        return blobs


MODEL = ModelCode(train, BlobClassifier)

"""The baseline that needs no training: difference, morphology, and rules on what blobs touch."""

import cv2
import numpy as np

from aoi.pipeline.card import Card, Graphs
from aoi.pipeline.classes import class_key
from aoi.pipeline.errors import InputError
from aoi.pipeline.models.detections import Detections
from aoi.pipeline.models.job import Job, Trained

# By whether copper was lost, and by how many separate stretches of the other tone the blob meets.
_RULES = {True: ("pin-hole", "mousebite", "open"), False: ("copper", "spur", "short")}
_TOLERANCE = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))  # of etching and alignment
_JOIN = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
_HALF_SURE_AREA = 12  # px


def train(job: Job) -> Trained:
    """It learns only how the labelled data looks."""
    from aoi.pipeline.synthesis.conventions import learn_conventions

    seen, told = learn_conventions(job.real_rows, job.store), job.params.synthesize.copper
    bright = seen.bright_copper if told == "auto" else told == "bright"
    return Trained({"bright_copper": bool(bright), "box_margin": seen.margin})


class Runner:
    def __init__(self, graphs: Graphs, card: Card) -> None:
        self._bright_copper = card.settings["bright_copper"]
        self._margin = card.settings["box_margin"]
        self._numbers = {class_key(name): number for number, name in enumerate(card.classes)}
        kinds = [kind for names in _RULES.values() for kind in names]
        if not card.tile.bilevel or any(class_key(kind) not in self._numbers for kind in kinds):
            raise InputError(
                f"image-processing needs tile.binarise and the classes {', '.join(kinds)}"
            )

    def __call__(self, scan: np.ndarray, template: np.ndarray) -> Detections:
        ours, theirs = [image if self._bright_copper else ~image for image in (scan, template)]
        found = [blob for lost in (True, False) for blob in self._blobs(ours, theirs, lost)]
        if not found:
            return Detections.none(len(self._numbers))
        boxes, areas, kinds = (np.array(column) for column in zip(*found))
        boxes = boxes + np.array([-1, -1, 1, 1]) * self._margin
        boxes = np.clip(boxes, 0, np.tile(scan.shape[::-1], 2))
        return Detections(
            boxes, areas / (areas + _HALF_SURE_AREA), np.eye(len(self._numbers))[kinds]
        )

    def _blobs(self, scan: np.ndarray, template: np.ndarray, lost: bool) -> list[tuple]:
        intruder, rightful = (~scan, ~template) if lost else (scan, template)
        core = intruder & ~cv2.dilate(rightful, _TOLERANCE)
        # Grown back within the difference, to the edges that the tolerance kept it from.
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
            kind = self._numbers[class_key(_RULES[lost][min(stretches, 2)])]
            blobs.append(((x, y, x + width, y + height), cv2.countNonZero(blob & core[near]), kind))
        return blobs

"""Runs the paper's pipeline on a photo. Its classifiers are ONNX graphs, like any other model's."""

import numpy as np

from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.components.models.classical import words
from aoi.pipeline.tasks.components.models.classical.candidates import propose
from aoi.pipeline.tasks.components.models.classical.preparation import prepare
from aoi.pipeline.tasks.components.models.classical.substrate import describe_regions
from aoi.pipeline.tasks.components.params import PartTraining
from aoi.pipeline.tiles.windows import Planes

# Set on the train and val photos of FICS-PCB.
_NMS_IOU, _PIECE_OF_A_PART = 0.2, 0.7
_SURELY_SUBSTRATE = 0.9  # dropping a part costs more than keeping some background


class ClassicalRunner:
    """Segments, removes the substrate, and validates each candidate by its visual words."""

    def __init__(self, sessions: Sessions, manifest: ModelManifest) -> None:
        self._sessions, self._classes = sessions, len(manifest.classes)
        self.params = PartTraining(**manifest.settings["switches"])
        self._named = manifest.settings["named"]

    def substrate(self, image: np.ndarray) -> np.ndarray | None:
        """A mask of the bare board in a prepared photo; None if that step is switched off."""
        if "substrate" not in self._sessions:
            return None
        regions, features = describe_regions(image)
        return (self._sessions["substrate"](X=features)[1][:, 1] > _SURELY_SUBSTRATE)[regions]

    def candidates(self, photo: np.ndarray) -> np.ndarray:
        """Boxes that may be parts, (n, 4), before validation."""
        image = prepare(photo, self.params.denoise, self.params.normalise_colour)
        return propose(image, self.substrate(image), self.params)

    def detect(self, planes: Planes) -> Detections:
        """The middle and large parts in a whole photo."""
        return self.suppress(self.validate(planes[0]))

    def suppress(self, found: Detections) -> Detections:
        """Non-maximum suppression, so that each part counts once. Skipped with no validator."""
        if "validator" not in self._sessions:
            return found
        return found.without_overlaps(_NMS_IOU, inside=_PIECE_OF_A_PART)

    def validate(self, photo: np.ndarray) -> Detections:
        """Every candidate with the validator's score. The paper ends here, with no suppression."""
        boxes = self.candidates(photo)
        if not len(boxes):
            return Detections.none(self._classes)
        crops, vocabulary = words.crops_of(photo, boxes), self._sessions["vocabulary"]
        bags = words.bags_of(crops, self.params.descriptor, lambda rows: vocabulary(X=rows)[1])
        # The paper predicts no class. The tables need one, so a forest guesses it from the same
        # bags.
        class_probs = np.zeros((len(boxes), self._classes))
        class_probs[:, self._named] = (
            self._sessions["namer"](X=bags)[1] if "namer" in self._sessions else 1
        )
        class_probs = np.eye(self._classes)[class_probs.argmax(1)]
        if "validator" not in self._sessions:
            return Detections(boxes, np.full(len(boxes), 0.5), class_probs)
        scores = self._sessions["validator"](X=bags)[1][:, 1].clip(0, 1).astype(float)
        return Detections(boxes, scores, class_probs)

"""Runs the paper's pipeline on a photo. Its classifiers are ONNX graphs, like any other model's."""

import numpy as np

from aoi.pipeline.card import Card, Graphs
from aoi.pipeline.models.classical import words
from aoi.pipeline.models.classical.candidates import propose
from aoi.pipeline.models.classical.preparation import prepare
from aoi.pipeline.models.classical.substrate import describe_regions
from aoi.pipeline.models.detections import Detections, suppress
from aoi.pipeline.params import PartTraining

_SURELY_SUBSTRATE = 0.9  # dropping a part costs more than keeping some background


class Runner:
    def __init__(self, graphs: Graphs, card: Card) -> None:
        self._graphs, self._classes = graphs, len(card.classes)
        self.params, self._named = PartTraining(**card.settings["switches"]), card.settings["named"]

    def substrate(self, image: np.ndarray) -> np.ndarray | None:
        if "substrate" not in self._graphs:
            return None
        regions, features = describe_regions(image)
        return (self._graphs["substrate"](X=features)[1][:, 1] > _SURELY_SUBSTRATE)[regions]

    def candidates(self, photo: np.ndarray) -> np.ndarray:
        image = prepare(photo, self.params.denoise, self.params.normalise_colour)
        return propose(image, self.substrate(image), self.params)

    def __call__(self, photo: np.ndarray) -> Detections:
        boxes = self.candidates(photo)
        if not len(boxes):
            return Detections.none(self._classes)
        pictures, vocabulary = words.pictures_of(photo, boxes), self._graphs["vocabulary"]
        bags = words.bags_of(pictures, self.params.descriptor, lambda rows: vocabulary(X=rows)[1])
        # The paper names no class. The tables need one, and the same words give a fair guess.
        shares = np.zeros((len(boxes), self._classes))
        shares[:, self._named] = self._graphs["namer"](X=bags)[1] if "namer" in self._graphs else 1
        shares = np.eye(self._classes)[shares.argmax(1)]
        if "validator" not in self._graphs:
            return Detections(boxes, np.full(len(boxes), 0.5), shares)
        scores = self._graphs["validator"](X=bags)[1][:, 1].clip(0, 1).astype(float)
        return Detections(boxes, scores, shares).only(suppress(boxes, scores, 0.2, inside=0.7))

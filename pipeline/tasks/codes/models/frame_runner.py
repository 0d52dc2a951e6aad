"""Runs an exported network for codes on a frame's region of interest."""

from abc import ABC, abstractmethod

import numpy as np

from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.inputs import as_input
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tiles.windows import Planes


class FrameRunner(ABC):
    """A subclass says which part of the region its network sees."""

    def __init__(self, sessions: Sessions, manifest: ModelManifest) -> None:
        self._classifier, self._feature_maps = sessions["judge"], sessions["maps"]

    @abstractmethod
    def crop(self, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The network's input in bytes, (height, width), and the box of `region` that it shows."""

    def detect(self, planes: Planes) -> Detections:
        """One box, whose score is the probability that the frame is defective."""
        crop, box = self.crop(planes[0])
        return Detections.single(box, self.score(crop))

    def score(self, crop: np.ndarray) -> float:
        """The probability that the print in the network's input is defective."""
        return self._classifier(window=as_input([crop]))[0].item()

    def judged_window(self, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The input that gives a frame its score, and the (2, 3) map from it to `region`."""
        crop, (x1, y1, x2, y2) = self.crop(region)
        scale = np.divide((x2 - x1, y2 - y1), crop.shape[::-1])
        return crop, np.column_stack([np.diag(scale), (x1, y1) + (scale - 1) / 2])

    def explain(self, crop: np.ndarray) -> tuple[list[np.ndarray], np.ndarray]:
        """Some feature maps of each stage, and the logit of a fault at each cell of an input."""
        *stages, heat = self._feature_maps(window=as_input([crop]))
        return stages, heat[0]

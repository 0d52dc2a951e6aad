"""Runs an exported network for codes on a frame's region of interest."""

from abc import ABC, abstractmethod

import numpy as np

from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.inputs import as_input
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.model_manifest import ModelManifest
from aoi.pipeline.scans.windows import Planes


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

    def explain(self, region: np.ndarray) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """The input, some feature maps of each stage, and the logit of a fault at each cell."""
        crop, _ = self.crop(region)
        *stages, heat = self._feature_maps(window=as_input([crop]))
        return crop, stages, heat[0]

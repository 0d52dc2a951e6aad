"""Runs an exported network for codes on a frame's region of interest."""

import numpy as np

from aoi.pipeline.card import Card, Graphs
from aoi.pipeline.models.detections import Detections
from aoi.pipeline.models.inputs import as_input


class FrameRunner:
    def __init__(self, graphs: Graphs, card: Card) -> None:
        self._graphs = graphs

    def view(self, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The network's input, and the box of `region` that it shows."""
        raise NotImplementedError

    def __call__(self, region: np.ndarray) -> Detections:
        view, box = self.view(region)
        return Detections.verdict(box, self._graphs["judge"](window=as_input([view]))[0].item())

    def explain(self, region: np.ndarray) -> tuple[np.ndarray, list[np.ndarray], np.ndarray]:
        """The input, some feature maps of each stage, and the logit of a fault at each cell."""
        view, _ = self.view(region)
        *stages, heat = self._graphs["maps"](window=as_input([view]))
        return view, stages, heat[0]

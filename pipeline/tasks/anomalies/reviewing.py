"""The review shows a photo, its heat map and the golden picture. Boxes mark its faults."""

from pathlib import Path

import numpy as np

from aoi.pipeline.inference.detector import Detector
from aoi.pipeline.inference.heat_maps import MapsHeat, side_by_side
from aoi.pipeline.review.panels import GAP
from aoi.pipeline.review.reviewing import Reviewing
from aoi.pipeline.scans.windows import Planes


class HeatReviewing(Reviewing):
    """A photo with a box is defective, and one whose given boxes are all deleted is good."""

    panels, box_is_verdict = 3, True

    def __init__(self, detector: Detector | None = None) -> None:
        self._detector = detector
        self.drawn_by = detector.manifest.behaviour if detector else ""

    def with_model(self, folder: Path) -> Reviewing:
        return HeatReviewing(Detector.load(folder))

    def picture(self, planes: Planes) -> bytes:
        photo, detector = planes[0], self._detector
        beside = [np.zeros_like(photo)] * 2  # until there is a model
        if detector and isinstance(detector.runner, MapsHeat):
            beside = detector.runner.heat_map(planes).on_photo(photo, detector.manifest.threshold)
        return super().picture([side_by_side([photo, *beside], GAP)])


PLUGIN = HeatReviewing()

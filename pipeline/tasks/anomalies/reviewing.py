"""The review shows a photo, its heat map and the golden picture. Boxes mark its faults."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.inference.heat_maps import MapsHeat, side_by_side
from aoi.pipeline.inference.inspector import Inspector, load_inspector
from aoi.pipeline.review.panels import GAP
from aoi.pipeline.review.reviewing import Reviewing
from aoi.pipeline.review.verdict_reviewing import VerdictReviewing
from aoi.pipeline.tiles.windows import Planes


class HeatReviewing(VerdictReviewing):
    """A photo with a box is defective, and one whose given boxes are all deleted is good."""

    panels = 3

    def __init__(self, inspector: Inspector | None = None) -> None:
        self._inspector = inspector
        self.drawn_by = inspector.manifest.behaviour if inspector else ""

    def with_model(self, folder: Path) -> Reviewing:
        return HeatReviewing(load_inspector(folder))

    def merged_boxes(self, boxes: Mapping[str, Box]) -> Mapping[str, Box]:
        return boxes

    def picture(self, planes: Planes) -> bytes:
        photo, inspector = planes[0], self._inspector
        beside = [np.zeros_like(photo)] * 2  # until there is a model
        if inspector and isinstance(inspector.runner, MapsHeat):
            beside = inspector.runner.heat_map(planes).on_photo(photo, inspector.manifest.threshold)
        return super().picture([side_by_side([photo, *beside], GAP)])

"""Boxes mark parts and not faults, so a photo has no verdict."""

from dataclasses import replace

from aoi.pipeline.annotations.labelling import ImageLabels, Labelling
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.schema.rows import ImageRow


class PartLabelling(Labelling):
    """A manifest's verdict is passed over: a board that passed its test still has parts."""

    def settle(
        self, image: ImageRow, boxes: dict[str, Box] | None, verdict: str | None
    ) -> ImageLabels:
        corrected = None if verdict == image["given_verdict"] else verdict
        return replace(super().settle(image, boxes, corrected), verdict=None)

"""How an image is shown in the review, and what an edit there means."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2

from aoi.pipeline.schema.rows import TileRow
from aoi.pipeline.tiles.windows import Planes, Window


@dataclass(frozen=True)
class SampleArea:
    """The part of an image that one sample shows, with how it fits its template if it has one."""

    window: Window
    quality: float | None = None
    differing: int = 0  # pixels


class Reviewing:
    """The default: an image is one sample with one picture, so that no large object is cut."""

    panels = 1  # pictures of the same place, side by side; a box may be drawn on any
    picture_suffix = ".jpg"
    box_is_verdict = False  # whether a defective image always shows a box, if need be all around it
    keeps_boxes = True  # whether a box is saved; if not, it only sets the verdict
    has_text = False  # whether a sample shows what is printed in it, for the annotator to correct
    drawn_by = ""  # a hash of the model, if the pictures show its work

    def with_model(self, folder: Path) -> "Reviewing":
        """The review of a dataset that has this model folder."""
        return self

    def places(self, tiles: Sequence[TileRow]) -> list[SampleArea]:
        """The samples of the image that has these tiles."""
        return [SampleArea(Window.whole([Window.of_tile(tile) for tile in tiles]))]

    def suffix_for(self, planes: Planes) -> str:
        """The ending of the picture files of a dataset that has tiles like these."""
        return self.picture_suffix

    def picture(self, planes: Planes) -> bytes:
        """The content of a sample's picture file."""
        return cv2.imencode(self.picture_suffix, planes[0])[1].tobytes()

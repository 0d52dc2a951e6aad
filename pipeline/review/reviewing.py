"""How an image is shown in the review, and what an edit there means."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from aoi.pipeline.geometry.boxes import VERDICT_BOX, Box
from aoi.pipeline.schema.rows import TileRow
from aoi.pipeline.tiles.windows import Planes, Window

if TYPE_CHECKING:
    from aoi.pipeline.review.image_record import ImageRecord, ShownTile

CYAN, RED = "#00b4e6", "#f5222d"


@dataclass(frozen=True)
class SampleArea:
    """The window of an image that one sample shows, and how well it matches its template."""

    window: Window
    quality: float | None = None
    differing: int = 0  # the number of pixels that differ from the template


class Reviewing:
    """A task's hooks for the review. By default an image is one sample, so no object is cut."""

    panels = 1  # pictures of the same place, side by side; a box may be drawn on any
    picture_suffix = ".jpg"
    label_colour = CYAN
    has_text = False  # whether a sample shows what is printed in it, for the annotator to correct
    drawn_by = ""  # a hash of the model, if the pictures show its output, such as a heat map

    def with_model(self, folder: Path) -> "Reviewing":
        """A `Reviewing` whose pictures may use the model in `folder`. By default this one."""
        return self

    def places(self, tiles: Sequence[TileRow]) -> list[SampleArea]:
        """The area of each sample of an image with these tiles. By default, the whole image."""
        return [SampleArea(Window.whole([Window.of_tile(tile) for tile in tiles]))]

    def suffix_for(self, planes: Planes) -> str:
        """The file extension for the dataset's pictures, given the pixels of one of its tiles."""
        return self.picture_suffix

    def picture(self, planes: Planes) -> bytes:
        """The encoded image file that a sample with these pixels shows."""
        return cv2.imencode(self.picture_suffix, planes[0])[1].tobytes()

    def merged_boxes(self, boxes: Mapping[str, Box]) -> Mapping[str, Box]:
        """The boxes, by id, that the task merges into one row of `boxes`. By default none.

        The review shows them in place of the merged box.
        """
        return {}

    def is_saved(self, subject: str) -> bool:
        """Whether an edit of the box with this id becomes a correction of that box."""
        return subject != VERDICT_BOX

    def as_label(self, record: "ImageRecord", box: Box) -> Box:
        """The label that a drawn or accepted box becomes."""
        return box

    def redrawn_attributes(self) -> dict[str, str]:
        """The attributes to set on a box when the review changes its class or place."""
        return {}

    def on_last_box_deleted(
        self, record: "ImageRecord", tile: "ShownTile", deleted: Collection[str]
    ) -> None:
        """Revise the verdict after the image's last boxes, with the ids `deleted`, have gone."""

    def show_verdict(self, record: "ImageRecord") -> None:
        """Make the image's boxes agree with its verdict, after each edit."""

    def locates_defect(self, record: "ImageRecord", box: Box) -> bool:
        """Whether to keep a box from an annotation tool: false if it only stands for a verdict."""
        return True

    def set_imported_verdict(self, record: "ImageRecord", has_boxes: bool) -> None:
        """Set the verdict of an image that came back from an annotation tool."""
        verdict = record.marked or record.given_verdict
        if has_boxes and record.marked == "good":
            record.set_verdict(None)
        elif not has_boxes and (verdict == "defective" or (verdict is None and record.unlabelled)):
            record.set_verdict("good")

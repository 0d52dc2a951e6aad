"""The review of tasks whose label is a verdict on the whole image."""

from collections.abc import Collection

from aoi.pipeline.annotations.corrections import Verdict
from aoi.pipeline.geometry.boxes import VERDICT_BOX, Box
from aoi.pipeline.review.documents import DEFECTIVE, LABEL
from aoi.pipeline.review.image_record import ImageRecord, ShownTile
from aoi.pipeline.review.reviewing import RED, Reviewing
from aoi.pipeline.review.tags import mark_clean


class VerdictReviewing(Reviewing):
    """An image has a box exactly when it is defective, so editing boxes changes the verdict."""

    label_colour = RED

    def as_label(self, record: ImageRecord, box: Box) -> Box:
        return box._replace(label=DEFECTIVE)

    def redrawn_attributes(self) -> dict[str, str]:
        return {"outcome": LABEL}  # a box that was just drawn has no colour yet

    def on_last_box_deleted(
        self, record: ImageRecord, tile: ShownTile, deleted: Collection[str]
    ) -> None:
        """The image becomes good, unless the annotator only took back a box that they drew."""
        if VERDICT_BOX in deleted or record.raw:
            mark_clean(record, tile)

    def show_verdict(self, record: ImageRecord) -> None:
        """Put a box around a defective image that has no other, and take it off any other image."""
        if record.saved_boxes or record.verdict != "defective":
            record.boxes = record.saved_boxes
        else:
            record.boxes = {next(iter(record.boxes), VERDICT_BOX): record.frame}

    def locates_defect(self, record: ImageRecord, box: Box) -> bool:
        return box != record.frame

    def set_imported_verdict(self, record: ImageRecord, has_boxes: bool) -> None:
        verdict: Verdict = "defective" if has_boxes else "good"
        if verdict != (record.marked or record.given_verdict):
            record.set_verdict(verdict)

"""In the review, a box on a frame means that the frame is defective."""

from collections.abc import Collection

from aoi.pipeline.geometry.boxes import VERDICT_BOX, Box
from aoi.pipeline.review.image_record import ImageRecord, ShownTile
from aoi.pipeline.review.verdict_reviewing import VerdictReviewing


class FrameReviewing(VerdictReviewing):
    """Only the verdict and the text are saved. Any box that is drawn grows to the whole frame."""

    has_text = True

    def is_saved(self, subject: str) -> bool:
        return False

    def as_label(self, record: ImageRecord, box: Box) -> Box:
        return record.frame

    def on_last_box_deleted(
        self, record: ImageRecord, tile: ShownTile, deleted: Collection[str]
    ) -> None:
        if VERDICT_BOX in deleted or record.raw:
            super().on_last_box_deleted(record, tile, deleted)
        else:  # taking back one's own box withdraws `defective`, and does not say `good`
            record.set_verdict(None)

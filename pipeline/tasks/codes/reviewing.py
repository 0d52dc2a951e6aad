"""In the review, a box on a frame means that the frame is defective."""

from aoi.pipeline.review.reviewing import Reviewing


class FrameReviewing(Reviewing):
    """Drawing a box, or deleting the last one, changes the verdict."""

    box_is_verdict = True
    keeps_boxes = False
    has_text = True

"""What the sample tags `clean`, `defective`, `exclude` and `settled` do to an image's record."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

from aoi.pipeline.geometry.boxes import VERDICT_BOX
from aoi.pipeline.review.documents import (
    CLEAN,
    DEFECTIVE,
    EXCLUDE,
    SAMPLE_TAGS,
    SETTLED,
    SampleDocument,
    meaning,
    meanings,
)
from aoi.pipeline.review.image_record import ImageRecord, ShownTile


@dataclass(frozen=True)
class TagChanges:
    """The tags that a sample has lost since it was last read, and those it has gained, in order."""

    removed: list[str]
    added: list[str]

    @classmethod
    def of(cls, tile: ShownTile, sample: SampleDocument) -> Self:
        """Compare a sample with its record. A changed `verdict` field counts as a new tag."""
        was, now = meanings(tile.tags), meanings(sample.get("tags"))
        added = [tag for tag in now if tag in SAMPLE_TAGS and tag not in was]
        verdict = sample.get("verdict")
        if verdict and verdict != tile.verdict and meaning(verdict) in (CLEAN, DEFECTIVE):
            added.append(meaning(verdict))
        return cls([tag for tag in was if tag not in now], added)


def apply_tags(base: ImageRecord, tile: ShownTile, changes: TagChanges) -> None:
    """Carry out one tile's changes. `clean` speaks for that tile, the others for the image."""
    if CLEAN in changes.removed:
        _withdraw_clean(base, tile)
    if DEFECTIVE in changes.removed and base.marked == "defective":
        base.set_verdict(None)
    if EXCLUDE in changes.removed:
        base.set_excluded(False)
    for tag in changes.added:
        if tag == CLEAN:
            _mark_clean(base, tile)
        elif tag == DEFECTIVE:
            for each in base.tiles.values():
                _withdraw_clean(base, each)
            base.set_verdict("defective")
        elif tag == EXCLUDE:
            base.set_excluded(True)
        elif tag == SETTLED:
            for subject in tile.disputes:
                base.touch(subject)
    if base.box_is_verdict:
        _show_verdict_as_box(base)


def keep_verdict_and_boxes_in_step(
    base: ImageRecord, tile: ShownTile, had: Collection[str]
) -> None:
    """Revise the verdict after an edit of the boxes, whose ids were `had` until then."""
    if bool(base.boxes) == bool(had):
        return
    if base.boxes:
        was_clean = base.marked == "good"
        if not base.saved_boxes and (base.given_verdict or base.tagged) != "defective":
            base.set_verdict("defective")
        elif was_clean:
            base.set_verdict(None)
        base.was_clean = was_clean
    elif base.was_clean:
        for each in base.tiles.values():
            _mark_clean(base, each)
        base.set_verdict("good")
    elif base.box_is_verdict:
        if VERDICT_BOX in had or base.raw:
            _mark_clean(base, tile)
        elif not base.reviewing.keeps_boxes:
            base.set_verdict(None)  # taking back one's own box does not say that the image is good


def _mark_clean(base: ImageRecord, tile: ShownTile) -> None:
    """Delete the boxes that the tile shows. The image is clean if all of it has been looked at."""
    subjects = {shown.subject for shown in tile.boxes.values()} & base.boxes.keys()
    for subject in sorted(subjects):
        tile.cleared[subject] = base.boxes[subject]
        base.set_box(subject, None)
    tile.tags = sorted({*tile.tags, CLEAN})
    every_tile = not base.hidden_tiles and all(CLEAN in each.tags for each in base.tiles.values())
    # Whoever wrote the label file looked at the other tiles.
    last_labels_deleted = bool(subjects and base.raw)
    if not base.boxes and (every_tile or last_labels_deleted):
        base.set_verdict("good")


def _withdraw_clean(base: ImageRecord, tile: ShownTile) -> None:
    for subject, box in tile.cleared.items():
        base.set_box(subject, box)
    tile.tags, tile.cleared = [tag for tag in tile.tags if meaning(tag) != CLEAN], {}
    if base.marked == "good":
        base.set_verdict(None)


def _show_verdict_as_box(base: ImageRecord) -> None:
    """A defective image that has no box of its own gets one all around it."""
    if base.saved_boxes or base.verdict != "defective":
        base.boxes = base.saved_boxes
    else:
        base.boxes = {next(iter(base.boxes), VERDICT_BOX): base.frame}

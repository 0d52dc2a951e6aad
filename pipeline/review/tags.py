"""What the sample tags `clean`, `defective`, `exclude` and `settled` do to an image's record."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Self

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


def apply_tags(record: ImageRecord, tile: ShownTile, changes: TagChanges) -> None:
    """Apply one tile's tag changes. `clean` concerns that tile, and the others the whole image."""
    if CLEAN in changes.removed:
        _withdraw_clean(record, tile)
    if DEFECTIVE in changes.removed and record.marked == "defective":
        record.set_verdict(None)
    if EXCLUDE in changes.removed:
        record.set_excluded(False)
    for tag in changes.added:
        if tag == CLEAN:
            mark_clean(record, tile)
        elif tag == DEFECTIVE:
            for each in record.tiles.values():
                _withdraw_clean(record, each)
            record.set_verdict("defective")
        elif tag == EXCLUDE:
            record.set_excluded(True)
        elif tag == SETTLED:
            for subject in tile.disputes:
                record.touch(subject)
    record.reviewing.show_verdict(record)


def keep_verdict_and_boxes_in_step(
    record: ImageRecord, tile: ShownTile, had: Collection[str]
) -> None:
    """Revise the verdict if the image gained its first box or lost its last. `had`: the old ids."""
    if bool(record.boxes) == bool(had):
        return
    if record.boxes:
        was_clean = record.marked == "good"
        if not record.saved_boxes and (record.given_verdict or record.tagged) != "defective":
            record.set_verdict("defective")
        elif was_clean:
            record.set_verdict(None)
        record.was_clean = was_clean
    elif record.was_clean:
        for each in record.tiles.values():
            mark_clean(record, each)
        record.set_verdict("good")
    else:
        record.reviewing.on_last_box_deleted(record, tile, had)


def mark_clean(record: ImageRecord, tile: ShownTile) -> None:
    """Tag the tile clean and delete its boxes.

    An image left with no box becomes good if all tiles are clean, or if this deleted the last boxes
    of an image whose label file has boxes.
    """
    subjects = {shown.subject for shown in tile.boxes.values()} & record.boxes.keys()
    for subject in sorted(subjects):
        tile.cleared[subject] = record.boxes[subject]
        record.set_box(subject, None)
    tile.tags = sorted({*tile.tags, CLEAN})
    every_tile = not record.hidden_tiles and all(
        CLEAN in each.tags for each in record.tiles.values()
    )
    # Whoever wrote the label file looked at the other tiles.
    last_labels_deleted = bool(subjects and record.raw)
    if not record.boxes and (every_tile or last_labels_deleted):
        record.set_verdict("good")


def _withdraw_clean(record: ImageRecord, tile: ShownTile) -> None:
    for subject, box in tile.cleared.items():
        record.set_box(subject, box)
    tile.tags, tile.cleared = [tag for tag in tile.tags if meaning(tag) != CLEAN], {}
    if record.marked == "good":
        record.set_verdict(None)

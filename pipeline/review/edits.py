"""Reads what an annotator did to one image's tiles into its record, in raw-image pixels.

Tiles are read in the order in which they were last changed, so the later of two edits holds.
"""

from collections.abc import Mapping, Sequence
from datetime import datetime

import numpy as np

from aoi.pipeline.annotations.corrected_image import overlap
from aoi.pipeline.annotations.corrections import new_box_id
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import VERDICT_BOX, Box
from aoi.pipeline.review.documents import (
    ACCEPT,
    LABELS,
    OFFERS,
    SampleDocument,
    detections_of,
    meanings,
)
from aoi.pipeline.review.image_record import ImageRecord, ShownTile, is_same_object
from aoi.pipeline.review.tags import TagChanges, apply_tags, keep_verdict_and_boxes_in_step
from aoi.pipeline.review.tile_geometry import STILL, Drawn, TileGeometry, is_still
from aoi.pipeline.schema.task import get_task

_THINNEST = 2  # px of the raw image; a thinner box is a slip of the mouse
_CUT_PIECE = 1.2  # a box drawn again in another tile replaces the first if this times as large


def read_edits(record: ImageRecord, samples: Mapping[str, SampleDocument]) -> list[str]:
    """Bring `record` up to date with `samples`, its tiles' stored documents by their ids.

    Returns a message for each edit that is not saved.
    """
    refusals: list[str] = []
    keys = sorted(
        (key for key in record.tiles if key in samples),
        key=lambda key: samples[key].get("last_modified_at") or datetime.min,
    )
    # Taken first, because a tag on one tile changes the record of the others.
    tag_changes = [TagChanges.of(record.tiles[key], samples[key]) for key in keys]
    for key, changes in zip(keys, tag_changes):
        tile, before = record.tiles[key], set(record.boxes)
        refusals += _BoxReader(record, tile).read(samples[key])
        keep_verdict_and_boxes_in_step(record, tile, before)
        apply_tags(record, tile, changes)
        tile.verdict = samples[key].get("verdict")
        if record.text_field and (text := samples[key].get(record.text_field)) != tile.text:
            tile.text = text
            _read_text(record, (text or "").strip())
    return refusals


def _read_text(record: ImageRecord, text: str) -> None:
    """Set the edited text. The manifest's text, or the prefilled reading, is no correction."""
    offered = record.given_text or record.reading
    record.set_text(record.given_text if offered is not None and text == offered.strip() else text)


class _BoxReader:
    """Reads the boxes that were changed, deleted, drawn and accepted in one tile."""

    def __init__(self, record: ImageRecord, tile: ShownTile) -> None:
        self._record, self._tile, self._task = record, tile, get_task(record.task)
        self._geometry = TileGeometry(record, tile)
        self._refusals: list[str] = []

    def read(self, sample: SampleDocument) -> list[str]:
        """Compare the tile's stored document with its record, and update the record.

        Returns a message for each box that is not saved.
        """
        labels = (box for box in detections_of(sample, LABELS) if box.get("bounding_box"))
        drawn = {str(detection["_id"]): self._geometry.drawn(detection) for detection in labels}
        self._read_deleted(drawn)
        for key, box in drawn.items():
            if key in self._tile.boxes:
                self._read_changed(key, box)
            elif key in self._tile.history:
                self._read_undeleted(key, box)
            else:
                self._read_new(key, box)
        self._read_accepted(sample)
        return self._refusals

    def _read_deleted(self, drawn: Mapping[str, Drawn]) -> None:
        shown = self._tile.boxes
        gone = {
            shown[key].subject: (key, shown.pop(key)) for key in list(shown) if key not in drawn
        }
        for key, box in drawn.items():
            # A script may put a new object in a box's place, and carry its box_id over.
            if key not in shown and box.box_id in gone:
                shown[key] = gone.pop(box.box_id)[1]
        for subject, (key, last) in gone.items():
            self._tile.history.setdefault(key, []).append(last)
            self._record.set_box(subject, None)

    def _read_undeleted(self, key: str, drawn: Drawn) -> None:
        last = self._tile.boxes[key] = self._tile.history[key][-1]
        self._record.set_box(last.subject, last.whole)
        self._read_changed(key, drawn)

    def _read_changed(self, key: str, drawn: Drawn) -> None:
        record, shown = self._record, self._tile.boxes[key]
        moved = not is_still(drawn.corners, shown.corners)
        if not moved and drawn.label == shown.label:
            return
        history = self._tile.history.setdefault(key, [])
        history.append(shown)
        # A class or position that this edit did not change keeps any edit from another tile.
        present = record.boxes.get(shown.subject, shown.whole)
        label = present.label if drawn.label == shown.label else drawn.label
        now = self._geometry.moved(history, drawn) if moved else shown.model_copy()
        box = record.as_label((now.whole if moved else present)._replace(label=label))
        if moved and not self._is_usable(drawn, box, [earlier.whole for earlier in history]):
            self._tile.boxes[key] = shown.model_copy(update={"is_outdated": True})
            return
        if now.subject == VERDICT_BOX and box != record.frame:
            now.subject = new_box_id(key)  # the whole-image box was shrunk to the defect
        if now.subject != shown.subject:
            record.set_box(shown.subject, None)
        record.set_box(now.subject, box)
        now.label, now.whole = drawn.label, now.whole._replace(label=drawn.label)
        now.is_outdated |= present != shown.whole
        self._tile.boxes[key] = now

    def _is_usable(self, drawn: Drawn, box: Box, earlier: Sequence[Box] = ()) -> bool:
        """Whether a box is on the tile and not too thin; if not, a refusal is recorded.

        A label that was too thin in an `earlier` state may stay that thin.
        """
        thinnest = min([_THINNEST, *map(_thickness, earlier)]) - STILL
        if not geometry.areas(self._geometry.in_tile(drawn.corners)):
            self._refusals.append("some of a box must stay on its tile")
        elif _thickness(box) < thinnest:
            self._refusals.append(f"a box must have {_THINNEST} px or more each way in the image")
        else:
            return True
        return False

    def _read_new(self, key: str, drawn: Drawn) -> None:
        record = self._record
        shown = self._geometry.shown(new_box_id(key), drawn, drawn.corners)
        # A box that is refused has no entry in `record`, so it is taken off the sample.
        if self._is_usable(drawn, shown.whole):
            box = record.as_label(shown.whole)
            twin = self._twin_of(box)
            shown.subject = twin or self._restored(drawn.box_id) or shown.subject
            if twin is None or _area(box) > _CUT_PIECE * _area(record.boxes[twin]):
                record.set_box(shown.subject, box)
        self._tile.boxes[key] = shown

    def _restored(self, box_id: str) -> str | None:
        """`box_id`, if it is that of a deleted box, as when a script puts one back."""
        was_known = box_id in self._record.raw or box_id in self._record.unsaved
        return box_id if was_known and box_id not in self._record.boxes else None

    def _twin_of(self, box: Box) -> str | None:
        """The id of a new box of the same object, drawn in another tile and not shown here."""
        here = {shown.subject for shown in self._tile.boxes.values()}
        for subject in sorted(self._record.saved_boxes.keys() - self._record.raw.keys() - here):
            other = self._record.boxes[subject]
            if other.label == box.label and is_same_object(box, other):
                return subject
        return None

    def _read_accepted(self, sample: SampleDocument) -> None:
        record, tile = self._record, self._tile
        offers = (detection for layer in OFFERS for detection in detections_of(sample, layer))
        tagged = {
            str(offer["_id"]): offer.get("confidence") or 0
            for offer in offers
            if ACCEPT in meanings(offer.get("tags"))
        }
        # The latest first, since one may have replaced another.
        for key in [key for key in reversed(tile.accepted) if key not in tagged]:
            subject, earlier = tile.accepted.pop(key)
            if record.boxes.get(subject) == record.as_label(
                tile.predictions[key]
            ):  # else edited since
                record.set_box(subject, earlier)
        fresh = tagged.keys() & tile.predictions.keys() - tile.accepted.keys()
        for key in sorted(fresh, key=lambda key: (tagged[key], key)):  # so the highest score wins
            tile.accepted[key] = self._replaced_by(key)
            if disputed := tile.proposed_for.get(key):
                record.touch(disputed)
            record.set_box(tile.accepted[key][0], record.as_label(tile.predictions[key]))

    def _replaced_by(self, key: str) -> tuple[str, Box | None]:
        """The id of the label that the accepted box `key` replaces or adds, and its former box."""
        record, box = self._record, self._tile.predictions[key]
        for tile in record.tiles.values():
            for other, replaced in tile.accepted.items():
                if tile.predictions[other] == box:  # accepted in an overlapping tile already
                    return replaced
        subject = self._tile.proposed_for.get(key)
        if subject is None or subject not in record.boxes | record.raw:
            overlaps = {other: overlap(box, label) for other, label in record.saved_boxes.items()}
            rivals = (other for other in overlaps if overlaps[other] > self._task.scoring.match.iou)
            subject = max(rivals, key=overlaps.__getitem__, default=subject or new_box_id(key))
        return subject, record.boxes.get(subject)


def _area(box: Box) -> float:
    return float(geometry.areas(np.array(box[1:])))


def _thickness(box: Box) -> float:
    return float(geometry.sizes(np.array(box[1:])).min())

"""Reads what an annotator did to one image's tiles into its record, in raw-image pixels.

Tiles are read in the order in which they were last changed, so the later of two edits holds.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline import files
from aoi.pipeline.annotations.corrected_image import overlap
from aoi.pipeline.boxes import Box
from aoi.pipeline.review import panels
from aoi.pipeline.review.baseline import Baseline, Shown, ShownTile
from aoi.pipeline.review.documents import (
    ACCEPT,
    LABELS,
    OFFERS,
    SampleDocument,
    detections_of,
    meanings,
)
from aoi.pipeline.review.tags import TagChanges, apply_tags, keep_verdict_and_boxes_in_step
from aoi.pipeline.scans.warp import Warp
from aoi.pipeline.task import get_task

_STILL = 0.02  # px; less is the App's rounding, not a move
_CLICK = 0.5  # px; a thinner box is a stray click
_AT_RIM = 0.5  # px from a tile's edge, within which a box counts as cut by it
_TWIN_SHARE = 0.6  # of the smaller box, which two drawings of one defect have in common
_CUT_PIECE = 1.2  # ratio of areas from which the smaller drawing is only a piece of the defect


def read_edits(baseline: Baseline, samples: Mapping[str, SampleDocument]) -> None:
    """Bring `baseline` up to date with `samples`, its tiles' stored documents by their ids."""
    keys = sorted(
        (key for key in baseline.tiles if key in samples),
        key=lambda key: samples[key].get("last_modified_at") or datetime.min,
    )
    # Taken first, because a tag on one tile changes the record of the others.
    tag_changes = [TagChanges.of(baseline.tiles[key], samples[key]) for key in keys]
    for key, changes in zip(keys, tag_changes):
        tile, before = baseline.tiles[key], set(baseline.boxes)
        _BoxReader(baseline, tile).read(samples[key])
        keep_verdict_and_boxes_in_step(baseline, tile, before)
        apply_tags(baseline, tile, changes)
        tile.verdict = samples[key].get("verdict")
        if baseline.text_field and (text := samples[key].get(baseline.text_field)) != tile.text:
            tile.text = text
            baseline.set_text((text or "").strip() or None)


@dataclass(frozen=True)
class _Drawn:
    """A label as a sample has it now, with its corners in the tile's pixels."""

    label: str
    corners: np.ndarray
    box_id: str


class _BoxReader:
    """Reads the boxes that were changed, deleted, drawn and accepted in one tile."""

    def __init__(self, baseline: Baseline, tile: ShownTile) -> None:
        self._base, self._tile, self._task = baseline, tile, get_task(baseline.task)

    @cached_property
    def _warp(self) -> Warp:
        return Warp.from_bytes(self._base.warp)

    def read(self, sample: SampleDocument) -> None:
        """Compare the tile's stored document with its record, and update the record."""
        width, height = self._tile.size
        drawn = {
            str(detection["_id"]): _Drawn(
                detection.get("label") or "",
                panels.from_relative(detection["bounding_box"], width, height, self._task),
                detection.get("box_id") or "",
            )
            for detection in detections_of(sample, LABELS)
            if detection.get("bounding_box")
        }
        self._read_deleted(drawn)
        for key, box in drawn.items():
            if key in self._tile.boxes:
                self._read_changed(self._tile.boxes[key], box)
            elif geometry.sizes(box.corners).min() >= _CLICK:
                self._read_new(key, box)
        self._read_accepted(sample)

    def _read_deleted(self, drawn: Mapping[str, _Drawn]) -> None:
        shown = self._tile.boxes
        gone = {shown[key].subject: shown.pop(key) for key in list(shown) if key not in drawn}
        for key, box in drawn.items():
            # A script may put a new object in a box's place, and carry its box_id over.
            if key not in shown and box.box_id in gone:
                shown[key] = gone.pop(box.box_id)
        for subject in gone:
            self._base.set_box(subject, None)

    def _read_changed(self, shown: Shown, drawn: _Drawn) -> None:
        moved = np.abs(drawn.corners - shown.corners).max() > _STILL
        if not moved and drawn.label == shown.label:
            return
        # What was left alone in this tile stays as another tile may have set it.
        present = self._base.boxes.get(shown.subject, shown.whole)
        label = present[0] if drawn.label == shown.label else drawn.label
        box = self._moved(shown, drawn.corners, label) if moved else Box(label, *present.xyxy)
        self._base.set_box(shown.subject, box)
        if present == shown.whole:
            shown.whole = box
        shown.label, shown.corners = drawn.label, drawn.corners.tolist()

    def _moved(self, shown: Shown, corners: np.ndarray, label: str) -> Box:
        """The whole box after the part of it that this tile shows has moved to `corners`."""
        x, y = self._tile.window[:2]
        whole = geometry.shifted(self._warp.boxes_to_template(np.array([shown.whole[1:]])), -x, -y)
        step = corners - shown.corners
        # An edge out of sight moves only with the whole box, or when it is dragged into the tile.
        at_rim = np.abs(corners - [0, 0, *self._tile.size]) < _AT_RIM
        is_shift = np.allclose(step[:2], step[2:], atol=_STILL)
        follows = at_rim | (np.abs(step) <= _STILL) | is_shift
        return self._to_raw(label, np.where(follows, whole[0] + step, corners))

    def _read_new(self, key: str, drawn: _Drawn) -> None:
        box = self._to_raw(drawn.label, drawn.corners)
        subject = self._twin_of(box)
        if subject is None or _area(box) > _CUT_PIECE * _area(self._base.boxes[subject]):
            subject = subject or self._restored(drawn.box_id) or _new_subject(key)
            self._base.set_box(subject, box)
        self._tile.boxes[key] = Shown(
            subject=subject, label=drawn.label, corners=drawn.corners.tolist(), whole=box
        )

    def _restored(self, box_id: str) -> str | None:
        """`box_id`, if it is that of a deleted box, as after an undo."""
        was_known = box_id in self._base.raw or box_id in self._base.unsaved
        return box_id if was_known and box_id not in self._base.boxes else None

    def _twin_of(self, box: Box) -> str | None:
        """The same defect, if it was drawn in an overlapping tile and this one does not show it."""
        here = {shown.subject for shown in self._tile.boxes.values()}
        for subject in sorted(self._base.boxes.keys() - self._base.raw.keys() - here):
            other = self._base.boxes[subject]
            shared = geometry.areas(geometry.intersection(np.array(box[1:]), np.array(other[1:])))
            if other[0] == box[0] and shared > _TWIN_SHARE * min(_area(box), _area(other)):
                return subject
        return None

    def _read_accepted(self, sample: SampleDocument) -> None:
        base, tile = self._base, self._tile
        offers = (detection for layer in OFFERS for detection in detections_of(sample, layer))
        tagged = {str(offer["_id"]) for offer in offers if ACCEPT in meanings(offer.get("tags"))}
        # The latest first, since one may have replaced another.
        for key in [key for key in reversed(tile.accepted) if key not in tagged]:
            subject, earlier = tile.accepted.pop(key)
            if base.boxes.get(subject) == tile.predictions[key]:  # else it was edited since
                base.set_box(subject, earlier)
        for key in sorted(tagged & tile.predictions.keys() - tile.accepted.keys()):
            tile.accepted[key] = self._replaced_by(key)
            if disputed := tile.proposed_for.get(key):
                base.touch(disputed)
            base.set_box(tile.accepted[key][0], tile.predictions[key])

    def _replaced_by(self, key: str) -> tuple[str, Box | None]:
        """The subject that the accepted box `key` becomes, and that subject's box until now."""
        base, box = self._base, self._tile.predictions[key]
        for tile in base.tiles.values():
            for other, replaced in tile.accepted.items():
                if tile.predictions[other] == box:  # accepted in an overlapping tile already
                    return replaced
        subject = self._tile.proposed_for.get(key)
        if subject is None or subject not in base.boxes | base.raw:
            overlaps = {other: overlap(box, label) for other, label in base.boxes.items()}
            rivals = (other for other in overlaps if overlaps[other] > self._task.scoring.match.iou)
            subject = max(rivals, key=overlaps.__getitem__, default=subject or _new_subject(key))
        return subject, base.boxes.get(subject)

    def _to_raw(self, label: str, corners: np.ndarray) -> Box:
        in_template = geometry.shifted(corners, *self._tile.window[:2])
        raw = self._warp.boxes_to_scan(in_template[None])[0]
        x1, y1, x2, y2 = np.clip(raw, 0, self._base.size * 2).round(2).tolist()
        return Box(label, x1, y1, x2, y2)


def _area(box: Box) -> float:
    return float(geometry.areas(np.array(box[1:])))


def _new_subject(key: str) -> str:
    return f"new-{files.hash_values(key)[:8]}"

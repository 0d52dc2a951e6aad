"""Turns the labels that come back from an annotation tool into corrections.

Only what differs from the labels as they were sent becomes a fix. Where someone else has changed
the same box since, both fixes stand, and the review shows the conflict.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import TypeVar, cast

import numpy as np

from aoi.pipeline.annotations.corrected_image import CorrectedImage
from aoi.pipeline.annotations.fixes import Fix, Verdict
from aoi.pipeline.annotations.placing import class_namer
from aoi.pipeline.annotations.prelabels import CHECKED, UNCHECKED
from aoi.pipeline.curation.handoff import Handoff, SentImage
from aoi.pipeline.curation.returned import ReturnedImage
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.review.image_record import ImageRecord
from aoi.pipeline.schema.params import DatasetParams
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.system import files

Key = TypeVar("Key")
_STILL = 0.02  # px; less is a tool's rounding, not a move
_MOVED = 0.1  # IoU above which a box is one that was moved, and no new one


@dataclass(frozen=True)
class Outcome:
    """What becomes of one returned image. With `left_because`, an annotator's work is not taken."""

    fixes: list[Fix] = field(default_factory=list)
    is_waiting: bool = False  # nobody has checked or edited it yet
    left_because: str | None = None


def merge_image(
    handoff: Handoff,
    sent: SentImage,
    returned: ReturnedImage,
    row: ImageRow,
    fixes: Sequence[Fix],
    params: DatasetParams,
) -> Outcome:
    """The new fixes for the image that is now `row`, and that has `fixes` so far."""
    if returned.fault:
        return Outcome(left_because=returned.fault)
    if returned.is_unchecked:
        prelabels = _renamed(dict(enumerate(sent.prelabels or ())), params)
        if not any(_changes(prelabels, returned.boxes)) and not returned.is_checked:
            return Outcome(is_waiting=True)
        return Outcome(left_because=f"was edited, but still has its box {UNCHECKED}")
    if strays := {box.label for box in returned.boxes} - set(params.annotate.classes):
        return Outcome(left_because=f"has a box {min(strays)!r}, which is no class; relabel it")
    # What this hand-off has brought back before is part of the ancestor, so a repeat adds nothing.
    own = [fix for fix in fixes if fix.who == handoff.who]
    at_sending = [fix for fix in fixes if fix.id in sent.fixes and fix.who != handoff.who]
    when = returned.when or datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def fixes_after(known: Sequence[Fix]) -> list[Fix]:
        baseline = _baseline(sent, row, known, params)
        _apply(baseline, returned.boxes, seed=(handoff.id, len(known)))
        return baseline.take_fixes(handoff.who, when)

    new = fixes_after(at_sending + own)
    # CVAT lists every image of a task, also one that nobody opened and that never got its boxes.
    is_cvats = handoff.tool == "cvat" or returned.may_be_unopened
    if new and is_cvats and not returned.boxes and not returned.is_checked:
        return Outcome(left_because=f"has no box at all; if it is clean, give it one of {CHECKED}")
    if new and any(fix.when > when for fix in own):
        return Outcome(left_because="has come back before, in a newer export")
    if new and own and not returned.when and not fixes_after(at_sending):
        return Outcome(left_because="is as it was sent, and would undo what has come back since")
    # Someone else may have made the same fix and withdrawn it, and this one must still count.
    ids = (files.hash_values(handoff.id, fix.id)[: len(fix.id)] for fix in new)
    return Outcome([fix.model_copy(update={"id": fix_id}) for fix, fix_id in zip(new, ids)])


def _renamed(boxes: Mapping[Key, Box], params: DatasetParams) -> dict[Key, Box]:
    """Boxes under their classes' present names, without those of a class that is now ignored."""
    name_of = class_namer(params.annotate, open_classes=False)
    return {
        key: box._replace(label=name_of(box.label) or box.label)
        for key, box in boxes.items()
        if name_of(box.label) != ""
    }


def _baseline(
    sent: SentImage, row: ImageRow, fixes: Sequence[Fix], params: DatasetParams
) -> ImageRecord:
    """The labels that the annotator started from."""
    raw = None if sent.raw is None else _renamed(sent.raw, params)
    before = CorrectedImage(row, raw, fixes, params.annotate)
    return ImageRecord(
        task=params.task,
        image=row["image"],
        image_hash=row["hash"],
        copies=sent.copies,
        size=sent.size,
        warp=b"",
        given_verdict=cast(Verdict | None, row["given_verdict"]),
        unlabelled=raw is None and sent.state != "clean",
        raw=before.raw,
        boxes=before.boxes or {},
        marked=cast(Verdict | None, before.marked),
        excluded=before.excluded,
        standing=before.fix_ids,
    )


def _apply(baseline: ImageRecord, boxes: Sequence[Box], seed: object) -> None:
    """Edit `baseline` until it has just `boxes`, and the verdict that goes with them."""
    verdict = baseline.marked or baseline.given_verdict
    if baseline.box_is_verdict:
        wanted: Verdict = "defective" if boxes else "good"
        # A photo was sent with its boxes merged into one.
        if baseline.reviewing.keeps_boxes and any(_changes(baseline.labels().boxes, boxes)):
            _set_boxes(baseline, [box for box in boxes if _rounded(box) != baseline.frame], seed)
        if wanted != verdict:
            baseline.set_verdict(wanted)
        return
    _set_boxes(baseline, boxes, seed)
    if boxes and baseline.marked == "good":
        baseline.set_verdict(None)
    elif not boxes and (verdict == "defective" or (verdict is None and baseline.unlabelled)):
        baseline.set_verdict("good")


def _set_boxes(baseline: ImageRecord, boxes: Sequence[Box], seed: object) -> None:
    for number, (subject, box) in enumerate(list(_changes(baseline.boxes, boxes))):
        baseline.set_box(subject or f"new-{files.hash_values(seed, number)[:8]}", box)


def _changes(
    before: Mapping[Key, Box], after: Sequence[Box]
) -> Iterator[tuple[Key | None, Box | None]]:
    """Each changed box by its key, each deleted one as (key, None), each new one as (None, box).

    Boxes are paired greedily: the unchanged ones first, and then by falling IoU.
    """
    keys = list(before)
    old, new = (np.reshape([b.xyxy for b in own], (-1, 4)) for own in (before.values(), after))
    rows, columns = geometry.overlapping(old, new)
    overlaps = geometry.iou(old[rows], new[columns])
    is_still = (np.abs(old[rows] - new[columns]) < _STILL).all(1)
    same_class = [before[keys[i]].label == after[j].label for i, j in zip(rows, columns)]
    gone, added = dict(enumerate(keys)), dict(enumerate(after))
    for pair in np.lexsort((overlaps, same_class, is_still))[::-1]:
        i, j = rows[pair], columns[pair]
        if i in gone and j in added and overlaps[pair] > _MOVED:
            key, box = gone.pop(i), added.pop(j)
            if not is_still[pair]:
                yield key, _rounded(box)
            elif not same_class[pair]:
                yield key, before[key]._replace(label=box.label)
    yield from ((key, None) for key in gone.values())
    yield from ((None, _rounded(box)) for box in added.values())


def _rounded(box: Box) -> Box:
    return Box(box.label, *(round(edge, 2) for edge in box.xyxy))

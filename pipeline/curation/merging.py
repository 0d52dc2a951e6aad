"""Turns the labels that come back from an annotation tool into corrections.

Only what differs from the labels as they were sent becomes a correction. Where someone else has
changed the same box since, both corrections stand, and the review shows the conflict.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar, cast

import numpy as np

from aoi.pipeline.annotations.corrected_image import CorrectedImage
from aoi.pipeline.annotations.corrections import Correction, Verdict, new_box_id, timestamp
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
_MOVED = 0.1  # IoU above which a returned box counts as a moved box, not a new one


@dataclass(frozen=True)
class Outcome:
    """The result of merging one image. `left_because` says why its edits were rejected, if so."""

    corrections: list[Correction] = field(default_factory=list)
    is_waiting: bool = False  # nobody has checked or edited it yet
    left_because: str | None = None


def merge_image(
    handoff: Handoff,
    sent: SentImage,
    returned: ReturnedImage,
    row: ImageRow,
    corrections: Sequence[Correction],
    params: DatasetParams,
) -> Outcome:
    """Merge one returned image into new corrections. `row` and `corrections` are as of now."""
    if returned.fault:
        return Outcome(left_because=returned.fault)
    if returned.is_unchecked:
        prelabels = _renamed(dict(enumerate(sent.prelabels or ())), params)
        if not any(_changes(prelabels, returned.boxes)) and not returned.is_checked:
            return Outcome(is_waiting=True)
        return Outcome(left_because=f"was edited, but still has its box {UNCHECKED}")
    if strays := {box.label for box in returned.boxes} - set(params.annotate.classes):
        return Outcome(left_because=f"has a box {min(strays)!r}, which is no class; relabel it")
    # Earlier imports of this hand-off join the merge base, so importing again adds nothing.
    imported = [correction for correction in corrections if correction.who == handoff.who]
    at_sending = [each for each in corrections if each.id in sent.fixes and each.who != handoff.who]
    when = returned.when or timestamp()

    def corrections_after(known: Sequence[Correction]) -> list[Correction]:
        record = _image_record(sent, row, known, params)
        _apply(record, returned.boxes, seed=(handoff.id, len(known)))
        return record.take_corrections(handoff.who, when)

    new = corrections_after(at_sending + imported)
    # CVAT lists every image of a task, also one that nobody opened and that never got its boxes.
    is_cvats = handoff.tool == "cvat" or returned.may_be_unopened
    if new and is_cvats and not returned.boxes and not returned.is_checked:
        return Outcome(left_because=f"has no box at all; if it is clean, give it one of {CHECKED}")
    if new and any(correction.when > when for correction in imported):
        return Outcome(left_because="has come back before, in a newer export")
    if new and imported and not returned.when and not corrections_after(at_sending):
        return Outcome(left_because="is as it was sent, and would undo what has come back since")
    # Ids also hash the hand-off, in case someone else made the same correction and withdrew it.
    ids = (files.hash_values(handoff.id, each.id)[: len(each.id)] for each in new)
    return Outcome([each.model_copy(update={"id": new_id}) for each, new_id in zip(new, ids)])


def _renamed(boxes: Mapping[Key, Box], params: DatasetParams) -> dict[Key, Box]:
    """Boxes under their classes' present names, without those of a class that is now ignored."""
    name_of = class_namer(params.annotate, open_classes=False)
    return {
        key: box._replace(label=name_of(box.label) or box.label)
        for key, box in boxes.items()
        if name_of(box.label) != ""
    }


def _image_record(
    sent: SentImage, row: ImageRow, corrections: Sequence[Correction], params: DatasetParams
) -> ImageRecord:
    """The merge base: a record of the labels that the annotator started from."""
    raw = None if sent.raw is None else _renamed(sent.raw, params)
    before = CorrectedImage(row, raw, corrections, params.annotate)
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
        standing=before.correction_ids,
    )


def _apply(record: ImageRecord, boxes: Sequence[Box], seed: object) -> None:
    """Edit `record` until it has just `boxes`, and the verdict that goes with them."""
    reviewing = record.reviewing
    # Compared with the labels as they were sent, in which the task may have merged boxes.
    if any(_changes(record.labels().boxes, boxes)):
        kept = [box for box in boxes if reviewing.locates_defect(record, _rounded(box))]
        for number, (subject, box) in enumerate(list(_changes(record.boxes, kept))):
            record.set_box(subject or new_box_id(seed, number), box)
    reviewing.set_imported_verdict(record, bool(boxes))


def _changes(
    before: Mapping[Key, Box], after: Sequence[Box]
) -> Iterator[tuple[Key | None, Box | None]]:
    """Each changed box by its key, each deleted one as (key, None), each new one as (None, box).

    Boxes are paired greedily: the unchanged ones first, and then by falling IoU.
    """
    keys = list(before)
    old, new = (np.reshape([b.xyxy for b in side], (-1, 4)) for side in (before.values(), after))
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

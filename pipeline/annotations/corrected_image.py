"""Applies one image's corrections to its raw labels, and lists the conflicts among them.

A person's later correction overrides their earlier one. Two people's corrections that disagree are
a conflict, and so is a correction whose image or raw label has changed since it was made.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from aoi.pipeline.annotations.corrections import (
    EXCLUDED,
    SUFFIX,
    TEXT,
    VERDICT,
    Correction,
    Value,
    describe,
    standing,
)
from aoi.pipeline.annotations.placing import class_namer, identify
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.schema.params import AnnotateParams, OneClass
from aoi.pipeline.schema.rows import ImageRow, text_column
from aoi.pipeline.system.errors import Finding, Severity

SAME_PLACE = 0.5  # IoU from which two boxes mark one object
_SAME_BOX = 0.9  # IoU from which two people drew the same box
_CLEARED = 0.2  # a deleted box is gone from the raw labels if each has a lower IoU with it
_ROUNDING = 0.05  # px by which an edge may shift when labels are exported again


@dataclass(frozen=True)
class Conflict:
    """A conflict over `subject`, which a new correction of that subject resolves.

    `rivals` are the corrections to choose from. `finding` is an error, or only a warning if one
    person saved both in the same second and their order had to be guessed.
    """

    subject: str
    rivals: tuple[Correction, ...]
    finding: Finding


def overlap(a: Box, b: Box) -> float:
    """The IoU of two boxes, whatever their classes."""
    return float(geometry.iou(np.array(a[1:]), np.array(b[1:])))


def agree(a: Value, b: Value) -> bool:
    """Whether two values mean the same. Boxes do if they share a class and nearly coincide."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return a[0] == b[0] and overlap(a, b) > _SAME_BOX
    return a == b


class CorrectedImage:
    """One image's labels after its corrections. Where corrections conflict, the latest is applied.

    Attributes:
        boxes: By box id; None if the image is unlabelled.
        marked: The verdict that a correction has set, if any.
        verdict: `marked`, or else the manifest's.
        text: What is printed in the image, by a correction or else by the manifest. A corrected
            "" means that the text is unknown.
        raw: The label files' boxes, under the ids by which the corrections know them.
        correction_ids: By subject, the ids that its next correction must list in `replaces`.
    """

    def __init__(
        self,
        row: ImageRow,
        raw: dict[str, Box] | None,
        corrections: Sequence[Correction],
        params: AnnotateParams,
    ) -> None:
        self._row, self._labels, self._standing = row, raw or {}, standing(corrections)
        self._name_of = class_namer(params, open_classes=False)
        self._boxes, self._aliases = dict(self._labels), params.aliases
        self._is_one_class = isinstance(params, OneClass)
        self.raw = dict(self._labels)
        self.correction_ids = {
            subject: [f.id for f in rivals] for subject, rivals in self._standing.items()
        }
        self.conflicts: list[Conflict] = []
        self._applied = {
            subject: self._choose(rivals) for subject, rivals in self._standing.items()
        }
        about_boxes = [f for f in self._applied.values() if f.is_about_a_box and self._is_valid(f)]
        for correction in about_boxes:
            if isinstance(correction.was, tuple):
                self._change(
                    correction,
                    Box(
                        self._name_of(correction.was.label) or correction.was.label,
                        *correction.was.xyxy,
                    ),
                )
        # Additions come last, so that they meet the other boxes where those have moved to.
        for correction in sorted(about_boxes, key=_order):
            if correction.was is None and (box := self._new_box(correction)):
                self._add(correction, box)
        self.marked = self._marked_verdict()
        self.verdict = self.marked or row["given_verdict"]
        self.text = self._corrected_text()
        self.excluded = EXCLUDED in self._applied and bool(self._applied[EXCLUDED].now)
        self.boxes = self._boxes if self._boxes or raw is not None else None

    def _choose(self, rivals: list[Correction]) -> Correction:
        """Return the latest of one subject's corrections, and record any conflicts among them."""
        rivals = sorted(rivals, key=_order)
        last, latest_by_author = rivals[-1], {correction.who: correction for correction in rivals}
        for correction in rivals[:-1]:
            if correction is latest_by_author[correction.who] or (
                correction.who,
                correction.when,
            ) == (last.who, last.when):
                self._compare(last.subject, correction, last)
        if not self._row["hash"].startswith(last.image_hash):
            self._add_conflict(last.subject, [last], "the image was replaced after this correction")
        return last

    def _compare(self, subject: str, earlier: Correction, later: Correction) -> None:
        """Record a conflict, unless the two agree or the same person made `later` afterwards."""
        if agree(earlier.now, later.now) or _overrules(later, earlier):
            return
        ours, theirs = describe(later.now), describe(earlier.now)
        if earlier.who == later.who:
            cause = f"{later.who} set both {theirs} and {ours} at once; the latter is applied"
            self._add_conflict(subject, [earlier, later], cause, "warning")
        else:
            cause = f"{later.who} set {ours}, but {earlier.who} set {theirs}"
            self._add_conflict(subject, [earlier, later], cause)

    def _is_valid(self, correction: Correction) -> bool:
        if not isinstance(correction.now, tuple):
            return True
        label, x1, y1, x2, y2 = correction.now
        if self._name_of(label) is None:
            cause = f"class {label!r} is not in annotate.classes"
        elif not (0 <= x1 < x2 <= self._row["width"] and 0 <= y1 < y2 <= self._row["height"]):
            cause = f"{describe(correction.now)} has no area, or is outside the image"
        else:
            return True
        self._add_conflict(correction.subject, [correction], cause)
        return False

    def _change(self, correction: Correction, was: Box) -> None:
        now = self._new_box(correction)
        # Find the raw box by id, or else by class and corners, since a re-export can change ids.
        box_id = correction.subject if correction.subject in self._labels else self._raw_twin(was)
        if box_id:
            self.raw[correction.subject] = self.raw.pop(box_id)
            del self._boxes[box_id]
            if now:
                self._boxes[correction.subject] = now
        elif not self._raw_has_caught_up(was, now):
            change = f"{describe(was)} became {describe(now)}"
            cause = f"the raw label changed under this correction ({change})"
            self._add_conflict(correction.subject, [correction], cause)

    def _add(self, correction: Correction, box: Box) -> None:
        """Add a box. If one that its author had not seen is in its place, keep only one of them."""
        for box_id, other in self._boxes.items():
            if overlap(box, other) <= SAME_PLACE or self._known_apart(correction, box_id):
                continue
            self.correction_ids.setdefault(box_id, []).extend(
                self.correction_ids[correction.subject]
            )
            if rival := self._applied.get(box_id):
                earlier, later = sorted((correction, rival), key=_order)
                self._compare(box_id, earlier, later)
                if later is correction and not agree(box, other):
                    self._boxes[box_id] = box
            elif not agree(box, other):
                added = f"{correction.who} added {describe(box)}"
                cause = f"{added} where the labels have {describe(other)}"
                self._add_conflict(box_id, [correction], cause)
            return
        self._boxes[correction.subject] = box

    def _corrected_text(self) -> str | None:
        correction = self._applied.get(TEXT)
        if correction is None or not isinstance(correction.now, str):
            return text_column(self._row)
        if text_column(self._row) not in (correction.was, correction.now):
            self._add_conflict(
                TEXT, [correction], "the manifest's text changed under this correction"
            )
        return correction.now

    def _marked_verdict(self) -> str | None:
        correction = self._applied.get(VERDICT)
        if correction is None or not isinstance(correction.now, str):
            return None
        if self._row["given_verdict"] not in (correction.was, correction.now):
            self._add_conflict(
                VERDICT, [correction], "the manifest's verdict changed under this correction"
            )
        if correction.now == "good":
            self._weigh_boxes_against_clean(correction)
        return None if correction.now == "good" and self._boxes else correction.now

    def _weigh_boxes_against_clean(self, clean: Correction) -> None:
        """Drop the boxes that the same person drew before marking the image clean.

        Any other box stays, and may be a conflict. In a one-class task, changing the verdict from
        `defective` to `good` also drops the raw boxes.
        """
        severities: set[Severity] = set()
        for box_id in list(self._boxes):
            drawn = self._applied.get(box_id)
            if drawn is None and self._is_one_class and clean.was == "defective":
                del self._boxes[box_id]
            elif drawn is None or drawn.who != clean.who:
                severities.add("error")
            elif _overrules(clean, drawn):
                del self._boxes[box_id]
                self.correction_ids[VERDICT] += self.correction_ids[
                    box_id
                ]  # or it returns with the next verdict
            elif drawn.when == clean.when:
                severities.add("warning")
        if severities:
            cause = f"{clean.who} marked the image clean, but it has gained a box"
            self._add_conflict(
                VERDICT, [clean], cause, "error" if "error" in severities else "warning"
            )

    def _known_apart(self, correction: Correction, box_id: str) -> bool:
        """Whether the author of either box saw the other, and so meant two objects."""
        theirs = self._standing.get(box_id, ())
        is_beside = not {box_id, *self._former_ids(box_id)}.isdisjoint(correction.beside)
        return is_beside or any(correction.subject in other.beside for other in theirs)

    def _former_ids(self, box_id: str) -> list[str]:
        """The ids that a raw label had before its class was renamed."""
        box = self.raw.get(box_id)
        names = [alias for alias in self._aliases if box and self._name_of(alias) == box.label]
        return list(identify([box._replace(label=name) for name in names])) if box else []

    def _new_box(self, correction: Correction) -> Box | None:
        """The corrected box under its class's present name; None if deleted or ignored."""
        if isinstance(correction.now, tuple) and (label := self._name_of(correction.now[0])):
            return Box(label, *correction.now.xyxy)
        return None

    def _raw_twin(self, was: Box) -> str | None:
        """The id of an uncorrected raw box that equals `was` up to rounding, or None."""
        for box_id, box in self.raw.items():
            shift = max(abs(ours - theirs) for ours, theirs in zip(box[1:], was[1:]))
            if box_id not in self._standing and box[0] == was[0] and shift < _ROUNDING:
                return box_id
        return None

    def _raw_has_caught_up(self, was: Box, now: Box | None) -> bool:
        """Whether the raw labels already have the corrected box, or lack the deleted one."""
        if now:
            return any(agree(now, box) for box in self._labels.values())
        return all(overlap(was, box) < _CLEARED for box in self._labels.values())

    def _add_conflict(
        self, subject: str, rivals: list[Correction], cause: str, severity: Severity = "error"
    ) -> None:
        image, last = self._row["image"], rivals[-1]
        file = last.file or image + SUFFIX
        finding = Finding(severity, "correction", file, cause, last.line, image)
        self.conflicts.append(Conflict(subject, tuple(rivals), finding))


def _overrules(later: Correction, earlier: Correction) -> bool:
    return later.who == earlier.who and later.when > earlier.when


def _order(correction: Correction) -> tuple[str, bool, bool, str]:
    """A sort key for corrections, oldest first.

    Of two saved in the same second, one that restores the raw value counts as the later. Failing
    that, the one that keeps a defect does.
    """
    restores = correction.was is not None and correction.now == correction.was
    return correction.when, restores, correction.now not in (None, "good"), correction.id

"""Applies fixes to the raw labels, and reports every conflict instead of settling it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from aoi.pipeline import boxes as geometry
from aoi.pipeline import tables
from aoi.pipeline.annotations.fixes import SUFFIX, Fix, standing
from aoi.pipeline.annotations.placing import class_namer
from aoi.pipeline.annotations.reading import RawLabels
from aoi.pipeline.boxes import Box
from aoi.pipeline.errors import Finding
from aoi.pipeline.params import AnnotateParams
from aoi.pipeline.tasks import DEFECTIVE, Task

SAME_PLACE = 0.5  # IoU from which two boxes mark one defect
_SAME_BOX = 0.9
VERDICT_BOX = "verdict"  # the id of the box that stands for the verdict defective


@dataclass(frozen=True)
class Annotations:
    """The `labels` and `boxes` tables. `conflicts` name files of the corrections folder."""

    labels: pd.DataFrame
    boxes: pd.DataFrame
    findings: list[Finding]
    conflicts: list[Finding]
    # By image and box: the ids of additions that it already stood for. Its next fix replaces them.
    absorbed: dict[str, dict[str, list[str]]]


def overlap(a: Box, b: Box) -> float:
    return float(geometry.iou(np.array(a[1:]), np.array(b[1:])))


def agree(a: object, b: object) -> bool:
    """Two hands never draw the same pixels, so boxes agree when they nearly coincide."""
    if isinstance(a, tuple) and isinstance(b, tuple):
        return a[0] == b[0] and overlap(a, b) > _SAME_BOX
    return a == b


def annotate(
    images: Sequence[Mapping],
    raw: RawLabels,
    fixes: Mapping[str, list[Fix]],
    params: AnnotateParams,
    task: Task,
) -> Annotations:
    findings, conflicts, absorbed = [], [], {}
    labels: list[dict] = []
    columns: dict[str, list] = {name: [] for name in tables.BOXES.names}
    for row in images:
        image, verdict, excluded = row["image"], row["given_verdict"], False
        boxes = raw.boxes.get(image)
        source = raw.sources.get(image)
        if image in fixes:
            fixed = _Corrected(row, boxes, standing(fixes[image]), params)
            boxes, verdict, excluded = fixed.boxes, fixed.verdict, fixed.excluded
            conflicts += fixed.conflicts
            absorbed[image] = fixed.absorbed
        if not task.finds_faults and verdict == row["given_verdict"]:
            verdict = None  # a board that passed its test still has parts
        if task.by_verdict:
            whole = DEFECTIVE, 0.0, 0.0, float(row["width"]), float(row["height"])
            boxes = {VERDICT_BOX: whole} if verdict == "defective" else None
        if (
            task.finds_faults
            and verdict == row["given_verdict"] == "good"
            and boxes
            and boxes.keys() & raw.boxes.get(image, {}).keys()
        ):
            cause = f"has boxes, but the verdict of {image} is good"
            findings.append(Finding("error", "verdict", raw.sources[image], cause, image=image))
        if boxes:
            state, verdict = "labelled", "defective"
        elif verdict == "defective" or (boxes is None and verdict is None):
            state = "unlabelled"  # a defective board with no box must not pass for a clean one
        else:
            state, verdict = "clean", "good"
        verdict = verdict if task.finds_faults else None
        state = "excluded" if excluded else state
        labels.append({"image": image, "state": state, "verdict": verdict, "source": source})
        if boxes:
            values = [[image] * len(boxes), boxes, *zip(*boxes.values())]
            for column, own in zip(columns.values(), values):
                column.extend(own)
    for image in sorted(fixes.keys() - {row["image"] for row in images}):
        cause = "is kept but not applied: its image is not in the dataset"
        conflicts.append(Finding("warning", "correction", image + SUFFIX, cause))
    table = tables.from_columns(columns, tables.BOXES)
    table[geometry.XYXY] = table[geometry.XYXY].round(4)  # 99.99999999 from a share is 100
    return Annotations(
        tables.from_rows(labels, tables.LABELS), table, findings, conflicts, absorbed
    )


class _Corrected:
    """One image's labels after its fixes."""

    def __init__(
        self,
        row: Mapping,
        raw: dict[str, Box] | None,
        fixes: dict[str, list[Fix]],
        params: AnnotateParams,
    ) -> None:
        self._row, self._raw, self._fixes = row, raw or {}, fixes
        self._name_of = class_namer(params, open_classes=False)
        self.conflicts: list[Finding] = []
        self.absorbed: dict[str, list[str]] = {}
        settled = {subject: self._settle(rivals) for subject, rivals in fixes.items()}
        boxes = dict(self._raw)
        about_boxes = [fix for fix in settled.values() if fix.is_about_a_box]
        # Additions come last, so that they meet the other boxes where those have moved to.
        for fix in sorted(about_boxes, key=lambda fix: fix.was is None):
            self._apply(fix, boxes)
        self.boxes = boxes if boxes or raw is not None else None
        self.excluded = "excluded" in settled and bool(settled["excluded"].now)
        self.verdict = row["given_verdict"]
        if (verdict := settled.get("verdict")) and verdict.now:
            if row["given_verdict"] not in (verdict.was, verdict.now):
                self._conflict(verdict, "the manifest's verdict changed under this fix")
            if verdict.now == "good" and boxes:
                self._conflict(verdict, "marks the image clean, but it has gained a box since")
            self.verdict = verdict.now

    def _settle(self, rivals: list[Fix]) -> Fix:
        last = rivals[-1]
        for fix in rivals[:-1]:
            if not agree(fix.now, last.now):
                self._conflict(
                    last,
                    f"{last.who} set {_show(last.now)}, but on line {fix.line} {fix.who} set "
                    f"{_show(fix.now)}",
                )
        if last.image_hash != self._row["hash"][: len(last.image_hash)]:
            self._conflict(last, "the image was replaced after this fix")
        return last

    def _apply(self, fix: Fix, boxes: dict[str, Box]) -> None:
        now = self._checked(fix)
        if isinstance(fix.was, tuple):
            was = (self._name_of(fix.was[0]) or fix.was[0], *fix.was[1:])
            # By its id; failing that by its value, which outlives a re-export or a renamed class.
            own = fix.subject if fix.subject in self._raw else self._raw_twin(was, boxes)
            if own:
                del boxes[own]
                if now:
                    boxes[fix.subject] = now
            elif not self._raw_has_caught_up(was, now):
                self._conflict(fix, f"the raw label changed under this fix; it was {_show(was)}")
        elif now:
            for box_id, other in boxes.items():
                seen = [fix, *self._fixes.get(box_id, ())]
                if overlap(now, other) <= SAME_PLACE or any(
                    {box_id, fix.subject} & set(each.beside) for each in seen
                ):
                    continue
                if not agree(now, other):
                    self._conflict(fix, f"adds {_show(now)} where {_show(other)} was added too")
                ids = [each.id for each in self._fixes[fix.subject]]
                self.absorbed.setdefault(box_id, []).extend(ids)
                return
            boxes[fix.subject] = now

    def _checked(self, fix: Fix) -> Box | None:
        if not isinstance(fix.now, tuple):
            return None
        spelling, x1, y1, x2, y2 = fix.now
        label = self._name_of(spelling)
        if label is None:
            self._conflict(fix, f"class {spelling!r} is not in annotate.classes")
        if not (0 <= x1 < x2 <= self._row["width"] and 0 <= y1 < y2 <= self._row["height"]):
            self._conflict(fix, f"{_show(fix.now)} has no area, or is outside the image")
        return (label, x1, y1, x2, y2) if label else None

    def _raw_twin(self, was: Box, boxes: dict[str, Box]) -> str | None:
        free = (key for key in self._raw if key in boxes and key not in self._fixes)
        return next((key for key in free if _same(self._raw[key], was)), None)

    def _raw_has_caught_up(self, was: Box, now: Box | None) -> bool:
        if now:
            return any(agree(now, box) for box in self._raw.values())
        return all(overlap(was, box) < 0.2 for box in self._raw.values())

    def _conflict(self, fix: Fix, cause: str) -> None:
        image = self._row["image"]
        self.conflicts.append(
            Finding("error", "correction", image + SUFFIX, cause, fix.line, image)
        )


def _same(a: Box, b: Box) -> bool:
    return a[0] == b[0] and max(abs(p - q) for p, q in zip(a[1:], b[1:])) < 0.05


def _show(value: object) -> str:
    if isinstance(value, tuple):
        return f"{value[0]} at {' '.join(f'{edge:g}' for edge in value[1:])}"
    return "it to nothing" if value is None else str(value)

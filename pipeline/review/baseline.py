"""The review's record of one image: its labels, and what each of its tiles was last seen to show.

An edit is whatever in a sample has come to differ from this record. The record is stored beside
the samples and needs nothing else, so edits can be saved after a re-tiling or a branch switch.
"""

from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from aoi.pipeline import boxes as geometry
from aoi.pipeline import files
from aoi.pipeline.annotations.corrected_image import SAME_PLACE, overlap
from aoi.pipeline.annotations.fixes import EXCLUDED, HASH_DIGITS, TEXT, VERDICT, Fix, Value, Verdict
from aoi.pipeline.boxes import Box
from aoi.pipeline.review.documents import CLEAN, EXCLUDE
from aoi.pipeline.task import get_task

_ID_DIGITS = 10


class Shown(BaseModel):
    """One label as one tile shows it."""

    subject: str  # its box id
    label: str
    corners: list[float]  # clipped to the tile, in the tile's pixels
    whole: Box  # what those stand for, in raw-image pixels


class ShownTile(BaseModel):
    """One sample. Its dictionaries are keyed by FiftyOne's id of a box, unless said otherwise."""

    window: list[int]  # x1, y1, x2, y2 in the template
    verdict: str | None
    text: str | None = None
    tags: list[str]  # only those that make a fix
    boxes: dict[str, Shown] = {}
    predictions: dict[str, Box] = {}  # every box that can be accepted, in raw-image pixels
    proposed_for: dict[str, str] = {}  # the subject in dispute, for each proposal
    accepted: dict[str, tuple[str, Box | None]] = {}  # the subject, and its box until then
    cleared: dict[str, Box] = {}  # by subject, the boxes that the tag `clean` deleted
    disputes: list[str] = []  # the subjects whose conflicts this tile lists

    @property
    def size(self) -> list[int]:
        """Width and height in pixels."""
        return geometry.sizes(np.array(self.window)).tolist()


class Baseline(BaseModel):
    """One image. A subject is a box id, `verdict`, `excluded` or `text`, as in a fix."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    task: str
    image: str
    image_hash: str
    copies: list[str] = []  # other images with the same hash
    size: tuple[int, int]
    warp: bytes
    given_verdict: Verdict | None
    unlabelled: bool = False  # when it was loaded
    raw: dict[str, Box]  # as the label files have them
    boxes: dict[str, Box]  # as they are now, with every edit
    marked: Verdict | None  # the verdict that a fix or an edit has set
    excluded: bool = False
    text_field: str | None = None  # of a sample, if the task has text
    given_text: str | None = None  # by the manifest
    text: str | None = None  # that, or what a fix or an edit has set
    standing: dict[str, list[str]]  # by subject, the fixes that a new one replaces
    conflicts: dict[str, list[str]] = {}  # by subject, the causes of those still open
    unsaved: dict[str, Value] = {}  # by edited subject, its value in the corrections
    settled: list[str] = []  # subjects that get a fix even if their value is the same
    tiles: dict[str, ShownTile] = {}  # by FiftyOne's id
    hidden_tiles: int = 0  # how many more the image has

    @model_validator(mode="after")
    def _read_exclusion_from_tags(self) -> Self:
        if "excluded" not in self.model_fields_set:  # aoi 0.1 kept it only there
            self.excluded = any(EXCLUDE in tile.tags for tile in self.tiles.values())
        return self

    @property
    def box_is_verdict(self) -> bool:
        """Whether a box only stands for the verdict defective, and is no label of its own."""
        return get_task(self.task).reviewing.box_is_verdict

    def set_box(self, subject: str, box: Box | None) -> None:
        """Add, change or (with None) delete a box."""
        if not self.box_is_verdict:
            self.touch(subject)
        if box:
            self.boxes[subject] = box
        else:
            self.boxes.pop(subject, None)

    def set_verdict(self, verdict: Verdict | None) -> None:
        """Mark the image, or with None go back to what the raw data says."""
        self.touch(VERDICT)
        self.marked = verdict

    def set_excluded(self, excluded: bool) -> None:
        """Leave the image out of training and scoring, or take it back in."""
        self.touch(EXCLUDED)
        self.excluded = excluded

    def set_text(self, text: str | None) -> None:
        """Say what is printed in the image, or with None go back to what the manifest says."""
        self.touch(TEXT)
        self.text = text

    def touch(self, subject: str) -> None:
        """Note that `subject` is about to be edited, which settles any conflict over it."""
        self.unsaved.setdefault(subject, self._value(subject))
        if self.conflicts.pop(subject, None):
            self.settled.append(subject)

    def take_fixes(self, who: str, when: str) -> list[Fix]:
        """One fix for each subject that has changed or been settled since the last call."""
        fixes = [
            self._fix(subject, who, when)
            for subject, saved in self.unsaved.items()
            if subject in self.settled or self._value(subject) != saved
        ]
        self.standing |= {fix.subject: [fix.id] for fix in fixes}
        self.unsaved, self.settled = {}, []
        return fixes

    def why_not_clean(self) -> str | None:
        """Explains why an unlabelled image is still so, although some of its tiles are clean."""
        clean = sum(CLEAN in tile.tags for tile in self.tiles.values())
        if not clean or not self.unlabelled or self.boxes or self.marked == "good":
            return None
        total = len(self.tiles) + self.hidden_tiles
        advice = " `aoi review --all-tiles` shows them all." if self.hidden_tiles else ""
        return f"{self.image} stays unlabelled until all {total} tiles are tagged clean.{advice}"

    def _value(self, subject: str) -> Value:
        marks: dict[str, Value] = {VERDICT: self.marked, EXCLUDED: self.excluded, TEXT: self.text}
        return marks.get(subject, self.boxes.get(subject))

    def _fix(self, subject: str, who: str, when: str) -> Fix:
        now, replaces = self._value(subject), tuple(self.standing.get(subject, ()))
        given = {VERDICT: self.given_verdict, TEXT: self.given_text}
        was = given.get(subject, self.raw.get(subject))
        neighbours = [
            other
            for other, box in self.boxes.items()
            if isinstance(now, tuple) and other != subject and overlap(now, box) > SAME_PLACE
        ]
        # Not from the time, so a pull that is repeated after a crash adds nothing.
        fix_id = files.hash_values(self.image_hash, subject, was, now, replaces)[:_ID_DIGITS]
        return Fix(
            subject=subject,
            was=was,
            now=now,
            who=who,
            when=when,
            image_hash=self.image_hash[:HASH_DIGITS],
            replaces=replaces,
            beside=(*neighbours, *self.copies),
            id=fix_id,
        )

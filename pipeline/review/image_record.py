"""The review's record of one image: its labels, and what each of its tiles was last seen to show.

An edit is whatever in a sample has come to differ from this record. The record is stored beside
the samples and needs nothing else, so edits can be saved after a re-tiling or a branch switch.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Self, cast

import numpy as np
from pydantic import BaseModel, ConfigDict, model_validator

from aoi.pipeline.annotations.corrected_image import SAME_PLACE, overlap
from aoi.pipeline.annotations.corrections import (
    EXCLUDED,
    HASH_DIGITS,
    TEXT,
    VERDICT,
    Correction,
    Value,
    Verdict,
)
from aoi.pipeline.annotations.label_tables import settle
from aoi.pipeline.annotations.labelling import ImageLabels
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.review.documents import CLEAN, DEFECTIVE, EXCLUDE
from aoi.pipeline.review.reviewing import Reviewing
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.schema.task import get_task
from aoi.pipeline.system import files

_ID_DIGITS = 10
_SAME_SHARE = 0.6  # the least intersection over the smaller area, for two boxes of one object


def is_same_object(a: Box, b: Box) -> bool:
    """Whether most of the smaller of two boxes lies in the other."""
    corners = np.array([a.xyxy, b.xyxy])
    shared = geometry.areas(geometry.intersection(*corners))
    return bool(shared > _SAME_SHARE * geometry.areas(corners).min())


class ShownLabel(BaseModel):
    """One label as one tile shows it."""

    subject: str  # its box id
    label: str
    corners: list[float]  # in the tile's pixels
    whole: Box  # the unclipped box, in raw-image pixels
    extent: list[float] | None = None  # after an edit, `whole` in the tile's pixels and unclipped
    # The panel that it lies on; None in older records, whose corners are clipped.
    panel: int | None = None
    is_outdated: bool = False  # whether the sample shows something other than what will be saved


class ShownTile(BaseModel):
    """The last known state of one sample. Dictionary keys are FiftyOne's label ids by default."""

    window: list[int]  # x1, y1, x2, y2 in the template
    verdict: str | None
    text: str | None = None
    tags: list[str]  # only the tags that become corrections
    boxes: dict[str, ShownLabel] = {}
    history: dict[str, list[ShownLabel]] = {}  # the earlier states of edited and deleted boxes
    predictions: dict[str, Box] = {}  # every box that can be accepted, in raw-image pixels
    proposed_for: dict[str, str] = {}  # the subject in dispute, for each proposal
    accepted: dict[str, tuple[str, Box | None]] = {}  # the subject, and its box until then
    cleared: dict[str, Box] = {}  # by subject, the boxes that the tag `clean` deleted
    disputes: list[str] = []  # the subjects whose conflicts this tile lists

    @property
    def size(self) -> list[int]:
        """Width and height in pixels."""
        return geometry.sizes(np.array(self.window)).tolist()


class ImageRecord(BaseModel):
    """One image's labels and pending edits in the review.

    A *subject* is what one correction changes: a box id, `verdict`, `excluded` or `text`.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    task: str
    image: str
    image_hash: str
    copies: list[str] = []  # other images with the same hash
    size: tuple[int, int]
    warp: bytes
    template: str | None = None
    given_verdict: Verdict | None
    tagged: str | None = None  # the verdict in its label file
    has_label_file: bool = False
    unlabelled: bool = False  # whether the image was unlabelled when the review loaded it
    raw: dict[str, Box]  # the label files' boxes, by box id
    boxes: dict[str, Box]  # the boxes after all corrections and edits
    marked: Verdict | None  # the verdict that a correction or an edit has set
    was_clean: bool = False  # marked good until a box was added; deleting the box restores that
    excluded: bool = False
    text_field: str | None = None  # the name of the sample's text field, if the task has text
    given_text: str | None = None  # the manifest's text
    text: str | None = None  # `given_text` after corrections and edits; "" if it was emptied
    reading: str | None = None  # what the model read, if that was prefilled for lack of a text
    standing: dict[str, list[str]]  # by subject, the ids of the corrections that a new one replaces
    conflicts: dict[str, list[str]] = {}  # by subject, the messages of its unresolved conflicts
    unsaved: dict[str, Value] = {}  # by edited subject, its value before the edits
    settled: list[str] = []  # subjects whose conflict was resolved; saved even if unchanged
    tiles: dict[str, ShownTile] = {}  # by FiftyOne's sample id
    hidden_tiles: int = 0  # the number of the image's tiles that the review leaves out

    @model_validator(mode="after")
    def _read_exclusion_from_tags(self) -> Self:
        if "excluded" not in self.model_fields_set:  # aoi 0.1 kept it only there
            self.excluded = any(EXCLUDE in tile.tags for tile in self.tiles.values())
        return self

    @property
    def reviewing(self) -> Reviewing:
        """The task's rules for showing an image and reading its edits."""
        return get_task(self.task).reviewing

    @property
    def verdict(self) -> str | None:
        """The corrected verdict, or else the given one, or else the label file's. Ignores boxes."""
        return self.marked or self.given_verdict or self.tagged

    @property
    def frame(self) -> Box:
        """The box around the whole image, which stands for the verdict `defective`."""
        return Box(DEFECTIVE, 0, 0, *self.size)

    @property
    def saved_boxes(self) -> dict[str, Box]:
        """`boxes` without the whole-image box that only stands for the verdict `defective`."""
        is_saved = self.reviewing.is_saved
        return {subject: box for subject, box in self.boxes.items() if is_saved(subject)}

    @property
    def offers(self) -> dict[str, Box]:
        """Every box that can be accepted, by its id in each tile that shows it."""
        return {key: box for tile in self.tiles.values() for key, box in tile.predictions.items()}

    def unlabelled_offers(self, scores: Mapping[str, float], classes: Collection[str]) -> list[str]:
        """The ids among `scores` that can be accepted in bulk: of a known class, and on no label.

        Of several overlapping boxes, the one with the highest score is taken.
        """
        offers, limit = self.offers, get_task(self.task).scoring.match.iou
        taken: dict[str, Box] = {}
        for key in sorted(offers.keys() & scores.keys(), key=lambda key: (-scores[key], key)):
            box = offers[key]
            others = [*self.boxes.values(), *(other for other in taken.values() if other != box)]
            is_free = not any(
                overlap(box, other) > limit or is_same_object(box, other) for other in others
            )
            if is_free and self.as_label(box).label in classes:
                taken[key] = box
        return list(taken)

    def as_label(self, box: Box) -> Box:
        """The label that a drawn or accepted box becomes; a verdict task renames it `defective`."""
        return self.reviewing.as_label(self, box)

    def labels(self) -> ImageLabels:
        """What the tables `labels` and `boxes` will have once the edits are saved."""
        size = {"width": self.size[0], "height": self.size[1]}
        row = {"given_verdict": self.given_verdict, "template": self.template, **size}
        boxes = self.saved_boxes or ({} if self.has_label_file else None)
        verdict = self.marked or self.given_verdict
        labels = settle(get_task(self.task), cast(ImageRow, row), boxes, verdict, self.tagged)
        return replace(labels, state="excluded") if self.excluded else labels

    def set_box(self, subject: str, box: Box | None) -> None:
        """Add, change or (with None) delete a box."""
        if self.reviewing.is_saved(subject):
            self.touch(subject)
        if box:
            self.boxes[subject] = box
        else:
            self.boxes.pop(subject, None)

    def set_verdict(self, verdict: Verdict | None) -> None:
        """Set the verdict; `good` deletes all boxes. None goes back to the raw data's verdict."""
        self.touch(VERDICT)
        self.marked, self.was_clean = verdict, False
        if verdict == "good":
            for subject in self.saved_boxes:
                self.set_box(subject, None)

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

    def take_corrections(self, who: str, when: str) -> list[Correction]:
        """A correction for each subject changed or settled since the last call, which it resets."""
        corrections = [
            self._correction(subject, who, when)
            for subject, saved in self.unsaved.items()
            if subject in self.settled or self._value(subject) != saved
        ]
        self.standing |= {correction.subject: [correction.id] for correction in corrections}
        self.unsaved, self.settled = {}, []
        return corrections

    def why_not_clean(self) -> str | None:
        """A message if an image stays unlabelled because only some tiles are tagged clean."""
        clean = sum(CLEAN in tile.tags for tile in self.tiles.values())
        if not clean or not self.unlabelled or self.boxes or self.marked == "good":
            return None
        total = len(self.tiles) + self.hidden_tiles
        advice = " `aoi review --all-tiles` shows them all." if self.hidden_tiles else ""
        return f"{self.image} stays unlabelled until all {total} tiles are tagged clean.{advice}"

    def _value(self, subject: str) -> Value:
        marks: dict[str, Value] = {VERDICT: self.marked, EXCLUDED: self.excluded, TEXT: self.text}
        return marks.get(subject, self.boxes.get(subject))

    def _correction(self, subject: str, who: str, when: str) -> Correction:
        now, replaces = self._value(subject), tuple(self.standing.get(subject, ()))
        given = {VERDICT: self.given_verdict, TEXT: self.given_text}
        was = given.get(subject, self.raw.get(subject))
        neighbours = [
            other
            for other, box in self.boxes.items()
            if isinstance(now, tuple) and other != subject and overlap(now, box) > SAME_PLACE
        ]
        # The id does not hash the time, so a pull that is repeated after a crash adds nothing.
        correction_id = files.hash_values(self.image_hash, subject, was, now, replaces)[:_ID_DIGITS]
        return Correction(
            subject=subject,
            was=was,
            now=now,
            who=who,
            when=when,
            image_hash=self.image_hash[:HASH_DIGITS],
            replaces=replaces,
            beside=(*neighbours, *self.copies),
            id=correction_id,
        )

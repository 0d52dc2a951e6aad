"""Edits where a box stands for a verdict: on a photo of anomalies, and on a frame of a code."""

from itertools import count
from pathlib import Path

import numpy as np
import pytest

from aoi.pipeline.annotations.corrections import read_corrections
from aoi.pipeline.annotations.label_tables import annotate
from aoi.pipeline.annotations.reading import RawLabels
from aoi.pipeline.geometry.boxes import XYXY, Box
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.review import panels
from aoi.pipeline.review.documents import new_detection
from aoi.pipeline.review.image_record import ImageRecord, ShownTile
from aoi.pipeline.schema.params import OneClass
from aoi.pipeline.schema.task import get_task
from tests.helpers import Folder
from tests.review.editing import LEFT, Scan

MASK, FRAME, DRAWN = (20, 10, 60, 40), (0, 0, 200, 100), (100, 50, 130, 80)


class Photo(Scan):
    """One sample, whose fixes go through the stage `annotate`."""

    def __init__(self, samples, verdict, mask=None, task="anomalies", tagged=None, **record):
        self.samples, self.at_once, self.clock, self.refusals = samples, True, count(), []
        self.task, self.all_corrections = get_task(task), []
        text = [("text", record["given_text"])] if record.get("given_text") else []
        self.row = {"image": "a", "hash": "h", "width": 200, "height": 100, "columns": text}
        self.row["given_verdict"] = verdict
        self.raw = RawLabels()
        if mask:
            self.raw.boxes["a"], self.raw.sources["a"] = {"m": Box("scratch", *mask)}, "mask.png"
        if tagged:
            self.raw.tagged["a"] = tagged
        shown = {"verdict": FRAME} if "defective" in (verdict, tagged) else {}
        self.baseline = ImageRecord(
            task=task,
            image="a",
            image_hash="h",
            size=(200, 100),
            warp=Warp.rigid((200, 100), np.eye(2, 3)).to_bytes(),
            given_verdict=verdict,
            tagged=tagged,
            has_label_file=bool(mask),
            raw=self.raw.boxes.get("a", {}),
            boxes={s: ("defective", *box) for s, box in ({"m": mask} if mask else shown).items()},
            marked=None,
            standing={},
            text_field="text",
            text=record.get("given_text"),
            **record,
        )
        text = record.get("given_text") or record.get("reading")
        self.baseline.tiles[str(LEFT)] = ShownTile(
            window=FRAME, verdict=None, text=text, tags=[], predictions={"p": ("no part", *DRAWN)}
        )
        samples.delete_many({})
        layers = {"predictions": {"detections": [{"_id": "p"}]}, "ground_truth": {"detections": []}}
        samples.insert_one({"_id": LEFT, "tags": [], "text": text, **layers})
        self.show()

    def place(self, corners):
        return panels.to_relative(corners, 200, 100, self.task)

    def draw(self, tile, corners):
        box = new_detection("defective", self.place(corners))
        self.edit(tile, {"$push": {"ground_truth.detections": box}})

    def move(self, tile, corners):
        self.edit(tile, {"$set": {"ground_truth.detections.0.bounding_box": self.place(corners)}})

    def saved(self):
        """The verdict and the box in the tables, which must be those that the sample shows."""
        self.pull()
        self.all_corrections += self.corrections
        done = annotate([self.row], self.raw, {"a": self.all_corrections}, OneClass(), self.task)
        assert done.conflicts == done.findings == []
        (self.label,) = done.labels.to_dict("records")
        verdict = self.label["verdict"] if isinstance(self.label["verdict"], str) else None
        sample, boxes = self.stored()[str(LEFT)], [*map(tuple, done.boxes[XYXY].to_numpy())]
        assert (sample["state"], sample.get("verdict")) == (self.label["state"], verdict)
        if len(self.boxes(LEFT)) < 2:
            shown = [box["bounding_box"] for box in self.boxes(LEFT)]
            assert shown == [pytest.approx(self.place(box)) for box in boxes]
        return verdict, *boxes


@pytest.mark.parametrize("verdict", ["defective", None])
def test_a_photo_with_a_mask_can_be_marked_clean_and_back(samples, verdict):
    photo = Photo(samples, verdict, MASK)
    photo.tag(LEFT, "clean")
    assert photo.saved() == ("good",)
    photo.untag(LEFT, "clean")
    assert photo.saved() == ("defective", MASK)


def test_a_stored_clean_on_a_photo_with_a_mask_is_no_conflict():
    stored = Path(__file__).parents[1] / "stored/1-review"
    corrections, _ = read_corrections(stored / "corrections")
    task = get_task("anomalies")
    folder = Folder(stored / "raw", task=task)
    labels = annotate([*folder.images.values()], folder.raw, corrections, OneClass(), task)
    assert labels.conflicts == [] and labels.labels["state"].tolist() == ["clean"]


@pytest.mark.parametrize("verdict", ["defective", "good", None])
def test_a_box_drawn_on_a_photo_is_saved_and_its_undo_restores_the_verdict(samples, verdict):
    photo = Photo(samples, verdict)
    before = photo.saved()
    photo.draw(LEFT, DRAWN)
    assert photo.saved() == ("defective", DRAWN)
    photo.move(LEFT, MASK)
    assert photo.saved() == ("defective", MASK)
    photo.delete(LEFT)
    assert photo.saved() == before


def test_a_masks_box_can_be_moved_and_joined_by_another(samples):
    photo = Photo(samples, "defective", MASK)
    photo.move(LEFT, (25, 15, 65, 45))
    assert photo.saved() == ("defective", (25, 15, 65, 45))
    photo.draw(LEFT, DRAWN)
    assert photo.saved() == ("defective", (25, 15, 130, 80)) and len(photo.boxes(LEFT)) == 2


def test_the_frame_of_a_defective_photo_can_be_pulled_in_around_the_fault(samples):
    photo = Photo(samples, "defective")
    photo.move(LEFT, DRAWN)
    assert photo.saved() == ("defective", DRAWN)
    photo.move(LEFT, FRAME)
    assert photo.saved() == ("defective", FRAME) and photo.baseline.saved_boxes == {}


@pytest.mark.parametrize(
    "start",
    [
        {"verdict": "defective"},
        {"verdict": "defective", "mask": MASK},
        {"verdict": None, "mask": MASK},
        {"verdict": None, "tagged": "defective"},
        {"verdict": "defective", "task": "codes"},
    ],
)
def test_deleting_the_given_box_makes_an_image_good_until_it_is_undone(samples, start):
    photo = Photo(samples, **start)
    before, boxes = photo.saved(), photo.boxes(LEFT)
    photo.delete(LEFT)
    assert photo.saved() == ("good",)
    photo.restore(LEFT, boxes)
    assert photo.saved() == before and photo.baseline.marked is None


@pytest.mark.parametrize(("task", "box"), [("anomalies", DRAWN), ("codes", FRAME)])
def test_an_accepted_call_of_any_name_makes_an_image_defective(samples, task, box):
    photo = Photo(samples, "good", task=task)
    photo.accept(LEFT)
    assert photo.saved() == ("defective", box)
    photo.accept(LEFT, [])
    assert photo.saved() == ("good",)


def test_a_box_on_a_code_is_shown_as_the_verdict_that_it_is_saved_as(samples):
    frame = Photo(samples, "good", task="codes")
    for edit in (frame.draw, frame.move, frame.draw):
        edit(LEFT, DRAWN)
        assert frame.saved() == ("defective", FRAME) and len(frame.boxes(LEFT)) == 1
    frame.delete(LEFT)
    assert frame.saved() == ("good",)


@pytest.mark.parametrize(
    ("start", "typed", "corrections", "known"),
    [
        ({"reading": "A1"}, ["A1x", "", "A1"], [], None),
        ({"reading": ""}, ["x", None], [], None),
        ({"given_text": "B2"}, ["B", "B2 "], [], "B2"),
        ({"reading": "A1"}, ["A", "A7"], ["A7"], "A7"),
        ({"given_text": "B2"}, [" "], [""], None),
        ({"given_text": "B2"}, [None], [""], None),
    ],
)
def test_a_text_is_corrected_only_if_it_is_left_changed(samples, start, typed, corrections, known):
    frame = Photo(samples, "good", task="codes", **start)
    for text in typed:
        frame.edit(LEFT, {"$set": {"text": text}})
    frame.saved()
    assert [correction.now for correction in frame.corrections] == corrections
    assert (frame.label["text"] if isinstance(frame.label["text"], str) else None) == known

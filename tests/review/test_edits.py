"""Edits to two overlapping tiles of a scan that is turned a quarter against its template."""

import json
from copy import deepcopy
from datetime import datetime, timedelta
from itertools import count

import numpy as np
import pymongo
import pytest
from bson import ObjectId

from aoi.pipeline.review import panels
from aoi.pipeline.review.baseline import Baseline, ShownTile
from aoi.pipeline.review.documents import idle_tags, new_detection
from aoi.pipeline.review.edits import read_edits
from aoi.pipeline.review.mirror import mirror
from aoi.pipeline.scans.warp import Warp
from aoi.pipeline.tasks.defects import TASK as DEFECTS
from tests.review.driving import boxes_of

WARP = Warp.rigid((1200, 640), np.array([[0.0, -1, 639], [1, 0, 0]]))
LEFT, RIGHT = ObjectId(), ObjectId()
OFFSETS = {LEFT: 0, RIGHT: 560}
BOX = (580, 100, 620, 130)


def raw(x1, y1, x2, y2, label="open"):
    return label, 640 - y2, x1, 640 - y1, x2


def place(corners):
    return panels.to_relative([float(edge) for edge in corners], 640, 640, DEFECTS)


class Scan:
    """With `at_once` each edit is read as it is made, as in the App; else as a script's are."""

    def __init__(self, samples, at_once, box=BOX, offers=((570, 300, 600, 330),), **record):
        self.samples, self.at_once, self.clock = samples, at_once, count()
        boxes = {"b": raw(*box)} if box else {}
        self.baseline = Baseline(
            **{"task": "defects", "given_verdict": None, "marked": None, "standing": {}} | record,
            image="a.png",
            image_hash="h",
            size=(640, 1200),
            warp=WARP.to_bytes(),
            raw=boxes,
            boxes=boxes,
            unlabelled=not boxes,
        )
        samples.delete_many({})
        for tile, x in OFFSETS.items():
            offered = {ObjectId(): raw(*offer, "spur") for offer in offers}
            self.baseline.tiles[str(tile)] = ShownTile(
                window=[x, 0, x + 640, 640],
                verdict=None,
                tags=[],
                predictions={str(key): box for key, box in offered.items()},
            )
            layer = {"detections": [{"_id": key} for key in offered]}
            samples.insert_one({"_id": tile, "tags": [], "predictions": layer})
        self.show()

    def stored(self):
        return {str(sample["_id"]): sample for sample in self.samples.find()}

    def show(self):
        for updates in mirror(self.baseline, self.stored()).values():
            self.samples.bulk_write(updates)

    def read(self):
        self.baseline = Baseline.model_validate_json(self.baseline.model_dump_json())
        read_edits(self.baseline, self.stored())
        self.show()

    def edit(self, tile, change):
        stamp = {"last_modified_at": datetime(2026, 1, 1) + timedelta(seconds=next(self.clock))}
        self.samples.update_one({"_id": tile}, change | {"$set": change.get("$set", {}) | stamp})
        if self.at_once:
            self.read()

    def draw(self, tile, corners):
        self.edit(
            tile, {"$push": {"ground_truth.detections": new_detection("open", place(corners))}}
        )

    def move(self, tile, corners):
        self.edit(tile, {"$set": {"ground_truth.detections.0.bounding_box": place(corners)}})

    def delete(self, tile):
        self.edit(tile, {"$set": {"ground_truth.detections": []}})

    def tag(self, tile, tag, action="$addToSet"):
        self.edit(tile, {action: {"tags": tag}})

    def untag(self, tile, tag):
        self.tag(tile, tag, "$pull")

    def accept(self, tile, tags=("Accept",)):
        self.edit(tile, {"$set": {"predictions.detections.$[].tags": tags}})

    def tags(self):
        return [sample["tags"] for sample in self.stored().values()]

    def pull(self):
        self.read()
        self.fixes = self.baseline.take_fixes("tester", "now")
        self.read()
        assert self.baseline.take_fixes("tester", "later") == []
        return [fix.now for fix in self.fixes]


@pytest.fixture(scope="module")
def samples(mongodb):
    with pymongo.MongoClient(mongodb) as client:
        yield client.edits.samples


@pytest.fixture(params=[True, False], ids=["app", "script"])
def scan_with(samples, request):
    return lambda *arguments, **options: Scan(samples, request.param, *arguments, **options)


@pytest.fixture
def scan(scan_with):
    return scan_with()


def test_no_edit_is_no_fix_and_neither_is_one_that_was_taken_back(scan):
    assert scan.pull() == []
    scan.tag(LEFT, "clean")
    scan.untag(LEFT, "clean")
    scan.move(LEFT, (570, 90, 610, 120))
    scan.move(LEFT, BOX)
    assert scan.pull() == []


def test_a_box_in_two_tiles_stays_one_box(scan):
    scan.move(RIGHT, (25, 110, 65, 140))
    scan.edit(LEFT, {"$set": {"ground_truth.detections.0.label": "short"}})
    assert scan.pull() == [raw(585, 110, 625, 140, "short")]
    for tile, x in OFFSETS.items():
        (box,) = boxes_of(scan.stored()[str(tile)])
        assert box["label"] == "short"
        assert box["bounding_box"] == pytest.approx(place((585 - x, 110, 625 - x, 140)))
    (first,) = scan.fixes
    scan.delete(LEFT)
    assert scan.pull() == [None] and boxes_of(scan.stored()[str(RIGHT)]) == []
    assert scan.fixes[0].replaces == (first.id,) and first.was == raw(*BOX)


@pytest.mark.parametrize("order", [1, -1])
def test_the_later_of_two_resizings_holds(scan, order):
    edits = [(RIGHT, (25, 110, 75, 140)), (LEFT, (570, 90, 610, 150))][::order]
    for tile, corners in edits:
        scan.move(tile, corners)
    assert scan.pull() == [raw(*np.add(corners, [OFFSETS[tile], 0] * 2))]


@pytest.mark.parametrize(
    ("shown", "whole"),
    [((590, 100, 640, 140), (590, 100, 700, 140)), ((570, 105, 630, 135), (570, 105, 690, 135))],
)
def test_editing_a_cut_box_keeps_the_part_out_of_sight(scan_with, shown, whole):
    scan = scan_with((580, 100, 700, 130))
    scan.move(LEFT, shown)
    assert scan.pull() == [raw(*whole)]


def test_one_defect_drawn_in_both_tiles_or_on_the_difference_panel_is_one_box(samples):
    scan = Scan(samples, at_once=False)
    scan.draw(LEFT, (600, 400, 640, 430))
    scan.draw(RIGHT, np.add((40, 400, 110, 430), [1312, 0, 1312, 0]))
    assert scan.pull() == [raw(600, 400, 670, 430)]


def test_accepting_a_prediction_twice_adds_it_once_and_can_be_undone(scan):
    for tags, fixes in ((["Accept"], [raw(570, 300, 600, 330, "spur")]), ([], [None])):
        scan.accept(LEFT, tags)
        scan.accept(RIGHT, tags)
        assert scan.pull() == fixes


def test_taking_back_several_accepted_predictions_restores_the_label_that_they_replaced(scan_with):
    scan = scan_with(offers=[(581, 100, 620, 130), (582, 100, 620, 130)])
    scan.accept(LEFT)
    assert scan.pull() == [raw(582, 100, 620, 130, "spur")]
    scan.accept(LEFT, [])
    assert scan.pull() == [raw(*BOX)]


def test_a_box_drawn_on_a_clean_scan_ends_that(scan):
    scan.tag(LEFT, "clean")
    scan.tag(LEFT, "exclude")
    assert scan.pull() == [None, "good", True] and scan.tags() == [
        ["clean", "exclude"],
        ["exclude"],
    ]
    scan.untag(RIGHT, "exclude")
    scan.draw(LEFT, (10, 10, 40, 40))
    assert set(scan.pull()) == {raw(10, 10, 40, 40), False, None} and scan.tags() == [[], []]


def test_removing_clean_brings_its_boxes_back(scan):
    scan.tag(LEFT, "clean")
    scan.pull()
    scan.untag(LEFT, "clean")
    assert scan.pull() == [raw(*BOX), None]


def test_defective_after_clean_holds_when_clean_is_removed_later(scan):
    scan.tag(LEFT, "clean")
    scan.pull()
    scan.tag(LEFT, "defective")
    assert scan.pull() == [raw(*BOX), "defective"]
    scan.untag(LEFT, "clean")
    assert scan.pull() == [] and scan.baseline.marked == "defective"


def test_clean_after_defective_and_after_a_new_box_holds(scan):
    scan.tag(LEFT, "defective")
    scan.draw(LEFT, (10, 10, 40, 40))
    scan.tag(LEFT, "clean")
    assert set(scan.pull()) == {None, "good"} and scan.baseline.boxes == {}
    assert scan.tags() == [["clean"], []]


@pytest.mark.parametrize(("hidden", "fixes"), [(0, ["good"]), (30, [])])
def test_an_unlabelled_scan_is_clean_only_when_every_tile_is(scan_with, hidden, fixes):
    scan = scan_with(None, hidden_tiles=hidden)
    scan.tag(LEFT, "clean")
    assert scan.pull() == [] and f"all {2 + hidden} tiles" in scan.baseline.why_not_clean()
    scan.tag(RIGHT, "Good")
    assert scan.pull() == fixes


def test_a_clean_tile_leaves_alone_the_boxes_that_it_does_not_show(scan_with):
    scan = scan_with((900, 100, 950, 130))
    scan.tag(LEFT, "clean")
    assert scan.pull() == []
    scan.tag(RIGHT, "clean")
    assert scan.pull() == [None, "good"]


def test_settled_keeps_what_is_shown_and_replaces_both_sides(scan_with):
    scan = scan_with(standing={"b": ["ann", "bob"]}, conflicts={"b": ["they disagree"]})
    scan.baseline.tiles[str(LEFT)].disputes = ["b"]
    scan.show()
    assert scan.stored()[str(LEFT)]["conflicts"] == ["they disagree"]
    scan.tag(LEFT, "settled")
    assert scan.pull() == [raw(*BOX)] and scan.fixes[0].replaces == ("ann", "bob")
    assert scan.stored()[str(LEFT)]["conflicts"] == []


def test_a_pull_repeated_after_a_crash_gives_the_same_ids(scan):
    scan.draw(LEFT, (10, 10, 40, 40))
    before = deepcopy(scan.baseline)
    scan.pull()
    read_edits(before, scan.stored())
    assert [fix.id for fix in before.take_fixes("someone else", "later")] == [scan.fixes[0].id]


def test_edits_left_in_a_database_of_the_first_release_are_read(scan):
    scan.tag(LEFT, "exclude")
    scan.pull()
    keys = [
        "task",
        "image",
        "image_hash",
        "size",
        "warp",
        "given_verdict",
        "marked",
        "raw",
        "boxes",
    ]
    tile_keys = {"__all__": {"window", "verdict", "tags", "boxes", "predictions", "accepted"}}
    old = scan.baseline.model_dump_json(
        include=dict.fromkeys([*keys, "standing"], True) | {"tiles": tile_keys}
    )
    assert "excluded" not in json.loads(old)
    scan.baseline = Baseline.model_validate_json(old)
    scan.move(LEFT, (570, 90, 610, 120))
    scan.untag(LEFT, "exclude")
    assert scan.pull() == [raw(570, 90, 610, 120), False]


def test_a_tag_in_the_wrong_place_is_pointed_out():
    sample = {
        "tags": ["accept", "clean", "claen"],
        "predictions": {"detections": [{"tags": ["accept", "exclude"]}]},
    }
    assert idle_tags(sample) == [
        "'accept' on a sample",
        "'claen' on a sample",
        "'exclude' in predictions",
    ]

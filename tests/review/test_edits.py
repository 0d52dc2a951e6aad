"""Edits to two overlapping tiles of a scan that is turned a quarter against its template."""

import json
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
from bson import json_util

from aoi.pipeline.review import panels
from aoi.pipeline.review.documents import ineffective_tags
from aoi.pipeline.review.edits import read_edits
from aoi.pipeline.review.image_record import ImageRecord
from aoi.pipeline.tasks.defects import TASK as DEFECTS
from tests.review.driving import boxes_of
from tests.review.editing import BOX, LEFT, OFFSETS, RIGHT, Scan, place, raw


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
    (first,) = scan.corrections
    scan.delete(LEFT)
    assert scan.pull() == [None] and boxes_of(scan.stored()[str(RIGHT)]) == []
    assert scan.corrections[0].replaces == (first.id,) and first.was == raw(*BOX)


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


CUT = (580, 100, 700, 130)  # the left tile ends at 640


@pytest.mark.parametrize("has_box_id", [True, False])
def test_delete_and_undo_at_a_tiles_edge_bring_back_the_whole_box(samples, has_box_id):
    scan = Scan(samples, True, CUT)
    (box,), (whole,) = scan.boxes(LEFT), scan.boxes(RIGHT)
    scan.delete(LEFT)
    assert scan.boxes(RIGHT) == []
    scan.restore(LEFT, [box if has_box_id else box | {"box_id": None}])
    assert scan.pull() == []
    assert [own["bounding_box"] for own in scan.boxes(RIGHT)] == [whole["bounding_box"]]


def test_an_undo_in_both_tiles_leaves_one_box(samples):
    scan = Scan(samples, True, CUT)
    for tile in (LEFT, RIGHT):
        before = scan.boxes(tile)
        scan.delete(tile)
        scan.restore(tile, before)
    scan.restore(RIGHT, [])
    scan.restore(RIGHT, before)
    assert scan.pull() == [] and [len(scan.boxes(tile)) for tile in OFFSETS] == [1, 1]


@pytest.mark.parametrize("step", [(30, 0), (59.6, 7), (-30, 0), (50, -20)])
@pytest.mark.parametrize("box", [BOX, CUT])
def test_a_box_that_is_moved_across_a_tiles_edge_keeps_its_size(scan_with, box, step):
    scan = scan_with(box)
    scan.move(LEFT, np.minimum(box, 640) + np.tile(step, 2))
    assert scan.pull() == [pytest.approx(raw(*np.add(box, step * 2)))]


def test_a_cut_box_that_is_moved_into_the_tile_shows_more_of_itself(scan_with):
    scan = scan_with(CUT)
    scan.move(LEFT, (480, 100, 540, 130))
    assert scan.pull() == [raw(480, 100, 600, 130)]
    assert scan.boxes(LEFT)[0]["bounding_box"] == pytest.approx(place((480, 100, 600, 130)))


@pytest.mark.parametrize("seed", range(8))
def test_any_run_of_edits_that_is_undone_step_by_step_leaves_no_fix(samples, seed):
    rng, scan, undo = np.random.default_rng(seed), Scan(samples, True, CUT), []
    for _ in range(5):
        undo.append(scan.boxes(LEFT))
        corners, _ = panels.from_relative(undo[-1][0]["bounding_box"], 640, 640, DEFECTS, 0)
        steps = rng.uniform(-25, 25, 2)
        scan.move(LEFT, corners + (np.tile(steps, 2) if rng.random() < 0.6 else [0, 0, *steps / 3]))
    undo.append(scan.boxes(LEFT))
    scan.delete(LEFT)
    for boxes in reversed(undo):
        scan.restore(LEFT, boxes)
    assert scan.pull() == []


def test_only_the_images_border_cuts_a_box_and_moving_back_mends_it(samples):
    scan = Scan(samples, True)
    scan.move(LEFT, (580, -10, 620, 20))
    assert scan.baseline.boxes == {"b": raw(580, 0, 620, 20)}
    scan.move(LEFT, (580, 50, 620, 80))
    assert scan.pull() == [raw(580, 50, 620, 80)]


@pytest.mark.parametrize(
    "corners", [(580, 100, 580.4, 130), (580, -29.6, 620, 0.4), (580, 700, 620, 730)]
)
def test_a_sliver_is_refused_and_taken_off_the_sample(scan, corners):
    before = scan.boxes(LEFT)
    scan.move(LEFT, corners)
    scan.draw(LEFT, np.subtract(corners, [300, 0, 300, 0]))
    assert scan.pull() == [] and len(scan.refusals) == 2
    assert [box["bounding_box"] for box in scan.boxes(LEFT)] == [before[0]["bounding_box"]]


def test_a_box_may_move_to_another_panel_but_never_wraps_around(scan):
    scan.move(LEFT, (670, 100, 710, 130))  # at the left of the template's panel
    assert scan.pull() == [] and scan.refusals == ["some of a box must stay on its tile"]
    scan.move(LEFT, np.add(BOX, [1312 + 5, 0] * 2))
    assert scan.pull() == [raw(585, 100, 625, 130)]


def test_a_label_that_is_thin_already_can_be_moved(scan_with):
    scan = scan_with((580, 100, 581, 130))
    scan.move(LEFT, (590, 100, 591, 130))
    assert scan.pull() == [raw(590, 100, 591, 130)]
    for corners in (BOX, (580, 100, 581, 130)):
        scan.move(LEFT, corners)
        assert scan.pull() == [raw(*corners)]


def test_a_box_over_the_edge_in_an_older_database_is_no_new_edit():
    stored = Path(__file__).parents[1] / "stored/1-review"
    baseline = ImageRecord.model_validate_json((stored / "record.json").read_text())
    sample = json_util.loads((stored / "sample.json").read_text())
    assert read_edits(baseline, {str(sample["_id"]): sample}) == []
    assert baseline.take_corrections("tester", "now") == []


def test_of_predictions_that_are_accepted_together_the_highest_score_holds(scan_with):
    scan = scan_with(offers=[(581, 100, 620, 130), (582, 100, 620, 130)])
    scores = {f"predictions.detections.{n}.confidence": s for n, s in enumerate((0.67, 0.14))}
    scan.edit(LEFT, {"$set": scores})
    scan.accept(LEFT)
    assert scan.pull() == [raw(581, 100, 620, 130, "spur")]


def test_accepting_whole_tiles_takes_only_the_best_prediction_where_no_label_is(scan_with):
    scores = {
        (581, 100, 620, 130): 0.9,  # on the label
        (590, 110, 600, 120): 0.9,  # within it
        (570, 300, 600, 330): 0.5,
        (571, 300, 600, 330): 0.6,
    }
    baseline = scan_with(offers=scores).baseline
    by_box = {raw(*box, "spur"): score for box, score in scores.items()}
    by_id = {key: by_box[box] for key, box in baseline.offers.items()}
    taken = baseline.unlabelled_offers(by_id, ["open", "spur"])
    assert [baseline.offers[key] for key in taken] == [raw(571, 300, 600, 330, "spur")] * 2
    assert baseline.unlabelled_offers(by_id, ["open"]) == []


def test_every_tile_shows_the_state_and_verdict_that_will_be_saved(scan):
    def shown():
        assert scan.pull() != []
        return {(tile["state"], tile["verdict"]) for tile in scan.stored().values()}

    scan.tag(LEFT, "clean")
    assert shown() == {("clean", "good")}
    scan.tag(RIGHT, "exclude")
    assert shown() == {("excluded", "good")}
    scan.untag(LEFT, "exclude")
    scan.untag(LEFT, "clean")
    assert shown() == {("labelled", "defective")}


def test_a_scan_is_clean_again_when_the_box_that_ended_that_is_taken_back(samples):
    scan = Scan(samples, True, None)
    scan.tag(LEFT, "clean")
    scan.tag(RIGHT, "clean")
    assert scan.pull() == ["good"]
    scan.draw(LEFT, (10, 10, 40, 40))
    scan.delete(LEFT)
    assert scan.pull() == [] and scan.tags() == [["clean"], ["clean"]]


def test_one_defect_drawn_in_both_tiles_or_on_the_difference_panel_is_one_box(samples):
    scan = Scan(samples, at_once=False)
    scan.draw(LEFT, (600, 400, 640, 430))
    scan.draw(RIGHT, np.add((40, 400, 110, 430), [1312, 0, 1312, 0]))
    assert scan.pull() == [raw(600, 400, 670, 430)]


def test_accepting_a_prediction_twice_adds_it_once_and_can_be_undone(scan):
    for tags, corrections in ((["Accept"], [raw(570, 300, 600, 330, "spur")]), ([], [None])):
        scan.accept(LEFT, tags)
        scan.accept(RIGHT, tags)
        assert scan.pull() == corrections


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


@pytest.mark.parametrize(("hidden", "corrections"), [(0, ["good"]), (30, [])])
def test_an_unlabelled_scan_is_clean_only_when_every_tile_is(scan_with, hidden, corrections):
    scan = scan_with(None, hidden_tiles=hidden)
    scan.tag(LEFT, "clean")
    assert scan.pull() == [] and f"all {2 + hidden} tiles" in scan.baseline.why_not_clean()
    scan.tag(RIGHT, "Good")
    assert scan.pull() == corrections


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
    assert scan.pull() == [raw(*BOX)] and scan.corrections[0].replaces == ("ann", "bob")
    assert scan.stored()[str(LEFT)]["conflicts"] == []


def test_a_pull_repeated_after_a_crash_gives_the_same_ids(scan):
    scan.draw(LEFT, (10, 10, 40, 40))
    before = deepcopy(scan.baseline)
    scan.pull()
    read_edits(before, scan.stored())
    assert [correction.id for correction in before.take_corrections("someone else", "later")] == [
        scan.corrections[0].id
    ]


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
    scan.baseline = ImageRecord.model_validate_json(old)
    scan.move(LEFT, (570, 90, 610, 120))
    scan.untag(LEFT, "exclude")
    assert scan.pull() == [raw(570, 90, 610, 120), False]


def test_a_tag_in_the_wrong_place_is_pointed_out():
    sample = {
        "tags": ["accept", "clean", "claen"],
        "predictions": {"detections": [{"tags": ["accept", "exclude"]}]},
    }
    assert ineffective_tags(sample) == [
        "'accept' on a sample",
        "'claen' on a sample",
        "'exclude' in predictions",
    ]

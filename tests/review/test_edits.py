"""Edits to two overlapping tiles of a scan that is turned a quarter against its template."""

from copy import deepcopy

import numpy as np
import pytest

from aoi.pipeline.review import panels
from aoi.pipeline.review.baseline import Baseline, Shown, ShownTile
from aoi.pipeline.review.edits import collect_fixes, idle_tags
from aoi.pipeline.scans.warp import Warp
from aoi.pipeline.tasks import DEFECTS

WARP = Warp.rigid((1200, 640), np.array([[0.0, -1, 639], [1, 0, 0]]))
OFFSETS = {"left": 0, "right": 560}


def raw(x1, y1, x2, y2, label="open"):
    return label, 640 - y2, x1, 640 - y1, x2


class Review:
    def __init__(self, box=(580, 100, 620, 130)):
        boxes = {"b": raw(*box)}
        self.baseline = Baseline(
            task="defects",
            image="a.png",
            image_hash="h",
            size=(640, 1200),
            warp=WARP.to_bytes(),
            given_verdict=None,
            marked=None,
            raw=boxes,
            boxes=boxes,
            standing={},
        )
        self.samples = {}
        for tile, x in OFFSETS.items():
            shown = Shown(
                subject="b",
                label="open",
                whole=raw(*box),
                corners=np.clip(np.subtract(box, [x, 0, x, 0]), 0, 640),
            )
            self.baseline.tiles[tile] = ShownTile(
                window=[x, 0, x + 640, 640],
                verdict="defective",
                tags=[],
                boxes={tile: shown},
                predictions={f"p-{tile}": raw(570, 300, 600, 330, "spur")},
            )
            self.samples[tile] = {"verdict": "defective", "ground_truth": {"detections": []}}
            self.samples[tile]["predictions"] = {"detections": [{"_id": f"p-{tile}"}]}
            self.draw(tile, shown.corners, key=tile)

    def boxes(self, tile):
        return self.samples[tile]["ground_truth"]["detections"]

    def draw(self, tile, corners, key="new", label="open"):
        self.boxes(tile).append(
            {
                "_id": key,
                "label": label,
                "bounding_box": panels.to_relative(corners, 640, 640, DEFECTS),
            }
        )

    def move(self, tile, corners):
        self.boxes(tile)[0]["bounding_box"] = panels.to_relative(corners, 640, 640, DEFECTS)

    def pull(self):
        self.fixes = collect_fixes(self.baseline, self.samples, "tester", "now")
        assert collect_fixes(self.baseline, self.samples, "tester", "later") == []
        return [fix.now for fix in self.fixes]


def test_no_edit_is_no_fix():
    assert Review().pull() == []


def test_a_box_in_two_tiles_stays_one_box():
    review = Review()
    review.move("right", (25, 110, 65, 140))
    review.boxes("left")[0]["label"] = "short"
    assert review.pull() == [raw(585, 110, 625, 140, "short")]
    first = review.fixes[0]
    review.boxes("left").clear()
    assert (
        review.pull() == [None]
        and review.fixes[0].replaces == (first.id,)
        and first.was == raw(580, 100, 620, 130)
    )


def test_two_different_moves_are_both_kept():
    review = Review()
    review.move("right", (25, 110, 65, 140))
    review.move("left", (570, 90, 610, 120))
    assert sorted(review.pull()) == sorted([raw(585, 110, 625, 140), raw(570, 90, 610, 120)])


@pytest.mark.parametrize(
    ("shown", "whole"),
    [((590, 100, 640, 140), (590, 100, 700, 140)), ((570, 105, 630, 135), (570, 105, 690, 135))],
)
def test_editing_a_cut_box_keeps_the_part_out_of_sight(shown, whole):
    review = Review((580, 100, 700, 130))
    review.move("left", shown)
    assert review.pull() == [raw(*whole)]


def test_one_defect_drawn_in_both_tiles_or_on_the_difference_panel_is_one_box():
    review = Review()
    review.draw("left", (600, 400, 640, 430), "one")
    review.draw("right", np.add((40, 400, 110, 430), [1312, 0, 1312, 0]), "two")
    assert review.pull() == [raw(600, 400, 670, 430)]


def test_accepting_a_prediction_twice_adds_it_once_and_can_be_undone():
    review = Review()
    guesses = [sample["predictions"]["detections"][0] for sample in review.samples.values()]
    for guess in guesses:
        guess["tags"] = ["Accept"]
    assert review.pull() == [raw(570, 300, 600, 330, "spur")]
    for guess in guesses:
        guess["tags"] = []
    assert review.pull() == [None]


def test_tags_mark_the_whole_image():
    review = Review()
    review.samples["left"]["tags"] = ["clean", "exclude"]
    assert review.pull() == [None, True, "good"]
    review.samples["left"]["tags"] = ["clean"]
    review.draw("left", (10, 10, 40, 40))
    assert review.pull() == [raw(10, 10, 40, 40), False, None]


def test_a_pull_repeated_after_a_crash_gives_the_same_ids():
    review = Review()
    review.draw("left", (10, 10, 40, 40))
    again = collect_fixes(deepcopy(review.baseline), review.samples, "someone else", "later")
    review.pull()
    assert [fix.id for fix in again] == [fix.id for fix in review.fixes]


def test_a_pull_between_edits_in_two_tiles_neither_doubles_a_move_nor_undoes_a_deletion():
    review = Review()
    review.move("left", (590, 100, 630, 130))
    review.pull()
    review.move("right", (30, 100, 70, 130))
    assert review.pull() == [] and review.baseline.boxes == {"b": raw(590, 100, 630, 130)}
    review.boxes("left").clear()
    review.pull()
    review.move("right", (35, 100, 75, 130))
    assert review.pull() == [raw(595, 100, 635, 130), None]  # a conflict, for annotate to report


@pytest.mark.parametrize("pull_between", [False, True])
def test_an_accepted_prediction_outlives_the_label_it_replaces_and_can_be_redrawn(pull_between):
    review = Review((572, 300, 602, 330))
    review.samples["left"]["predictions"]["detections"][0]["tags"] = ["accept"]
    if pull_between:
        review.pull()
    review.boxes("left").clear()
    review.pull()
    assert review.baseline.boxes == {"b": raw(570, 300, 600, 330, "spur")}
    review.draw("left", (568, 298, 604, 332), label="short")
    assert review.pull() == [raw(568, 298, 604, 332, "short")] and len(review.baseline.boxes) == 1


def test_a_tag_in_the_wrong_place_is_pointed_out():
    sample = {
        "tags": ["accept", "clean"],
        "predictions": {"detections": [{"tags": ["accept", "exclude"]}]},
    }
    assert idle_tags(sample) == ["'accept' on a sample", "'exclude' in predictions"]


def test_a_clean_tile_leaves_alone_the_boxes_that_it_does_not_show():
    review = Review()
    review.baseline.tiles["left"].boxes.clear()
    review.boxes("left").clear()
    review.samples["left"]["tags"] = ["clean"]
    assert review.pull() == []
    review.samples["right"]["tags"] = ["clean"]
    assert review.pull() == [None, "good"]

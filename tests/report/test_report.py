import itertools
import json
import re
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scipy import stats

from aoi.pipeline.evaluation.summary import ModelFacts
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.report import charts, pictures
from aoi.pipeline.report.page import write_report
from aoi.pipeline.report.reporting import Evaluation
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.task import TASK_NAMES
from aoi.pipeline.tiles.shards import TileStore
from aoi.pipeline.tiles.windows import Window
from tests.evaluation.planted import planted
from tests.helpers import box_table
from tests.images.test_tiling import stored

CONTENTS = [{}, {"good": 2, "rejected": 1}, {"found": 2, "missed": 1}, {"missed": 2, "good": 6}]


def report(folder, results, facts=None):
    empty = (tables.from_rows([], schema) for schema in (tables.TILES, tables.ALIGNMENTS))
    facts = facts or ModelFacts("Model", "labelled", "labelled")
    evaluation = Evaluation(
        "line",
        results.task.params(),
        results,
        facts,
        None,
        *empty,
        TileStore(folder),
        folder / "raw",
        "c0ffee" * 7,
        1,
    )
    metrics = write_report(folder, evaluation, [], 0)
    assert json.loads((folder / "metrics.json").read_text()) == metrics
    return (folder / "report.html").read_text()


@pytest.mark.parametrize("task", TASK_NAMES)
def test_every_combination_of_empty_splits_and_classes(tmp_path, monkeypatch, task):
    for chart in ("precision_recall", "operating_point"):  # they have a test of their own
        monkeypatch.setattr(charts, chart, lambda *_: b"")
    tests = [*CONTENTS, {"unlabelled": 2}, {"excluded": 1}, {"unboxed_passed": 1}]
    for test, val, train in itertools.product(tests, CONTENTS[:3], CONTENTS[::2]):
        results = planted(task, val=val, train=train, **test)
        provenance = {
            "train_tiles": {"real": 1, "synthetic": 2},
            "val_synthetic": results.val.summary(),
        }
        page = report(tmp_path, results, ModelFacts("Model", "synthetic", "synthetic", provenance))
        text = re.sub(r"<style>.*</style>|<[^>]*>", " ", page, flags=re.S)
        assert not re.search(r"\b(nan|None(?!\.)|inf|0 of 0)\b", text), (test, val, train)
        assert ("Intervals are 95%" in text) == bool(re.search(r"\d%? to \S*\d", text)), test
        if not {"found", "missed"} & test.keys():
            assert "Not measured: the test split has no labelled" in text
            assert "100.00%" not in text or "unboxed_passed" in test


@pytest.mark.parametrize("contents", CONTENTS[2:])
def test_the_charts_draw_with_no_call_or_no_false_one(tmp_path, contents):
    provenance = {
        "train_tiles": {"real": 1, "synthetic": 0},
        "recipe": {"steps": 7},
        "losses": [3, 2, 1],
    }
    page = report(
        tmp_path, planted(**contents), ModelFacts("Model", "labelled", "labelled", provenance)
    )
    assert page.count("image/svg+xml") == 3 and "c0ffeec0ffee" in page and 'href="raw/"' in page
    assert (tmp_path / "plots/training.csv").read_text().split() == [
        "step,loss",
        "3,3",
        "5,2",
        "7,1",
    ]


def test_each_miss_has_its_kind_and_all_are_listed(tmp_path):
    results = planted(missed=20)
    calls = [
        ("0", "spur", 0, 0, 9, 9, 0.9),
        ("1", "open", 0, 0, 9, 9, 0.2),
        ("2", "open", 6, 0, 15, 9, 0.9),
    ]
    images = results.images.assign(columns=[[("Kind", "hairline")]] + [[]] * 19)
    page = report(tmp_path, replace(results, images=images, predictions=box_table(calls)))
    misses = page.partition("<h2>Misses")[2].partition("<h2>")[0]
    assert "of 20 pictured" in misses and misses.count("not seen") == 17
    assert "open (hairline)<td>called spur" in misses and "its box is too far off" in misses
    assert "scored below the threshold<td>0.200" in misses


@pytest.mark.parametrize("turns", range(4))
def test_a_picture_is_turned_as_the_raw_image_is(tmp_path, rng, turns):
    template = cv2.resize(rng.integers(0, 256, (30, 40), np.uint8), (400, 300))
    raw, (height, width) = np.rot90(template, turns), template.shape
    affine = [
        [[1, 0, 0], [0, 1, 0]],
        [[0, 1, 0], [-1, 0, width - 1]],
        [[-1, 0, width - 1], [0, -1, height - 1]],
        [[0, -1, height - 1], [1, 0, 0]],
    ][turns]
    rows = stored(tmp_path, template)
    tiles, store = (
        [Window.of_stored(row) for row in rows],
        TileStore(tmp_path).index(tmp_path, rows),
    )
    box, warp = np.array([100, 60, 205, 110]), Warp.rigid((width, height), np.array(affine, float))
    png = pictures.error_picture(box, (0, 0, 255), tiles, warp, store)
    panel = cv2.imdecode(np.frombuffer(png, np.uint8), cv2.IMREAD_COLOR)[:, :168]
    frame = panel[..., 2] != panel[..., 0]
    assert np.abs(panel[..., 0].astype(int) - raw[1:169, 68:236])[~frame].max() <= 1
    assert cv2.boundingRect(frame.astype(np.uint8)) == pytest.approx((32, 59, 105, 50), abs=3)


@pytest.mark.parametrize("task", ["codes", "anomalies", "defects"])
def test_a_rate_has_one_interval_wherever_it_is_shown(tmp_path, task):
    page = report(tmp_path, planted(task, found=7, missed=2, good=9, rejected=3))
    rejects, escapes = (stats.binomtest(*counts).proportion_ci() for counts in ((3, 12), (2, 9)))
    assert f"{rejects.low:.2%} to {rejects.high:.2%}" in page
    # The card, the sentence, and each of the table's six thresholds.
    assert page.count(f"{escapes.low:.2%} to {escapes.high:.2%}") == 8
    bound = json.loads((tmp_path / "metrics.json").read_text())["escape_rate_upper_bound"]
    assert bound == pytest.approx(escapes.high, abs=1e-5)


def test_the_escape_rate_and_recall_agree_when_groups_widen_them(tmp_path):
    results = planted("components", found=50, missed=10)
    page = report(tmp_path, results)
    recall = re.search(r"Recall, any class.*?<small>([\d.]+)% to ([\d.]+)%", page, re.S)
    low, high = (100 - float(limit) for limit in recall.groups()[::-1])
    assert f"<b>{low:.2f}% to {high:.2f}%</b>" in page
    assert high > 100 * stats.binomtest(10, 60).proportion_ci().high + 3


@pytest.mark.parametrize("task", ["codes", "anomalies"])
def test_a_good_part_that_was_rejected_is_listed_with_the_reason_of_its_verdict(tmp_path, task):
    reasons = {"0": "the frame is of another size", "1": "line 2 lacks a character", "2": None}
    answers = [{"image": i, "verdict": "fail", "reason": reason} for i, reason in reasons.items()]
    inspections = tables.from_rows(answers, tables.INSPECTIONS)
    page = report(tmp_path, replace(planted(task, good=1, rejected=2), inspections=inspections))
    causes = re.findall(r"<tr><td>(?:defective|good)<td>([a-z][^<]*)<td>[\d.]+<td>(\d)", page)
    assert {image: cause for cause, image in causes} == reasons | {
        "2": "scored above the threshold"
    }

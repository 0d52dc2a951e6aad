from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

from aoi.pipeline.audit.checks import suspect_labels
from aoi.pipeline.evaluation.chance import _fisher_p, beats_chance
from aoi.pipeline.evaluation.headline import headline
from aoi.pipeline.evaluation.metrics import percent, rounded
from aoi.pipeline.evaluation.summary import ModelFacts, broken_limits, summarise
from aoi.pipeline.schema.task import TASK_NAMES, get_task
from tests.evaluation.planted import planted

FACTS = ModelFacts("Model", "labelled", "labelled")


def limits(task, **values):
    return get_task(task).params().limits.model_validate(values)


@pytest.mark.parametrize("task", TASK_NAMES)
def test_with_no_defect_nothing_about_escapes_is_measured_and_no_limit_holds(task):
    metrics = summarise(planted(task, good=30), FACTS)
    about_good = {
        "false_calls_per_scan",
        "good_reject_rate",
        "false_reject_rate",
        "false_detection_rate",
    }
    assert {
        key for key in get_task(task).scoring.headline if metrics[key] is not None
    } <= about_good
    assert (metrics["escapes"], metrics["escape_rate_upper_bound"], metrics["false_calls"]) == (
        None,
        None,
        0,
    )
    assert broken_limits(metrics, limits(task, max_escapes=5)) == [
        "escapes is not measured; max_escapes is 5"
    ]
    said = headline("line", metrics, Path("r"))
    assert "escapes not measured" in said and "100.00%" not in said


def test_with_no_good_frame_nothing_about_false_rejects_is_measured():
    metrics = summarise(planted("codes", found=30), FACTS)
    assert [
        metrics[key]
        for key in ("accuracy", "false_reject_rate", "false_detection_rate", "good_rejected")
    ] == [None] * 4
    assert broken_limits(metrics, limits("codes", max_false_reject_rate=1))
    assert not broken_limits(metrics, limits("codes", max_escapes=0))


def test_verdicts_are_scored_with_no_box_and_come_first():
    results = planted(
        unboxed_caught=18,
        unboxed_passed=2,
        good=1,
        rejected=19,
        unlabelled=1,
        unlabelled_failed=3,
        excluded=2,
    )
    metrics = summarise(results, FACTS, left_out=3)
    first, *rest = headline("line", metrics, Path("r")).splitlines()
    assert first == "line: bad parts passed 2 of 20; good parts rejected 19 of 20"
    for expected in (
        "scans that fail: 3 of 4 (75.00%)",
        "no better than chance",
        "5 test scans excluded",
    ):
        assert any(expected in line for line in rest), expected
    assert (
        metrics["defective_scans_passed"],
        metrics["false_calls"],
        metrics["unlabelled_in_test"],
    ) == (2, 19, 4)
    assert broken_limits(metrics, limits("defects", max_escapes=1)) == [
        "escapes is 2; max_escapes is 1"
    ]


def test_a_good_part_that_could_not_be_inspected_counts_as_rejected():
    results = planted(good=2, missed=1)
    verdicts = pd.DataFrame({"image": ["0", "1", "2"], "verdict": ["error", "error", "pass"]})
    metrics = summarise(replace(results, inspections=verdicts), FACTS)
    assert (metrics["bad_passed"], metrics["good_rejected"], metrics["escapes"]) == (0, 1, 1)


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"found": 20, "good": 1, "rejected": 19}, False),
        ({"found": 5, "missed": 5, "good": 50, "rejected": 50}, False),
        ({"missed": 10, "good": 90}, False),
        ({"good": 10, "rejected": 30}, False),
        ({"found": 1000, "good": 50, "rejected": 950}, False),
        ({"found": 18, "missed": 2, "good": 19, "rejected": 1}, True),
        ({"found": 20}, True),
        ({"found": 1, "good": 4}, None),
        ({"good": 30}, None),
        ({"good": 1, "val": {"found": 10, "rejected": 10}}, False),
    ],
)
def test_chance(counts, expected):
    assert beats_chance(planted("codes", **counts)) is expected


def test_a_guess_casts_no_doubt_on_labels():
    assert len(suspect_labels(planted(found=18, missed=2, good=19, rejected=1))) == 3
    assert suspect_labels(planted(found=10, missed=10, good=10, rejected=10)) == []
    assert suspect_labels(planted("components", missed=30)) == []


@pytest.mark.parametrize(
    "table", [(3, 4, 1, 9), (20, 20, 19, 20), (0, 5, 2, 7), (700, 1000, 6500, 10000)]
)
def test_fishers_test_agrees_with_scipy(table):
    caught, bad, rejected, good = table
    reference = stats.fisher_exact([[caught, bad - caught], [rejected, good - rejected]], "greater")
    assert _fisher_p(*table) == pytest.approx(reference.pvalue)


def test_a_figure_reads_the_same_everywhere_and_a_rare_escape_is_not_zero(rng):
    assert all(percent(share) == percent(rounded(share)) for share in rng.random(5000))
    assert (percent(1 / 400_000), percent(1 - 1 / 400_000)) == ("<0.01%", ">99.99%")
    assert rounded(1 / 400_000) > 0 and rounded(1 - 1 / 400_000) < 1 and rounded(1 - 1e-9) == 1

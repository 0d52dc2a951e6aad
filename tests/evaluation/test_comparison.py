from dataclasses import replace

import pandas as pd
import pytest

from aoi.pipeline.evaluation.comparison import class_renamer, compare, limits_on_escapes
from aoi.pipeline.evaluation.comparison_text import Assessment, as_text
from aoi.pipeline.evaluation.data_changes import data_changes
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.params import DefectClasses, DefectLimits
from tests.evaluation.planted import planted


def test_a_renamed_class_is_not_progress():
    old, new, before = (
        planted(label="cut", found=100),
        planted(found=60, missed=40),
        DefectClasses(classes=["cut"]),
    )
    rename = class_renamer(before, DefectClasses(aliases={"cut": "open"}))
    assert compare(replace(old, predictions=rename(old.predictions)), new).verdict == "worse"
    with pytest.raises(InputError, match="aliases"):
        class_renamer(before, DefectClasses())


@pytest.mark.parametrize("task", ["codes", "defects", "components"])
def test_fewer_false_rejects_never_buy_more_escapes(task):
    old = planted(task, found=20, good=100, rejected=100)
    comparison = compare(old, planted(task, found=16, missed=4, good=200))
    assert "better" in {change.verdict for change in comparison.metrics}
    assert comparison.verdict == "more escapes"
    assert comparison.counts["escapes"] == {"old": 0, "new": 4, "of": 20}
    assessment = Assessment("line", comparison=comparison)
    assert assessment.is_refused and "Traded 4 more" in as_text(assessment, "a", "b")
    assert "for 100 fewer" in as_text(assessment, "a", "b")
    assert not replace(assessment, allowed_by=["max_escapes"]).is_refused
    assert compare(old, planted(task, found=20, good=200)).verdict == "better"


def test_one_more_bad_part_that_passes_is_said_however_many_there_are():
    for bad in (1, 300):
        old, new = planted(found=bad, good=50), planted(found=bad - 1, missed=1, good=50)
        assert (compare(old, new).verdict, compare(old, new).newly_passed) == (
            "more escapes",
            [str(bad - 1)],
        )


def test_only_a_limit_that_counts_an_escape_can_allow_it():
    old, new = (
        planted(found=9, unboxed_caught=2),
        planted(found=9, unboxed_caught=1, unboxed_passed=1),
    )
    comparison = compare(old, new)
    assert comparison.verdict == "more escapes" and comparison.counts["escapes"]["new"] == 0
    assert (
        limits_on_escapes(comparison, DefectLimits(min_recall=0.5, min_precision=0.5), new.task)
        == []
    )
    assert limits_on_escapes(comparison, DefectLimits(max_escapes=1), new.task) == ["max_escapes"]


def test_with_no_defect_only_false_calls_are_compared():
    assert data_changes(planted(good=100), planted(good=100)) == []
    comparison = compare(planted(good=100), planted(good=60, rejected=40))
    verdicts = {change.metric: change.verdict for change in comparison.metrics}
    assert (comparison.verdict, verdicts["recall"], verdicts["escapes_per_scan"]) == (
        "worse",
        *["not measured"] * 2,
    )
    assert "escapes: not measured" in as_text(Assessment("line", comparison=comparison), "a", "b")


def test_a_fall_on_too_few_images_cannot_be_told():
    assert (
        compare(planted(found=1, good=2), planted(found=1, good=1, rejected=1)).verdict
        == "cannot tell"
    )


def test_the_group_is_named_among_many_even_with_a_new_template():
    old = planted(found=100)
    new = replace(
        old,
        images=old.images.assign(template_hash="new"),
        predictions=old.predictions.drop([14, 15]),
    )
    shift = {"by": "group", "value": "g7", "escapes": 2, "false_calls": 0}
    assert shift in compare(old, new).accounted_for_by


def test_the_old_model_runs_on_what_it_has_not_seen_and_nothing_learnt_is_scored():
    old = planted(good=5, val={"good": 3}, train={"good": 2, "unlabelled_failed": 1})
    new = replace(planted(good=40), inherited=frozenset(["0"]))
    asked = []

    def reject_all(images):
        asked.extend(images["image"])
        return pd.concat([old.predictions.assign(image=name) for name in images["image"]]), None

    comparison = compare(old, new, reject_all)
    assert asked == [str(n) for n in range(11, 40)] and comparison.inferred == 29
    assert (comparison.images, comparison.left_out) == (34, {"old": 1, "new": 6})
    assert comparison.counts["good_rejected"] == {"old": 30, "new": 0, "of": 34}
    assert comparison.verdict == "better"

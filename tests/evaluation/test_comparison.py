import numpy as np
import pytest

from aoi.pipeline import tables
from aoi.pipeline.errors import InputError
from aoi.pipeline.evaluation.comparison import compare, data_changes, in_terms_of
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.tasks.defects import TASK as DEFECTS
from aoi.pipeline.tasks.defects.params import DefectClasses
from tests.helpers import box_table


def results(defects, found, label="open", template="t"):
    """100 test images in 50 groups. The first `defects` hold one; `found` are called."""
    names = [str(n) for n in range(100)]
    rows = [
        {
            "image": n,
            "hash": n,
            "template_hash": template,
            "group": f"g{int(n) // 2}",
            "columns": [],
        }
        | {"split": "test", "state": "labelled" if int(n) < defects else "clean"}
        for n in names
    ]
    images, labels, splits = (
        tables.from_rows(rows, s) for s in (tables.IMAGES, tables.LABELS, tables.SPLITS)
    )
    boxes = box_table([(n, label, 0, 0, 9, 9) for n in names[: defects or 1]])[:defects]
    return Results(
        images,
        labels,
        boxes,
        splits,
        box_table([(str(n), label, 0, 0, 9, 9, 1) for n in found]),
        0.5,
        DEFECTS,
    )


def test_a_renamed_class_is_not_progress():
    old, new = results(100, range(100), "cut"), results(100, range(60))
    before = DefectClasses(classes=["cut"])
    assert (
        compare(in_terms_of(old, before, DefectClasses(aliases={"cut": "open"})), new).verdict
        == "worse"
    )
    with pytest.raises(InputError, match="aliases"):
        in_terms_of(old, before, DefectClasses())


def test_one_defect_among_clean_scans_gives_no_verdict_and_none_is_no_crash():
    assert compare(results(1, [0]), results(1, [])).verdict == "cannot tell"
    assert data_changes(results(0, []), results(0, [])) == []
    assert compare(results(0, []), results(0, range(40))).verdict == "worse"


def test_the_group_is_named_among_many_even_with_a_new_template():
    change = compare(results(100, range(100)), results(100, np.r_[:14, 16:100], template="new"))
    assert {"by": "group", "value": "g7", "escapes": 2, "false_calls": 0} in change.accounted_for_by

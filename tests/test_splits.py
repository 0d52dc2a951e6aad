from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from aoi.pipeline import splits, tables
from aoi.pipeline.errors import InputError
from aoi.pipeline.params import SplitParams
from aoi.pipeline.tasks.defects import TASK as DEFECTS
from tests.helpers import box_table

BY_DATE = SplitParams(method="date", val_from="2026-01-07", test_from="2026-01-09")


def dataset(count=200, days=10, **columns):
    rows = [
        {
            "image": f"{n}.png",
            "group": f"g{n}",
            "hash": f"h{n}",
            "date": date(2026, 1, 1) + timedelta(n % days),
        }
        | {name: value(n) for name, value in columns.items()}
        for n in range(count)
    ]
    images = tables.from_rows(rows, tables.IMAGES)
    return images, pd.DataFrame({"image": images["image"], "state": "labelled"})


@pytest.mark.parametrize(
    "params", [BY_DATE, SplitParams(), SplitParams(method="given", carve_by="image")]
)
@pytest.mark.parametrize("seed", range(3))
def test_adding_data_never_moves_an_image(params, seed):
    images, labels = dataset(given_split=lambda n: "test" if n % 4 == 0 else "trainval")
    before = splits.assign_splits(images.sample(80, random_state=seed), labels, params)
    after = splits.assign_splits(images, labels, params)
    assert set(before["split"]) == {"train", "val", "test"}
    assert before["split"].tolist() == after["split"][before.index].tolist()


def test_cut_offs_are_the_first_days_of_their_split_and_lists_come_first():
    params = BY_DATE.model_copy(update={"test_days": ["2026-01-02"], "train_days": ["2026-01-10"]})
    got = splits.assign_splits(*dataset(10), params)["split"].tolist()
    assert got == ["train", "test", *["train"] * 4, "val", "val", "test", "train"]


def test_hashing_keeps_groups_together_in_about_the_asked_shares():
    images, labels = dataset(6000, group=lambda n: f"g{n // 3}")
    split = splits.assign_splits(images, labels, SplitParams())["split"]
    assert split.groupby(images["group"]).nunique().max() == 1
    np.testing.assert_allclose(
        split.value_counts(normalize=True)[["val", "test"]], [0.15, 0.2], atol=0.03
    )


@pytest.mark.parametrize(("column", "check"), [("group", "group-leak"), ("hash", "duplicate")])
@pytest.mark.parametrize(
    ("params", "severity"), [(BY_DATE, "error"), (SplitParams(method="given"), "warning")]
)
def test_a_leak_stops_every_split_but_a_given_one(column, check, params, severity):
    images, labels = dataset(
        10, given_split=lambda n: "test" if n > 7 else "train", **{column: lambda n: str(n % 9)}
    )
    (leak,) = splits.find_leaks(
        images, labels, splits.assign_splits(images, labels, params), params
    )
    assert (leak.severity, leak.check, leak.file) == (severity, check, "0.png")
    assert "9.png in test" in leak.cause


@pytest.mark.parametrize(
    ("data", "params", "message"),
    [
        (dataset(days=2), SplitParams(method="date"), "span 2 days"),
        (dataset(), SplitParams(method="date"), "val_from: '2026-01-07'"),
        (dataset(group=lambda n: "one"), SplitParams(), "form 1 group"),
        (dataset(), BY_DATE, "train has no box of 'spur'"),
    ],
)
def test_an_unusable_split_says_why(data, params, message):
    boxes = box_table([("0.png", "open", 0, 0, 5, 5), ("9.png", "spur", 0, 0, 5, 5)])
    with pytest.raises(InputError, match=message):
        splits.check_usable(*data, boxes, splits.assign_splits(*data, params), params, DEFECTS)


@pytest.mark.parametrize("days", range(3, 12))
def test_suggested_cut_offs_fill_every_split(days):
    data = dataset(days=days)
    params = splits.suggest_params(*data)
    assert params.method == "date"
    assert splits.assign_splits(*data, params)["split"].nunique() == 3


def test_a_copy_of_a_train_image_in_a_given_test_split_counts_as_seen():
    data = dataset(4, given_split=lambda n: "test" if n else "train", hash=lambda n: f"h{n % 3}")
    seen = splits.assign_splits(*data, SplitParams(method="given"))["seen_group"]
    assert seen.tolist() == [True, False, False, True]


def test_an_image_that_was_left_out_of_the_groups_is_pointed_out():
    images, labels = dataset(5, group=lambda n: "design" if n else "0.png")
    assigned = splits.assign_splits(images, labels, SplitParams())
    found = splits.find_leaks(images, labels, assigned, SplitParams())
    assert [(finding.check, finding.image) for finding in found] == [("no-group", "0.png")]

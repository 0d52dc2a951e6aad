from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from aoi.pipeline.audit.pixels import check_copies
from aoi.pipeline.duplicates.pinning import balance_designs, pin_designs
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import SplitParams
from aoi.pipeline.splits import assignment
from aoi.pipeline.splits.suggestion import suggest_params
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects import TASK as DEFECTS
from tests.helpers import box_table

BY_DATE = SplitParams(method="date", val_from="2026-01-07", test_from="2026-01-09")


def dataset(count=200, days=10, **columns):
    rows = [
        {
            "image": f"{n}.png",
            "group": f"{n}.png",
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
    before = assignment.assign_splits(images.sample(80, random_state=seed), labels, params)
    after = assignment.assign_splits(images, labels, params)
    assert set(before["split"]) == {"train", "val", "test"}
    assert before["split"].tolist() == after["split"][before.index].tolist()


def test_cut_offs_are_the_first_days_of_their_split_and_lists_come_first():
    params = BY_DATE.model_copy(update={"test_days": ["2026-01-02"], "train_days": ["2026-01-10"]})
    got = assignment.assign_splits(*dataset(10), params)["split"].tolist()
    assert got == ["train", "test", *["train"] * 4, "val", "val", "test", "train"]


def test_hashing_keeps_groups_together_in_about_the_asked_shares():
    images, labels = dataset(6000, group=lambda n: f"g{n // 3}")
    split = assignment.assign_splits(images, labels, SplitParams())["split"]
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
    (leak,) = assignment.find_leaks(
        images, labels, assignment.assign_splits(images, labels, params), params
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
        assignment.check_usable(
            *data, boxes, assignment.assign_splits(*data, params), params, DEFECTS
        )


@pytest.mark.parametrize("days", range(3, 12))
def test_suggested_cut_offs_fill_every_split(days):
    data = dataset(days=days)
    params = suggest_params(*data)
    assert params.method == "date"
    assert assignment.assign_splits(*data, params)["split"].nunique() == 3


def test_a_copy_of_a_train_image_in_a_given_test_split_counts_as_seen():
    data = dataset(4, given_split=lambda n: "test" if n else "train", hash=lambda n: f"h{n % 3}")
    seen = assignment.assign_splits(*data, SplitParams(method="given"))["seen_group"]
    assert seen.tolist() == [True, False, False, True]


def test_an_image_that_was_left_out_of_the_groups_is_pointed_out():
    images, labels = dataset(5, group=lambda n: "design" if n else "0.png")
    assigned = assignment.assign_splits(images, labels, SplitParams())
    found = assignment.find_leaks(images, labels, assigned, SplitParams())
    assert [(finding.check, finding.image) for finding in found] == [("no-group", "0.png")]


COPIES = assignment.Duplicates({"h1": "a", "h7": "a", "h9": "a"})  # in train, val and test by date


def audited(images, assigned):
    scans = images.merge(assigned, on="image").assign(look=None, marks=None)
    return [(finding.check, finding.image) for finding in check_copies(scans)]


def designs_of(images, size=3):
    return assignment.Duplicates(designs={h: str(int(h[1:]) // size) for h in images["hash"]})


def test_copies_go_to_the_earliest_of_their_splits():
    images, labels = dataset(10)
    params = BY_DATE.model_copy(update={"keep_together": "copies"})
    got = assignment.assign_splits(images, labels, params, COPIES)
    assert got["split"].tolist() == [*["train"] * 6, "val", "train", "test", "train"]
    assert got["moved_from"].dropna().to_dict() == {7: "val", 9: "test"}
    assert audited(images, got) == [("near-duplicate", "7.png"), ("near-duplicate", "9.png")]


@pytest.mark.parametrize(
    ("params", "columns"),
    [
        (BY_DATE, {}),
        (BY_DATE.model_copy(update={"keep_together": "copies"}), {"group": lambda n: f"g{n}"}),
        (SplitParams(method="given", keep_together="copies"), {}),
    ],
)
def test_copies_that_may_not_move_are_reported_and_count_as_seen(params, columns):
    images, labels = dataset(10, given_split=lambda n: "test" if n > 6 else "train", **columns)
    got = assignment.assign_splits(images, labels, params, COPIES)
    assert got["split"].equals(assignment.assign_splits(images, labels, params)["split"])
    assert got["seen_group"][8:].tolist() == [False, True]
    assert audited(images, got) == [("near-duplicate", "7.png"), ("near-duplicate", "9.png")]


def test_designs_that_are_not_kept_together_are_reported_and_count_as_seen():
    images, labels = dataset(60)
    got = assignment.assign_splits(images, labels, SplitParams(), designs_of(images))
    assert got["split"].equals(assignment.assign_splits(images, labels, SplitParams())["split"])
    learnt = (got["split"] != "test").groupby(np.arange(60) // 3).transform("any")
    assert got["seen_group"].tolist() == learnt.tolist()
    assert {check for check, _ in audited(images, got)} == {"same-design"}


@pytest.mark.parametrize("designs", [3, 4, 7, 30])
def test_designs_fill_every_split_and_later_photos_move_none(designs):
    images, labels = dataset(3 * designs)
    likeness, first = designs_of(images), images[2::3]  # the others sort before these
    params = pin_designs(first, likeness, SplitParams(keep_together="designs"), ())
    params = balance_designs(first, labels, likeness, params)
    before = assignment.assign_splits(first, labels, params, likeness)["split"]
    after = assignment.assign_splits(images, labels, params, likeness)
    assert before.nunique() == 3 and after["split"].tolist() == before.repeat(3).tolist()
    assert not audited(images, after)
    assert pin_designs(images, likeness, params, ()) == params


def test_pinning_prefers_the_photos_that_were_there():
    images, _ = dataset(6)
    params = pin_designs(images, designs_of(images), SplitParams(), ["2.png"])
    assert params.design_photos == ["2.png", "3.png"]


@pytest.mark.parametrize("size", [30, 59, 60])
def test_too_few_designs_are_split_photo_by_photo_and_not_flagged(size):
    images, labels = dataset(60)
    likeness = designs_of(images, size)
    params = balance_designs(images, labels, likeness, SplitParams(keep_together="designs"))
    got = assignment.assign_splits(images, labels, params, likeness)
    assert got["split"].nunique() == 3 and not audited(images, got)
    assert not got["seen_group"][got["split"] == "test"].any()


@pytest.mark.parametrize("params", [BY_DATE, SplitParams()])
def test_images_that_a_model_picked_out_never_count_in_test_nor_give_their_group_away(params):
    kinds = "sample", "reject", "near miss"
    known = {"group": lambda n: f"lot {n % 10}" if n < 100 else f"{n}.png"}
    plain, labels = dataset(**known)
    images, _ = dataset(**known, columns=lambda n: [("kept_for", kinds[n % 3])])
    params = params.model_copy(update={"test_share": 0.5})
    before, after = (assignment.assign_splits(each, labels, params) for each in (plain, images))
    for n, (was, now) in enumerate(zip(before["split"], after["split"].fillna("none"))):
        chosen = "train" if n >= 100 else was.replace("test", "none")
        assert now == (chosen if n % 3 else was)
    assert after["split"].isna().any()
    assert not [
        f for f in assignment.find_leaks(images, labels, after, params) if f.severity == "error"
    ]

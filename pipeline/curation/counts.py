"""Counts images and boxes, in all and by the values of a field."""

from collections.abc import Sequence
from typing import TypedDict

import pandas as pd

from aoi.pipeline.curation.contents import Contents
from aoi.pipeline.curation.fields import STATES, field_of, manifest_fields
from aoi.pipeline.schema import tables
from aoi.pipeline.system.errors import InputError


class Counts(TypedDict):
    """How many images a set has, how many of them are in each state, and how many boxes."""

    images: int
    labelled: int
    clean: int
    unlabelled: int
    excluded: int
    boxes: int
    classes: dict[str, int]  # boxes by class


class ValueCounts(Counts):
    """The counts of the images that have one value of a field. None stands for no value."""

    value: str | None


class Stats(Counts):
    """What `aoi stats --json` prints: the totals, and under `by` the counts for each field."""

    by: dict[str, list[ValueCounts]]


def usual_fields(contents: Contents) -> list[str]:
    """Class and split, and then day, group and the manifests' columns if the dataset has them."""
    images = contents.images
    has = {"day": images["date"].notna().any(), "group": (images["group"] != images["image"]).any()}
    return ["class", "split", *filter(has.get, has), *manifest_fields(contents)]


def stats_of(contents: Contents, by: Sequence[str] = ()) -> Stats:
    """The totals, and the counts by each of the fields `by`, or else by the `usual_fields`."""
    (total,) = _count(contents, pd.Series("all", contents.images["image"]), ["all"])
    fields = by or usual_fields(contents)
    return {**total, "by": {name: counts_by(contents, name) for name in fields}}


def counts_by(contents: Contents, name: str) -> list[ValueCounts]:
    """The counts for each value of a field. An image with two classes counts under both."""
    field = field_of(contents, name)
    if field.name == "score":
        raise InputError("nearly every image has a score of its own; select by it with a filter")
    if field.needs_predictions and not contents.images["predicted"].all():
        raise InputError(f"counting by {name} needs up-to-date predictions; run `dvc repro`")
    values = field.values
    present = sorted(values.unique())
    # A class with no box is worth seeing. Other values that no image has are not.
    choices = [c for c in field.choices if c in present or field.name == "class"]
    order = [str(value) for value in choices or present]
    counts = _count(contents, values.astype("str"), order, own_boxes_only=field.name == "class")
    rows: list[ValueCounts] = [{"value": value, **row} for value, row in zip(order, counts)]
    names = contents.images["image"]
    lacking = names[~tables.is_in(names, values.index)]
    if len(lacking):
        rows.append({"value": None, **_count(contents, pd.Series("none", lacking), ["none"])[0]})
    return rows


def _count(
    contents: Contents, values: pd.Series, order: Sequence[str], *, own_boxes_only: bool = False
) -> list[Counts]:
    """The counts for each value in `order`. `values` is indexed by image name."""
    pairs = pd.DataFrame({"image": values.index, "value": values.array}, dtype="str")
    pairs = pairs.drop_duplicates()
    boxes = pairs.merge(contents.boxes[["image", "label"]], on="image")
    if own_boxes_only:
        boxes = boxes[boxes["label"] == boxes["value"]]
    states = pairs.merge(contents.images[["image", "state"]], on="image")

    def cross(table: pd.DataFrame, column: str, names: Sequence[str]) -> list[list[int]]:
        sizes = table.groupby(["value", column]).size().unstack(fill_value=0)
        return sizes.reindex(index=order, columns=names, fill_value=0).to_numpy(int).tolist()

    return [
        Counts(
            images=labelled + clean + unlabelled + excluded,
            labelled=labelled,
            clean=clean,
            unlabelled=unlabelled,
            excluded=excluded,
            boxes=sum(by_class),
            classes=dict(zip(contents.classes, by_class)),
        )
        for (labelled, clean, unlabelled, excluded), by_class in zip(
            cross(states, "state", STATES), cross(boxes, "label", contents.classes)
        )
    ]

"""One dataset's tables with one model's answers, from which every figure is worked out."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from aoi.pipeline.evaluation.matching import outside_regions
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import REJECTS
from aoi.pipeline.schema.task import Task
from aoi.pipeline.splits.assignment import SCORED_STATES

_MOST_VALUES = 40  # a column with more distinct values is not used as a slice
_KIND_COLUMNS = ("kind", "defect")  # of the manifest


@dataclass(frozen=True)
class Results:
    """A dataset's stored tables, with one model's predictions and threshold.

    Each DataFrame is the table of its name. Without `inspections`, an image is taken to fail if it
    has a call.
    """

    images: pd.DataFrame
    labels: pd.DataFrame
    boxes: pd.DataFrame
    splits: pd.DataFrame
    predictions: pd.DataFrame
    threshold: float
    task: Task
    inspections: pd.DataFrame | None = None
    inherited: frozenset[str] = frozenset()  # hashes of the images that `start_from` models learnt

    def __post_init__(self) -> None:
        if self.images["template"].notna().any():
            object.__setattr__(self, "task", self.task.scored_with_templates())

    @cached_property
    def table(self) -> pd.DataFrame:
        """`images` joined with `labels` and `splits`, and with a column `unboxed`.

        That is true for an image that is marked defective but has no box.
        """
        table = self.images.merge(self.labels, on="image").merge(self.splits, on="image")
        # A template that stands in for a scan equals itself, and its passing shows nothing.
        table = table[table["image"] != table["template"]]
        return table.assign(
            unboxed=(table["state"] == "unlabelled") & (table["verdict"] == "defective")
        )

    @cached_property
    def rejected(self) -> pd.Series:
        """The names of the images that fail, or that cannot be judged."""
        if self.inspections is None:
            return self.predictions.loc[self.predictions["score"] >= self.threshold, "image"]
        return self.inspections.loc[self.inspections["verdict"].isin(REJECTS), "image"]

    @cached_property
    def scored_predictions(self) -> pd.DataFrame:
        """`predictions` without those in a region that is marked difficult, crowd or ignored."""
        marked = self.labels.dropna(subset="ignored")
        regions = [
            {"image": image, **region}
            for image, ignored in zip(marked["image"], marked["ignored"])
            for region in ignored
        ]
        if not regions:
            return self.predictions
        rule = self.task.scoring.match
        return outside_regions(self.predictions, self.boxes, pd.DataFrame(regions), rule)

    @property
    def learnt(self) -> frozenset[str]:
        """The hashes of the images that the model, or its threshold, was fitted on."""
        used = self.table["split"].isin(["train", "val"]) & self.table["state"].isin(SCORED_STATES)
        return self.inherited | set(self.table.loc[used, "hash"])

    def scored(self, split: str) -> pd.DataFrame:
        """The rows of `table` in a split whose boxes, or at least whose verdict, are known."""
        known = self.table["state"].isin(SCORED_STATES) | self.table["unboxed"]
        if (
            is_compared := self.table["template"].notna()
        ).any():  # their good boards are not scored
            known &= is_compared
        return self.table[known & (self.table["split"] == split)].reset_index(drop=True)

    def in_test(self, table: pd.DataFrame) -> pd.DataFrame:
        """The rows of any table that belong to the test split's images."""
        test = self.splits.loc[self.splits["split"] == "test", "image"]
        return table[tables.is_in(table["image"], test)]

    def scorer(self, images: pd.DataFrame) -> Scorer:
        """A scorer for `images`, which are rows from `scored`."""
        return Scorer(
            images["image"],
            self.scored_predictions,
            self.boxes,
            self.threshold,
            self.task,
            unboxed=images.loc[images["unboxed"], "image"],
            rejected=self.rejected,
        )

    @cached_property
    def test(self) -> Scorer:
        """The scorer of the test split."""
        return self.scorer(self.scored("test"))

    @cached_property
    def val(self) -> Scorer:
        """The scorer of the val split."""
        return self.scorer(self.scored("val"))


def slices(images: pd.DataFrame, most_values: int = _MOST_VALUES) -> dict[str, pd.Series]:
    """Each image's value in each slice, by the slice's name: day, group and manifest columns.

    Except for `day`, a slice needs from 2 to `most_values` distinct values.
    """
    columns = pd.DataFrame([dict(pairs) for pairs in images["columns"]], images.index)
    ways = {name: columns[name] for name in sorted(columns)}
    ways = {"day": images["date"].dropna().astype(str).reindex(images.index)} | ways
    if (images["group"] != images["image"]).any():
        ways["group"] = images["group"]
    return {
        name: values.fillna("(none)")
        for name, values in ways.items()
        if values.notna().any()
        and (name == "day" or 1 < values.nunique(dropna=False) <= most_values)
    }


def stated_kinds(images: pd.DataFrame) -> dict[str, str]:
    """By image, the kind of defect that the manifest gives in a column `kind` or `defect`."""
    return {
        image: value
        for image, pairs in zip(images["image"], images["columns"])
        for key, value in pairs
        if key.casefold() in _KIND_COLUMNS
    }


def is_simulated(images: pd.DataFrame) -> bool:
    """Whether the manifest says of any image that it is simulated."""
    return any(("origin", "simulated") in pairs for pairs in images["columns"])

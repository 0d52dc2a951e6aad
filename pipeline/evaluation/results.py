"""One dataset's tables after prediction, and the metrics.json that sums them up."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from aoi.pipeline.errors import InputError, counted
from aoi.pipeline.evaluation.scoring import Scorer, rounded
from aoi.pipeline.evaluation.uncertainty import rate_upper_bound
from aoi.pipeline.model_manifest import ModelManifest
from aoi.pipeline.params import Limits
from aoi.pipeline.rows import JsonObject
from aoi.pipeline.splits import is_scored
from aoi.pipeline.task import Task, get_task

_MOST_VALUES = 40  # of a column, for results by it to be worth reading


@dataclass(frozen=True)
class Results:
    """A dataset's tables, with one model's predictions and threshold."""

    images: pd.DataFrame
    labels: pd.DataFrame
    boxes: pd.DataFrame
    splits: pd.DataFrame
    predictions: pd.DataFrame
    threshold: float
    task: Task

    def scored(self, split: str) -> pd.DataFrame:
        """Rows of the split's labelled and clean images."""
        table = self.images[is_scored(self.images, self.labels)].merge(self.splits, on="image")
        # A template that stands in for a scan equals itself, and its passing shows nothing.
        is_scan = table["image"] != table["template"]
        return table[is_scan & (table["split"] == split)].reset_index(drop=True)

    def scorer(self, split: str) -> Scorer:
        """The scorer of a split's labelled and clean images."""
        return Scorer(
            self.scored(split)["image"], self.predictions, self.boxes, self.threshold, self.task
        )

    @cached_property
    def test(self) -> Scorer:
        """The scorer of the test split."""
        return self.scorer("test")


def slices(images: pd.DataFrame, most_values: int = _MOST_VALUES) -> dict[str, pd.Series]:
    """Ways to divide `images`: by day, by group, and by each of the manifest's own columns."""
    own = pd.DataFrame([dict(pairs) for pairs in images["columns"]], images.index)
    ways = {name: own[name] for name in sorted(own)}
    ways = {"day": images["date"].dropna().astype(str).reindex(images.index)} | ways
    if (images["group"] != images["image"]).any():
        ways["group"] = images["group"]
    return {
        name: values.fillna("(none)")
        for name, values in ways.items()
        if values.notna().any()
        and (name == "day" or 1 < values.nunique(dropna=False) <= most_values)
    }


def is_simulated(images: pd.DataFrame) -> bool:
    """Whether the manifest says of any image that it is simulated."""
    return any(("origin", "simulated") in pairs for pairs in images["columns"])


def summarise(results: Results, manifest: ModelManifest) -> JsonObject:
    """The content of metrics.json. It scores labelled images, never synthetic ones."""
    test, images = results.test.summary(), results.scored("test")
    if len(learnt := images.loc[images["hash"].isin(manifest.inherited), "image"]):
        raise InputError(
            f"the model of train.start_from has learnt from {counted(len(learnt), 'image')} now in "
            f"test, such as {learnt.iloc[0]}; move the split back, or start from another model"
        )
    task = results.task
    metrics = {
        "task": task.name,
        "data": "simulated" if is_simulated(results.images) else "real",
        "trained_on": manifest.trained_on,
        "threshold_from": manifest.threshold_from,
        "threshold": manifest.threshold,
        **test,
        "escape_rate_upper_bound": rounded(
            rate_upper_bound(test["escapes"], test[f"{task.object_noun}s"])
        ),
    }
    unlabelled = results.labels.merge(results.splits, on="image").query("state == 'unlabelled'")
    metrics["unlabelled_in_test"] = int((unlabelled["split"] == "test").sum())
    seen = images["seen_group"].to_numpy(bool)
    if seen.any():
        metrics["seen_groups"] = without_classes(results.test.summary(seen))
        metrics["unseen_groups"] = without_classes(results.test.summary(~seen))
    metrics["val"] = without_classes(results.scorer("val").summary())
    return metrics


def broken_limits(metrics: JsonObject, limits: Limits) -> list[str]:
    """A limit on a figure that could not be measured counts as broken."""
    broken = []
    for name, limit in limits.model_dump(exclude_none=True).items():
        bound, _, metric = name.partition("_")
        value = metrics.get(metric) if metrics[f"{get_task(metrics['task']).image_noun}s"] else None
        if value is None or np.sign(value - limit) == (1 if bound == "max" else -1):
            broken.append(
                f"{metric} is {'not measured' if value is None else value}; {name} is {limit:g}"
            )
    return broken


def without_classes(summary: JsonObject) -> JsonObject:
    """A scorer's summary without its figures by class."""
    return {name: value for name, value in summary.items() if name != "classes"}

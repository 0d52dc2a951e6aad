"""The content of metrics.json, and the limits on it."""

from dataclasses import dataclass, field
from datetime import date
from typing import Self

import numpy as np
import pandas as pd

from aoi.pipeline.evaluation.chance import beats_chance
from aoi.pipeline.evaluation.metrics import NOT_MEASURED, rounded
from aoi.pipeline.evaluation.results import Results, is_simulated
from aoi.pipeline.evaluation.uncertainty import Units
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.params import Limits
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.schema.task import get_task
from aoi.pipeline.system.errors import InputError, counted


@dataclass(frozen=True)
class ModelFacts:
    """How the model that made the predictions was trained. It may be another tool's model."""

    title: str
    trained_on: str  # labelled, synthetic, nothing or unknown
    threshold_from: str  # labelled, synthetic, good, given or default
    provenance: JsonObject = field(default_factory=dict)  # as in model.json
    name: str | None = None  # as its verdicts have it

    @classmethod
    def of(cls, manifest: ModelManifest) -> Self:
        """The facts from an aoi model's model.json."""
        title, provenance = f"Model {manifest.name} ({manifest.model})", manifest.provenance
        return cls(title, manifest.trained_on, manifest.threshold_from, provenance, manifest.name)


def summarise(results: Results, model: ModelFacts, left_out: int = 0) -> JsonObject:
    """The keys of metrics.json that all tasks have. No synthetic sample is scored here.

    `left_out` is how many test images `ingest.exclude` has kept out of the tables.
    """
    task, table, images = results.task, results.table, results.scored("test")
    if len(learnt := images.loc[images["hash"].isin(results.inherited), "image"]):
        raise InputError(
            f"the model of train.start_from has learnt from {counted(len(learnt), 'image')} now in "
            f"test, such as {learnt.iloc[0]}; move the split back, or start from another model"
        )
    tally, objects = results.test.per_image, f"{task.object_noun}s"
    unlabelled = table[(table["state"] == "unlabelled") & ~table["unboxed"]]
    excluded = (table["state"] == "excluded") & (table["split"] == "test")
    val = without_classes(results.val.summary())
    _, most_escapes = Units.of(images).rate_limits(tally.escapes, tally.labels)
    metrics: JsonObject = {
        "task": task.name,
        "model_name": model.name,
        "data": "simulated" if is_simulated(results.images) else "real",
        "trained_on": model.trained_on,
        "threshold_from": model.threshold_from,
        "threshold_rests_on": {
            "real": val[objects] if model.threshold_from not in ("given", "default") else 0,
            "synthetic": model.provenance.get("val_synthetic", {}).get(objects, 0),
        },
        "threshold": results.threshold,
        **results.test.summary(),
        "escape_rate_upper_bound": rounded(most_escapes),
        "better_than_chance": beats_chance(results),
        "unlabelled_in_test": int((unlabelled["split"] == "test").sum()),
        "excluded_in_test": int(excluded.sum()) + left_out,
    }
    if task.scoring.has_verdicts:
        metrics |= {
            "unboxed_in_test": int(images["unboxed"].sum()),
            "unboxed_passed": int(tally.bad_passed[images["unboxed"]].sum()),
            "unlabelled": len(unlabelled),
            "unlabelled_failed": int(tables.is_in(unlabelled["image"], results.rejected).sum()),
        }
    if imported := model.provenance.get("imported"):
        day = imported["exported"] and date.fromisoformat(imported["exported"])
        is_later = [bool(day and pd.notna(taken) and taken > day) for taken in images["date"]]
        metrics["imported"] = imported | {"may_have_learnt_in_test": is_later.count(False)}
    seen = images["seen_group"].to_numpy(bool)
    if seen.any():
        metrics["seen_groups"] = without_classes(results.test.summary(seen))
        metrics["unseen_groups"] = without_classes(results.test.summary(~seen))
    return metrics | {"val": val}


def broken_limits(metrics: JsonObject, limits: Limits) -> list[str]:
    """A message for each limit that `metrics` break. A limit on an unmeasured figure is broken."""
    broken = []
    for name, limit in limits.model_dump(exclude_none=True).items():
        bound, _, key = name.partition("_")
        value = _all_escapes(metrics) if key == "escapes" else metrics.get(key)
        if value is None or np.sign(value - limit) == (1 if bound == "max" else -1):
            broken.append(
                f"{key} is {NOT_MEASURED if value is None else value}; {name} is {limit:g}"
            )
    return broken


def without_classes(summary: JsonObject) -> JsonObject:
    """A scorer's summary without its figures by class."""
    return {name: value for name, value in summary.items() if name != "classes"}


def _all_escapes(metrics: JsonObject) -> int | None:
    """Missed labels, and one for each defective image without a box that passed."""
    objects = metrics[f"{get_task(metrics['task']).object_noun}s"]
    if not objects and not metrics.get("unboxed_in_test"):
        return None
    return (metrics["escapes"] or 0) + metrics.get("unboxed_passed", 0)

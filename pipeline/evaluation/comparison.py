"""Compares an old and a new model on the new revision's test images and labels."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypedDict

import numpy as np
import pandas as pd

from aoi.pipeline.annotations.placing import class_namer
from aoi.pipeline.evaluation.results import Results, slices
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.uncertainty import (
    INCONCLUSIVE,
    SAME,
    MetricChange,
    Units,
    changes,
    is_gain,
)
from aoi.pipeline.geometry.boxes import XYXY
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import AnnotateParams, Limits
from aoi.pipeline.schema.rows import BoxRow
from aoi.pipeline.schema.task import Task
from aoi.pipeline.system.errors import InputError

MORE_ESCAPES = "more escapes"
# Two equally good models miss different boxes. A net rise of this share of the labels is too large
# to pass over, even where the sample is too small to prove it. Set by hand.
_MATERIAL_RISE = 0.05
_VALUES_NAMED = 3  # values that are listed for each slice, such as class or day

# Runs the old model on rows of `images`, and gives their `predictions` and `inspections`.
RunModel = Callable[[pd.DataFrame], tuple[pd.DataFrame, pd.DataFrame]]


class Count(TypedDict):
    """How often the old and the new model made one kind of mistake."""

    old: int
    new: int
    of: int | None  # how many could have been made; None for false calls


class ErrorShift(TypedDict):
    """New less old mistakes in one slice: where the column `by`, such as day, has `value`."""

    by: str
    value: str
    escapes: int
    false_calls: int


class Paired(NamedTuple):
    """The old and the new model's scorers, on the same images."""

    images: pd.DataFrame
    old: Scorer
    new: Scorer
    inferred: int  # how many of the images the old model had to be run on


@dataclass(frozen=True)
class Comparison:
    """What `aoi compare --json` prints of one dataset. docs/reviewer.md explains it."""

    task: str
    verdict: str
    images: int
    left_out: dict[str, int]  # test images of the `old` and the `new` side
    resampled_by: str
    units: int
    metrics: list[MetricChange]
    newly_missed: list[BoxRow]
    newly_found: list[BoxRow]
    accounted_for_by: list[ErrorShift]
    counts: dict[str, Count] = field(default_factory=dict)
    newly_passed: list[str] = field(default_factory=list)  # bad images
    unboxed_newly_passed: int = 0  # those of them that have no box
    inferred: int = 0


def class_renamer(
    old: AnnotateParams, new: AnnotateParams
) -> Callable[[pd.DataFrame], pd.DataFrame]:
    """Make a function that renames a box table's classes from `old` to `new`, by the aliases.

    It drops the classes that `new` lacks. Raises InputError if one class is gone and another is
    new, since that may be a renaming.
    """
    name_of = class_namer(new, open_classes=False)
    names = {name: name_of(name) for name in old.classes}
    lost = [name for name, now in names.items() if now is None]
    if lost and (gained := [name for name in new.classes if name not in names.values()]):
        raise InputError(
            f"the class {lost[0]!r} is gone and {gained[0]!r} is new. If it was renamed, say so in "
            "annotate.aliases; if dropped, in annotate.ignore"
        )
    kept = {name: now for name, now in names.items() if now}
    dropped = list(names.keys() - kept.keys())

    def rename(table: pd.DataFrame) -> pd.DataFrame:
        table = table[~table["label"].isin(dropped)].replace({"label": kept})
        if "score" not in table:
            return table
        # A box's runner-up class may now be its best one, and would count as a false call.
        best_first = table.sort_values("score", ascending=False, kind="stable")
        return best_first.drop_duplicates(["image", "label", *XYXY]).sort_index()

    return rename


def pair_up(old: Results, new: Results, run_old: RunModel | None = None) -> Paired:
    """Score both models on `new`'s test images, except the images that either has learnt from.

    Images are matched by hash, so a renamed one keeps its stored predictions. `run_old` runs the
    old model on images that have none stored. Without it, such images are left out too.
    """
    images = new.scored("test")
    images = images[~tables.is_in(images["hash"], old.learnt | new.learnt)]
    # One scan can be there twice, with two templates. An answer for the same template is best.
    stored = images[["image", "hash", "template_hash"]].merge(
        old.images[["image", "hash", "template_hash"]], on="hash", suffixes=("", "_old")
    )
    stored["differs"] = stored["template_hash"] != stored["template_hash_old"]
    stored = stored.sort_values("differs", kind="stable").drop_duplicates("image")
    unseen = ~tables.is_in(images["image"], stored["image"])

    def under_new_names(table: pd.DataFrame) -> pd.DataFrame:
        renamed = table.rename(columns={"image": "image_old"})
        return renamed.merge(stored[["image_old", "image"]], on="image_old")[table.columns]

    predictions = under_new_names(old.predictions)
    inspections = None if old.inspections is None else under_new_names(old.inspections)
    if run_old and unseen.any():
        more_predictions, more_inspections = run_old(images[unseen])
        predictions = pd.concat([predictions, more_predictions], ignore_index=True)
        if inspections is not None:
            inspections = pd.concat([inspections, more_inspections], ignore_index=True)
    else:
        images, unseen = images[~unseen], unseen[:0]
    if images.empty:
        raise InputError("every test image with a label is one that either model has learnt from")
    if inspections is None or new.inspections is None:  # both sides' verdicts by the same rule
        inspections, new = None, replace(new, inspections=None)
    old = replace(new, predictions=predictions, inspections=inspections, threshold=old.threshold)
    images = images.reset_index(drop=True)
    return Paired(images, old.scorer(images), new.scorer(images), int(unseen.sum()))


def flipped(paired: Paired) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The labels that are newly missed, and those newly found."""
    labels, was = paired.new.labels, paired.old.labels["found"]
    return labels[was & ~labels["found"]], labels[~was & labels["found"]]


def compare(old: Results, new: Results, run_old: RunModel | None = None) -> Comparison:
    """Say whether `new` is better, and where the two differ."""
    paired = pair_up(old, new, run_old)
    images, units = paired.images, Units.of(paired.images)
    metrics, counts = changes(paired.old, paired.new, units), count_mistakes(paired.old, paired.new)
    missed, found = (
        tables.records(t[["image", "box_id", "label", *XYXY]], BoxRow) for t in flipped(paired)
    )
    passed = images[paired.new.per_image.bad_passed > paired.old.per_image.bad_passed]
    passed = passed if new.task.scoring.has_verdicts else passed[:0]
    return Comparison(
        task=new.task.name,
        verdict=overall_verdict(metrics, counts, new.task),
        images=len(images),
        left_out={
            "old": int((~old.scored("test")["hash"].isin(images["hash"])).sum()),
            "new": len(new.scored("test")) - len(images),
        },
        resampled_by=units.name,
        units=units.count,
        metrics=metrics,
        newly_missed=missed,
        newly_found=found,
        accounted_for_by=_error_shifts(paired),
        counts=counts,
        newly_passed=passed["image"].tolist(),
        unboxed_newly_passed=int(passed["unboxed"].sum()),
        inferred=paired.inferred,
    )


def count_mistakes(old: Scorer, new: Scorer) -> dict[str, Count]:
    """Each kind of mistake, by its key in metrics.json. The scorers have the same images."""
    a, b = old.per_image, new.per_image
    kinds = {
        "escapes": (a.escapes, b.escapes, b.labels),
        "false_calls": (a.false_calls, b.false_calls, None),
    }
    if new.scoring.has_verdicts:
        kinds = {
            "bad_passed": (a.bad_passed, b.bad_passed, b.bad),
            "good_rejected": (a.good_rejected, b.good_rejected, b.good),
            **kinds,
        }
    return {
        key: Count(old=int(was.sum()), new=int(now.sum()), of=None if of is None else int(of.sum()))
        for key, (was, now, of) in kinds.items()
    }


def overall_verdict(metrics: list[MetricChange], counts: dict[str, Count], task: Task) -> str:
    """One verdict for all metrics: the gravest of worse, more escapes, cannot tell and better.

    It is `more escapes` if more bad parts pass, or if more boxes are missed and that rise is at
    least `_MATERIAL_RISE` or comes with a better metric. With none of the four, it is SAME.
    """
    # An inconclusive change counts only if it is a headline metric that did not improve.
    verdicts = {
        change.verdict
        for change in metrics
        if change.verdict != INCONCLUSIVE
        or (
            change.metric in task.scoring.headline
            and not is_gain(task.scoring.metric(change.metric), change.difference or 0)
        )
    }
    rise = {key: count["new"] - count["old"] for key, count in counts.items()}
    is_material = rise["escapes"] >= _MATERIAL_RISE * (counts["escapes"]["of"] or 0)
    if rise.get("bad_passed", 0) > 0 or (
        rise["escapes"] > 0 and (is_material or "better" in verdicts)
    ):
        verdicts.add(MORE_ESCAPES)
    gravest_first = ("worse", MORE_ESCAPES, INCONCLUSIVE, "better")
    return next((verdict for verdict in gravest_first if verdict in verdicts), SAME)


def limits_on_escapes(comparison: Comparison, limits: Limits, task: Task) -> list[str]:
    """The keys of `limits` that are set, and that bound the kind of escape in `comparison`."""
    keys = ["max_escapes"]
    if not comparison.unboxed_newly_passed:  # a rate of missed boxes cannot see those
        keys += task.scoring.escape_limits
    return [key for key in keys if getattr(limits, key) is not None]


def _error_shifts(paired: Paired) -> list[ErrorShift]:
    """By class, day and other slices, the values whose escapes and false calls changed most."""

    def errors(scorer: Scorer, sign: int) -> pd.DataFrame:
        missed = scorer.labels[~scorer.labels["found"]].assign(escapes=sign, false_calls=0)
        false = scorer.calls[~scorer.calls["correct"]].assign(escapes=0, false_calls=sign)
        return pd.concat([missed, false], ignore_index=True)

    moved = pd.concat([errors(paired.old, -1), errors(paired.new, 1)], ignore_index=True)
    rows = paired.new.images.get_indexer(moved["image"])
    ways = slices(paired.images, len(paired.images))
    values_by_way = {"class": moved["label"].to_numpy()}
    values_by_way |= {name: values.to_numpy()[rows] for name, values in ways.items()}
    shifts = []
    for way, values in values_by_way.items():
        sums = moved[["escapes", "false_calls"]].groupby(values).sum()
        weight = sums.abs().sum(axis=1).to_numpy()
        for n in np.argsort(-weight, kind="stable")[:_VALUES_NAMED]:
            escapes, false = map(int, sums.iloc[n])
            if weight[n]:
                value = str(sums.index[n])
                shifts.append(ErrorShift(by=way, value=value, escapes=escapes, false_calls=false))
    return shifts

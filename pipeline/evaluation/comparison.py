"""Two revisions' predictions, scored on the same images against the same labels."""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from aoi.pipeline import tables
from aoi.pipeline.annotations.placing import class_namer
from aoi.pipeline.boxes import VERDICT_BOX, XYXY
from aoi.pipeline.errors import InputError, counted
from aoi.pipeline.evaluation.results import Results, slices
from aoi.pipeline.evaluation.scoring import Scorer
from aoi.pipeline.evaluation.uncertainty import SAME, UNTOLD, Change, Units, changes, is_gain
from aoi.pipeline.params import AnnotateParams
from aoi.pipeline.rows import BoxRow, JsonObject
from aoi.pipeline.task import Task


@dataclass(frozen=True)
class Comparison:
    """What `aoi compare --json` prints of one dataset."""

    task: str
    verdict: str
    images: int
    left_out: dict[str, int]  # test images of the `old` and the `new` revision
    resampled_by: str
    units: int
    metrics: list[Change]
    newly_missed: list[BoxRow]
    newly_found: list[BoxRow]
    accounted_for_by: list[JsonObject]


def in_terms_of(results: Results, old: AnnotateParams, new: AnnotateParams) -> Results:
    """`results` with its classes named as `new` names them, so a renaming is no change."""
    name_of = class_namer(new, open_classes=False)
    names = {name: name_of(name) for name in old.classes}
    lost = [name for name, now in names.items() if now is None]
    if lost and (gained := [name for name in new.classes if name not in names.values()]):
        raise InputError(
            f"the class {lost[0]!r} is gone and {gained[0]!r} is new. If it was renamed, say so in "
            "annotate.aliases; if dropped, in annotate.ignore"
        )
    kept = {name: now for name, now in names.items() if now}

    def renamed(table: pd.DataFrame) -> pd.DataFrame:
        return table[table["label"].isin(list(kept))].replace({"label": kept})

    return replace(results, boxes=renamed(results.boxes), predictions=renamed(results.predictions))


def score_alike(old: Results, new: Results) -> tuple[pd.DataFrame, Scorer, Scorer]:
    """The images that are test in both, and each revision's scorer on them, with `new`'s labels.

    Images are told by their content: a renamed one still counts, and a replaced one does not.
    """
    # The old revision needs no labels for an image, only not to have learnt from it.
    held_out = old.images.merge(old.splits[old.splits["split"] == "test"], on="image")
    old_names = held_out.drop_duplicates("hash")[["hash", "image"]]
    common = new.scored("test").merge(old_names.rename(columns={"image": "old_name"}), on="hash")
    if common.empty:
        raise InputError("no labelled image is in the test split of both revisions")
    renamed = old.predictions.rename(columns={"image": "old_name"})
    earlier = renamed.merge(common[["old_name", "image"]], on="old_name")
    return (
        common,
        Scorer(common["image"], earlier, new.boxes, old.threshold, new.task),
        Scorer(common["image"], new.predictions, new.boxes, new.threshold, new.task),
    )


def flipped(before: Scorer, after: Scorer) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The labels that are newly missed, and those newly found."""
    was, now = before.labels["found"], after.labels["found"]
    return after.labels[was & ~now], after.labels[~was & now]


def compare(old: Results, new: Results) -> Comparison:
    """Say whether `new` is better, and where the two differ."""
    common, before, after = score_alike(old, new)
    units = Units.of(common)
    metrics = changes(before, after, units)
    missed, found = (
        tables.records(t[["image", "box_id", "label", *XYXY]], BoxRow)
        for t in flipped(before, after)
    )
    return Comparison(
        task=new.task.name,
        verdict=_overall(metrics, new.task),
        images=len(common),
        left_out={
            "old": int((~old.scored("test")["hash"].isin(common["hash"])).sum()),
            "new": len(new.scored("test")) - len(common),
        },
        resampled_by=units.name,
        units=units.count,
        metrics=metrics,
        newly_missed=missed,
        newly_found=found,
        accounted_for_by=_attribute(common, before, after),
    )


def _overall(metrics: list[Change], task: Task) -> str:
    """A headline figure that fell on too few images to judge must not pass for unchanged."""
    verdicts = {
        change.verdict
        for change in metrics
        if change.verdict != UNTOLD
        or (
            change.metric in task.scoring.headline
            and not is_gain(task.scoring.metric(change.metric), change.difference or 0)
        )
    }
    return next((verdict for verdict in ("worse", UNTOLD, "better") if verdict in verdicts), SAME)


def data_changes(old: Results, new: Results) -> list[str]:
    """What happened to images, labels and the split, in plain words."""
    before, after = (
        r.images.merge(r.splits, on="image").merge(r.labels, on="image") for r in (old, new)
    )
    both = before.merge(after, on="image", suffixes=("_old", ""))
    said = []
    for verb, ours, theirs in (("added", after, before), ("removed", before, after)):
        only = ours.loc[~ours["image"].isin(theirs["image"]), "split"].fillna("no split")
        if len(only):
            where = ", ".join(f"{n} in {split}" for split, n in sorted(Counter(only).items()))
            said.append(f"{counted(len(only), 'image')} {verb} ({where})")
    for column, what in (("hash", "replaced"), ("template_hash", "given another template")):
        if count := int((both[column].fillna("") != both[f"{column}_old"].fillna("")).sum()):
            said.append(f"{counted(count, 'image')} {what}")
    for column, verb in (("split", "split moved"), ("state", "labels corrected")):
        moves = Counter(zip(both[f"{column}_old"].fillna("none"), both[column].fillna("none")))
        said += [
            f"{'labels removed' if target == 'unlabelled' else verb}: "
            f"{counted(count, 'image')} from {source} to {target}"
            for (source, target), count in sorted(moves.items())
            if source != target
        ]
    was, now = (
        Counter(
            r.boxes.loc[
                r.boxes["image"].isin(both["image"]) & (r.boxes["box_id"] != VERDICT_BOX),
                ["image", "label", *XYXY],
            ].itertuples(index=False)
        )
        for r in (old, new)
    )
    gone, fresh = was - now, now - was
    if gone or fresh:
        said.append(
            f"labels corrected on {counted(len({box.image for box in gone + fresh}), 'image')}: "
            f"{counted(gone.total(), 'box', 'boxes')} gone or changed, "
            f"{fresh.total()} new or changed"
        )
    return said


def _attribute(common: pd.DataFrame, before: Scorer, after: Scorer) -> list[JsonObject]:
    """For each way to slice, the values where escapes and false calls changed most."""

    def errors(scorer: Scorer, sign: int) -> pd.DataFrame:
        missed = scorer.labels[~scorer.labels["found"]].assign(escapes=sign, false_calls=0)
        false = scorer.calls[~scorer.calls["correct"]].assign(escapes=0, false_calls=sign)
        return pd.concat([missed, false], ignore_index=True)

    moved = pd.concat([errors(before, -1), errors(after, 1)], ignore_index=True)
    rows = after.images.get_indexer(moved["image"])
    ways = {name: values.to_numpy()[rows] for name, values in slices(common, len(common)).items()}
    result = []
    for way, values in ({"class": moved["label"].to_numpy()} | ways).items():
        sums = moved[["escapes", "false_calls"]].groupby(values).sum()
        weight = sums.abs().sum(axis=1).to_numpy()
        result += [
            {"by": way, "value": str(sums.index[n])} | {k: int(v) for k, v in sums.iloc[n].items()}
            for n in np.argsort(-weight, kind="stable")[:3]
            if weight[n]
        ]
    return result

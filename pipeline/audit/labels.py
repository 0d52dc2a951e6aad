"""Checks on the boxes: duplicates, tiny sizes, class balance, and where the model disagrees."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import special

from aoi.pipeline.evaluation.matching import UNMATCHED, match, outcomes
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import XYXY, Box
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import BoxRow, PredictionRow
from aoi.pipeline.splits.assignment import SCORED_STATES, SPLITS
from aoi.pipeline.system.errors import Finding

_DOUBLED_IOU = 0.7
_SMALLEST_SIDE = 2.0
_SKEW_P = 0.001  # of a binomial test, with Bonferroni's correction
_FEW = 5  # boxes of a class in a split
_TOUCHING_IOU = 0.1


def check_boxes(boxes: pd.DataFrame, labels: pd.DataFrame) -> list[Finding]:
    """A warning for each box that is drawn twice, or is under `_SMALLEST_SIDE` px across."""
    corners, images = boxes[XYXY].to_numpy(), pd.factorize(boxes["image"])[0]
    source = _label_files(labels, boxes["image"])

    def finding(check: str, row: BoxRow, cause: str) -> Finding:
        return Finding("warning", check, source[row["image"]], cause, image=row["image"])

    i, j = geometry.overlapping(corners, corners, images, images)
    doubled = (i < j) & (geometry.iou(corners[i], corners[j]) > _DOUBLED_IOU)
    pairs = zip(*(tables.records(boxes.iloc[index[doubled]], BoxRow) for index in (i, j)))
    findings = [
        finding("doubled-box", a, f"{Box.of_row(a).describe()} repeats {Box.of_row(b).describe()}")
        for a, b in pairs
    ]
    thin = boxes[geometry.sizes(corners).min(1) < _SMALLEST_SIDE]
    cause = f"is less than {_SMALLEST_SIDE:g} px across"
    return findings + [
        finding("degenerate-box", r, f"{Box.of_row(r).describe()} {cause}")
        for r in tables.records(thin, BoxRow)
    ]


def check_balance(boxes: pd.DataFrame, images: pd.DataFrame, splits: pd.DataFrame) -> list[Finding]:
    """Notes on classes too rare in a split, or over- or under-represented in a day or a split."""
    table = boxes.merge(images[["image", "date"]], on="image").merge(splits, on="image")
    findings = []

    def add(cause: str) -> None:
        findings.append(Finding("note", "class-balance", ".", cause))

    for way, column in (("split", "split"), ("day", "date")):
        counts = table.groupby(["label", column]).size().unstack(fill_value=0)
        if counts.empty:
            continue
        seen, totals = counts.to_numpy(), counts.sum().to_numpy()
        share = seen.sum(1, keepdims=True) / seen.sum()
        tail = np.minimum(special.bdtr(seen, totals, share), special.bdtrc(seen - 1, totals, share))
        for row, part in zip(*np.nonzero(tail * seen.size < _SKEW_P)):
            percentage = f"{seen[row, part] / totals[part]:.0%} of the boxes"
            where = f"{way} {counts.columns[part]} ({seen[row, part]} of {totals[part]})"
            add(f"{counts.index[row]} is {percentage} in {where}, but {share[row, 0]:.0%} overall")
        if way == "split":
            by_split = counts.reindex(columns=SPLITS, fill_value=0).unstack()
            for (split, label), count in by_split.items():
                if count < _FEW:
                    add(f"{split} has {count} of class {label}, too few to rely on")
    return findings


def likely_label_errors(results: Results) -> list[Finding]:
    """A warning for each false call and each clear miss, the most suspect first.

    A false call's score is the model's. A miss scores 0.9 * (1 - s / threshold), where s is the
    score of a prediction that touches it, and is listed only if s is below half the threshold.
    """
    task, threshold = results.task, results.threshold
    looked_at = results.table.loc[results.table["state"].isin(SCORED_STATES), ["image", "source"]]
    predictions, boxes = (
        table[tables.is_in(table["image"], looked_at["image"])]
        for table in (results.scored_predictions, results.boxes)
    )
    touching = min(task.scoring.match.iou, _TOUCHING_IOU)
    calls, truth = outcomes(predictions, boxes, threshold, task.scoring.match)
    wrong, missed = calls[~calls["correct"]], truth[~truth["found"]]
    rivals = match(wrong, missed, [touching], by=["image"])[0]
    missed_rows = tables.records(missed, BoxRow)
    suspects = []
    for call, rival in zip(tables.records(wrong, PredictionRow), rivals):
        under = None if rival == UNMATCHED else Box.of_row(missed_rows[rival])
        cause = task.labelling.explain_false_call(Box.of_row(call), under)
        suspects.append((call["score"], call["image"], cause))
    faint = match(predictions, missed, [touching], by=["image"])[0]
    support = dict(zip(faint.tolist(), predictions["score"]))
    contested = set(rivals.tolist())
    for number, label in enumerate(missed_rows):
        suspicion = 1 - support.get(number, 0) / threshold if threshold else 0
        if number not in contested and suspicion > 0.5:
            cause = task.labelling.explain_miss(Box.of_row(label))
            suspects.append((0.9 * suspicion, label["image"], cause))
    source = _label_files(looked_at, [image for _, image, _ in suspects])
    return [
        Finding("warning", "likely-label-error", source[image], cause, None, image, round(score, 3))
        for score, image, cause in sorted(suspects, reverse=True)
    ]


def _label_files(labels: pd.DataFrame, images: Iterable[str]) -> dict[str, str]:
    """For each of `images`, the file that labels it, or else its own name."""
    labels = labels[tables.is_in(labels["image"], images)]
    return dict(zip(labels["image"], labels["source"].fillna(labels["image"])))

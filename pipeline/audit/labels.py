"""Checks on the boxes: doubles, odd sizes, class balance, and where the model disagrees."""

import numpy as np
import pandas as pd
from scipy import special

from aoi.pipeline import boxes as geometry
from aoi.pipeline import tables
from aoi.pipeline.boxes import XYXY, show_box
from aoi.pipeline.errors import Finding
from aoi.pipeline.evaluation.matching import UNMATCHED, match, outcomes
from aoi.pipeline.splits import SCORED_STATES, SPLITS
from aoi.pipeline.tasks import Task

_DOUBLED_IOU = 0.7
_SMALLEST_SIDE = 2.0
_SKEW_P = 0.001
_FEW = 5


def check_boxes(boxes: pd.DataFrame, labels: pd.DataFrame) -> list[Finding]:
    corners, images = boxes[XYXY].to_numpy(), pd.factorize(boxes["image"])[0]
    source = dict(zip(labels["image"], labels["source"].fillna(labels["image"])))

    def finding(check: str, row: dict, cause: str) -> Finding:
        return Finding("warning", check, source[row["image"]], cause, image=row["image"])

    i, j = geometry.overlapping(corners, corners, images, images)
    doubled = (i < j) & (geometry.iou(corners[i], corners[j]) > _DOUBLED_IOU)
    pairs = zip(tables.records(boxes.iloc[i[doubled]]), tables.records(boxes.iloc[j[doubled]]))
    findings = [finding("doubled-box", a, f"{show_box(a)} repeats {show_box(b)}") for a, b in pairs]
    thin = boxes[geometry.sizes(corners).min(1) < _SMALLEST_SIDE]
    cause = f"is less than {_SMALLEST_SIDE:g} px across"
    return findings + [
        finding("degenerate-box", r, f"{show_box(r)} {cause}") for r in tables.records(thin)
    ]


def check_balance(boxes: pd.DataFrame, images: pd.DataFrame, splits: pd.DataFrame) -> list[Finding]:
    """Classes too rare in a split to be measured, and those that bunch in a day or a split."""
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
            own = f"{seen[row, part] / totals[part]:.0%} of the boxes"
            where = f"{way} {counts.columns[part]} ({seen[row, part]} of {totals[part]})"
            add(f"{counts.index[row]} is {own} in {where}, but {share[row, 0]:.0%} overall")
        if way == "split":
            for (split, label), count in (
                counts.reindex(columns=SPLITS, fill_value=0).unstack().items()
            ):
                if count < _FEW:
                    add(f"{split} has {count} of class {label}, too few to rely on")
    return findings


def likely_label_errors(
    predictions: pd.DataFrame,
    boxes: pd.DataFrame,
    labels: pd.DataFrame,
    threshold: float,
    task: Task,
) -> list[Finding]:
    """Where the model contradicts the labels, the most confident contradiction first."""
    looked_at = labels[labels["state"].isin(SCORED_STATES)]
    source = dict(zip(looked_at["image"], looked_at["source"].fillna(looked_at["image"])))
    predictions, boxes = (t[t["image"].isin(looked_at["image"])] for t in (predictions, boxes))
    touching = min(task.iou, 0.1)
    calls, truth = outcomes(predictions, boxes, threshold, task)
    wrong, missed = calls[~calls["correct"]], truth[~truth["found"]]
    rivals, missed_rows = match(wrong, missed, [touching], by=["image"])[0], tables.records(missed)
    suspects = []
    for call, rival in zip(tables.records(wrong), rivals):
        cause = f"no label where the model sees {show_box(call)}"
        if task.by_verdict:
            cause = "is marked good, but the model fails it"
        elif rival != UNMATCHED:
            cause = f"labelled {show_box(missed_rows[rival])}, but the model sees {show_box(call)}"
        suspects.append((call["score"], call["image"], cause))
    faint = match(predictions, missed, [touching], by=["image"])[0]
    support = dict(zip(faint.tolist(), predictions["score"]))
    contested = set(rivals.tolist())
    for number, label in enumerate(missed_rows):
        doubt = 1 - support.get(number, 0) / threshold if threshold else 0
        if number not in contested and doubt > 0.5:
            cause = f"the model sees nothing of {show_box(label)}"
            if task.by_verdict:
                cause = "is marked defective, but the model passes it"
            suspects.append((0.9 * doubt, label["image"], cause))
    return [
        Finding("warning", "likely-label-error", source[image], cause, None, image, round(score, 3))
        for score, image, cause in sorted(suspects, reverse=True)
    ]

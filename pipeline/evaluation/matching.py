"""Greedy IoU matching of predictions to labels, used by every metric, picture and review."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from aoi.pipeline.evaluation.metrics import MatchRule
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import XYXY

UNMATCHED = -1
_WITHIN_REGION = 0.5  # share of a prediction that must lie in an ignored region, as in COCO


def match(
    predictions: pd.DataFrame,
    truth: pd.DataFrame,
    ious: Sequence[float],
    by: Sequence[str] = ("image", "label"),
) -> np.ndarray:
    """For each IoU limit and prediction, the position in `truth` of its label, or UNMATCHED.

    From the highest score down, each prediction takes the free label that it overlaps most,
    among those equal in the columns `by`. So raising the threshold never changes a match.
    """
    both = pd.concat([predictions[list(by)], truth[list(by)]])
    groups = both.groupby(list(by), sort=False).ngroup().to_numpy()
    ours, theirs = predictions[XYXY].to_numpy(float), truth[XYXY].to_numpy(float)
    i, j = geometry.overlapping(ours, theirs, groups[: len(ours)], groups[len(ours) :])
    overlap = geometry.iou(ours[i], theirs[j])
    order = np.lexsort((-overlap, i, -predictions["score"].to_numpy()[i]))
    matches = np.full((len(ious), len(ours)), UNMATCHED)
    for row, limit in zip(matches, ious):
        close = order[overlap[order] > limit]
        found: dict[int, int] = {}
        taken: set[int] = set()
        for prediction, label in zip(i[close].tolist(), j[close].tolist()):
            if prediction not in found and label not in taken:
                found[prediction] = label
                taken.add(label)
        row[list(found)] = list(found.values())
    return matches


def headline_match(predictions: pd.DataFrame, truth: pd.DataFrame, rule: MatchRule) -> np.ndarray:
    """For each prediction, its label's position in `truth` or UNMATCHED, by a task's `rule`."""
    by = ["image", "label"] if rule.by_class else ["image"]
    if rule.whole_image:
        predictions, truth = (t.assign(x1=0, y1=0, x2=1, y2=1) for t in (predictions, truth))
    return match(predictions, truth, [rule.iou], by)[0]


def as_counted(predictions: pd.DataFrame, rule: MatchRule) -> pd.DataFrame:
    """The predictions that `rule` scores.

    With `whole_image` that is each image's best one. Otherwise it is all of them with `by_class`,
    and without it only the best-scoring class of each box.
    """
    if rule.whole_image:
        ranks = predictions.groupby("image")["score"].rank(method="first", ascending=False)
        return predictions[ranks.to_numpy() == 1]
    if rule.by_class:
        return predictions
    boxes, images = predictions[XYXY].to_numpy(float), pd.factorize(predictions["image"])[0]
    return predictions[geometry.is_top_class(boxes, predictions["score"].to_numpy(), images)]


def outside_regions(
    predictions: pd.DataFrame, truth: pd.DataFrame, regions: pd.DataFrame, rule: MatchRule
) -> pd.DataFrame:
    """Drop the predictions that match no label and lie in one of the ignored `regions`.

    That is how COCO scores a crowd, and VOC a difficult object. A region hides predictions of its
    own class, or of any if its label is "" or the rule takes no notice of classes.
    """
    ours, theirs = predictions[XYXY].to_numpy(float), regions[XYXY].to_numpy(float)
    images = pd.factorize(pd.concat([predictions["image"], regions["image"]]))[0]
    i, j = geometry.overlapping(ours, theirs, images[: len(ours)], images[len(ours) :])
    shared = geometry.areas(geometry.intersection(ours[i], theirs[j]))
    hides = shared > _WITHIN_REGION * geometry.areas(ours[i])
    hides |= geometry.iou(ours[i], theirs[j]) > rule.iou
    if rule.by_class:
        classes = regions["label"].to_numpy(object)[j]
        hides &= (classes == "") | (classes == predictions["label"].to_numpy(object)[i])
    keep = np.ones(len(ours), bool)
    keep[i[hides]] = False
    finds = [headline_match(predictions, truth, rule), match(predictions, truth, [rule.iou])[0]]
    return predictions[keep | (np.array(finds) != UNMATCHED).any(0)]


def only_large(
    predictions: pd.DataFrame, truth: pd.DataFrame, side: float, rule: MatchRule
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Both tables without the objects narrower than `side` px, which then count neither way.

    A matched prediction goes with its label. An unmatched one stays if it is large itself.
    """
    predictions = as_counted(predictions, rule)
    large, keep = (
        geometry.sizes(t[XYXY].to_numpy(float)).min(1) >= side for t in (truth, predictions)
    )
    matches = headline_match(predictions, truth, rule)
    keep[matches != UNMATCHED] = large[matches[matches != UNMATCHED]]
    return predictions[keep], truth[large]


def outcomes(
    predictions: pd.DataFrame, truth: pd.DataFrame, threshold: float, rule: MatchRule
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The calls at `threshold` with a column `correct`, and the labels with a column `found`."""
    calls = as_counted(predictions[predictions["score"] >= threshold], rule)
    matches = headline_match(calls, truth, rule)
    found = np.zeros(len(truth), bool)
    found[matches[matches != UNMATCHED]] = True
    return calls.assign(correct=matches != UNMATCHED), truth.assign(found=found)


def confusions(
    predictions: pd.DataFrame, truth: pd.DataFrame, threshold: float, rule: MatchRule
) -> pd.DataFrame:
    """The (`actual`, `predicted`) class pairs for a confusion matrix. None is background."""
    calls, labels = outcomes(
        as_counted(predictions, rule), truth, threshold, replace(rule, by_class=True)
    )
    wrong, missed = calls[~calls["correct"]], labels[~labels["found"]]
    other = match(wrong, missed, [rule.iou], by=["image"])[0]
    names = np.append(missed["label"].to_numpy(object), [None])
    right = labels.loc[labels["found"], "label"].tolist()
    unseen = np.delete(names[:-1], other[other != UNMATCHED]).tolist()
    actual = [*right, *names[other], *unseen]
    predicted = [*right, *wrong["label"], *[None] * len(unseen)]
    return pd.DataFrame({"actual": actual, "predicted": predicted})

"""The metrics, for any weighting of the images: all of them, a slice, or a bootstrap resample."""

from collections.abc import Collection, Sequence
from dataclasses import fields, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from aoi.pipeline.evaluation.matching import UNMATCHED, match, outcomes
from aoi.pipeline.evaluation.metrics import IOUS, Tally, ratio, rounded
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.schema.task import Task

_CLASS_APS = ("ap33", "ap50", "ap50_95")


class _RankedClass(NamedTuple):
    images: np.ndarray  # the number of each prediction's image, from the highest score down
    hits: np.ndarray  # (len(IOUS), predictions): whether it matches a label
    labels: np.ndarray  # how many each image has


class Scorer:
    """Matches predictions to labels once. Each weighting of the images then costs a few sums.

    `predictions` are those on the images whose boxes are known. `calls` has those that reach the
    threshold, with a column `correct`. `labels` has the true boxes, with a column `found`.
    `per_image` counts both. `image_scores` has each image's highest score; one that is rejected
    with no call, such as an unreadable one, has 1.
    """

    def __init__(
        self,
        images: Sequence[str],
        predictions: pd.DataFrame,
        truth: pd.DataFrame,
        threshold: float,
        task: Task,
        *,
        unboxed: Collection[str] = (),
        rejected: Collection[str] | None = None,
    ) -> None:
        """`unboxed` names the images that are marked defective but have no box.

        `rejected` names the images that do not pass. By default those are the ones with a call.
        """
        self.task, self.scoring = task, task.scoring
        self.images = pd.Index(images, dtype="str")
        if rejected is None:
            rejected = predictions.loc[predictions["score"] >= threshold, "image"]
        names = pd.Series(self.images)
        boxed, passed = (~tables.is_in(names, subset).to_numpy() for subset in (unboxed, rejected))
        predictions = predictions[tables.is_in(predictions["image"], names)]
        best = predictions.groupby("image")["score"].max().reindex(self.images, fill_value=0)
        self.image_scores = np.where(passed | (best >= threshold), best, 1.0)
        predictions = predictions[tables.is_in(predictions["image"], self.images[boxed])]
        predictions = predictions.sort_values("score", ascending=False, kind="stable")
        self.predictions = predictions = predictions.reset_index(drop=True)
        truth = truth[tables.is_in(truth["image"], self.images)]
        self.calls, self.labels = outcomes(predictions, truth, threshold, self.scoring.match)
        bad = ~boxed | (self._count(truth) > 0)
        self.per_image = Tally(
            images=boxed.astype(int),
            found=self._count(self.labels[self.labels["found"]]),
            escapes=self._count(self.labels[~self.labels["found"]]),
            false_calls=self._count(self.calls[~self.calls["correct"]]),
            bad=bad.astype(int),
            bad_passed=(bad & passed).astype(int),
            good=(~bad).astype(int),
            good_rejected=(~bad & ~passed).astype(int),
        )
        self._classes = self._rank(predictions, truth) if self.scoring.class_ap else {}

    def tally(self, weights: np.ndarray) -> Tally:
        """The weighted sums of the per-image counts, for each row of `weights`, (sets, images)."""
        counts = [getattr(self.per_image, each.name) for each in fields(Tally)[:-2]]
        return Tally(*(np.array(counts, float) @ weights.T))

    def measure(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric for each row of `weights`, (sets, images). NaN where it has no meaning."""
        by_image = np.ascontiguousarray(weights.T, np.float32)
        per_class = {name: _average_precision(c, by_image) for name, c in self._classes.items()}
        stacked = np.array([*per_class.values()]).reshape(-1, len(IOUS), len(weights))
        mean_ap = ratio(np.nansum(stacked, 0), np.isfinite(stacked).sum(0))
        auroc = _auroc(self.image_scores, self.per_image.bad > 0, weights)
        tally = replace(self.tally(weights), mean_ap=mean_ap, auroc=auroc)
        figures = {key: metric.measure(tally) for key, metric in self.scoring.headline.items()}
        for name, ap in per_class.items():
            figures |= zip((f"{kind}/{name}" for kind in _CLASS_APS), (*ap[:2], ap[1:].mean(0)))
        return figures

    def summary(self, chosen: np.ndarray | None = None) -> JsonObject:
        """Figures and counts, as metrics.json holds them, of all images or of the mask `chosen`."""
        weights = np.ones(len(self.images)) if chosen is None else chosen.astype(float)
        figures = {name: rounded(value[0]) for name, value in self.measure(weights[None]).items()}
        tally, objects = self.tally(weights[None]), f"{self.task.object_noun}s"

        def count(mistakes: np.ndarray, among: np.ndarray) -> int | None:
            return int(mistakes[0]) if among[0] else None

        summary: JsonObject = {}
        if self.scoring.has_verdicts:
            summary |= {
                "bad_passed": count(tally.bad_passed, tally.bad),
                "bad_images": int(tally.bad[0]),
                "good_rejected": count(tally.good_rejected, tally.good),
                "good_images": int(tally.good[0]),
            }
        summary |= {key: figures[key] for key in self.scoring.headline}
        summary |= {
            f"{self.task.image_noun}s": int(tally.images[0]),
            objects: int(tally.labels[0]),
            "escapes": count(tally.escapes, tally.labels),
            "false_calls": count(tally.false_calls, tally.images),
        }
        summary |= {alias: summary[key] for alias, key in self.scoring.aliases.items()}
        if self.scoring.class_ap:
            summary["classes"] = {
                name: {kind: figures[f"{kind}/{name}"] for kind in _CLASS_APS}
                | {objects: int(weights @ ranked.labels)}
                for name, ranked in self._classes.items()
            }
        return summary

    def bears_on(self, metric: str) -> np.ndarray:
        """A mask of the images that can affect `metric`. A clean one cannot affect recall."""
        if name := metric.partition("/")[2]:
            return self._classes[name].labels > 0
        return self.scoring.headline[metric].rests_on(self.per_image) > 0

    def _count(self, rows: pd.DataFrame) -> np.ndarray:
        return np.bincount(self.images.get_indexer(rows["image"]), minlength=len(self.images))

    def _rank(self, predictions: pd.DataFrame, truth: pd.DataFrame) -> dict[str, _RankedClass]:
        hits = match(predictions, truth, IOUS) != UNMATCHED
        owners, classes = self.images.get_indexer(predictions["image"]), {}
        for name, boxes in truth.groupby("label"):
            rows = np.flatnonzero((predictions["label"] == name).to_numpy())
            # Predictions below the last hit cannot change an average precision.
            rows = rows[: np.max(np.flatnonzero(hits[:, rows].any(0)), initial=-1) + 1]
            classes[str(name)] = _RankedClass(owners[rows], hits[:, rows], self._count(boxes))
        return classes


def _auroc(scores: np.ndarray, is_bad: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The chance that a bad image outscores a good one, with ties as half, for each set."""
    order = np.flatnonzero(~is_bad)[np.argsort(scores[~is_bad], kind="stable")]
    below = np.pad(weights[:, order].cumsum(1), ((0, 0), (1, 0)))
    low, high = (np.searchsorted(scores[order], scores[is_bad], side) for side in ("left", "right"))
    wins = (weights[:, is_bad] * (below[:, low] + below[:, high]) / 2).sum(1)
    return ratio(wins, weights[:, is_bad].sum(1) * below[:, -1])


def _average_precision(ranked: _RankedClass, by_image: np.ndarray) -> np.ndarray:
    """Pascal VOC's all-points average precision, (len(IOUS), sets), for weights (images, sets)."""
    weight = by_image[ranked.images]
    predicted = np.maximum(weight.cumsum(0), 1e-9)
    areas = []
    for hit in ranked.hits:
        gained = weight[hit]
        precision = gained.cumsum(0) / predicted[hit]
        envelope = np.maximum.accumulate(precision[::-1], 0)[::-1]
        areas.append((envelope * gained).sum(0, dtype=float))
    return ratio(np.array(areas), ranked.labels @ by_image)

"""The metrics, for any weighting of the images: all of them, a slice, or a bootstrap resample."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from aoi.pipeline.evaluation.matching import UNMATCHED, match, outcomes
from aoi.pipeline.evaluation.metrics import IOUS, Tally, ratio
from aoi.pipeline.rows import JsonObject
from aoi.pipeline.task import Task

_CLASS_APS = ("ap33", "ap50", "ap50_95")


class _RankedClass(NamedTuple):
    images: np.ndarray  # the number of each prediction's image, from the highest score down
    hits: np.ndarray  # (len(IOUS), predictions): whether it matches a label
    labels: np.ndarray  # how many each image has


class Scorer:
    """Matches predictions to labels once. Each weighting of the images then costs a few sums.

    `calls` has the predictions that reach the threshold, with a column `correct`. `labels` has the
    true boxes, with a column `found`. `per_image` counts both.
    """

    def __init__(
        self,
        images: Sequence[str],
        predictions: pd.DataFrame,
        truth: pd.DataFrame,
        threshold: float,
        task: Task,
    ) -> None:
        self.task, self.scoring = task, task.scoring
        self.images = pd.Index(images, dtype="str")
        predictions = predictions[predictions["image"].isin(self.images)]
        predictions = predictions.sort_values("score", ascending=False, kind="stable")
        truth = truth[truth["image"].isin(self.images)]
        self.calls, self.labels = outcomes(predictions, truth, threshold, self.scoring.match)
        self.per_image = Tally(
            images=np.ones(len(self.images), int),
            found=self._count(self.labels[self.labels["found"]]),
            escapes=self._count(self.labels[~self.labels["found"]]),
            false_calls=self._count(self.calls[~self.calls["correct"]]),
        )
        self._classes = self._rank(predictions, truth) if self.scoring.class_ap else {}

    def tally(self, weights: np.ndarray) -> Tally:
        """The counts for each row of `weights`, (sets, images)."""
        own = self.per_image
        return Tally(*(weights @ n for n in (own.images, own.found, own.escapes, own.false_calls)))

    def measure(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric for each row of `weights`, (sets, images). NaN where it has no meaning."""
        by_image = np.ascontiguousarray(weights.T, np.float32)
        per_class = {name: _average_precision(own, by_image) for name, own in self._classes.items()}
        stacked = np.array([*per_class.values()]).reshape(-1, len(IOUS), len(weights))
        mean_ap = ratio(np.nansum(stacked, 0), np.isfinite(stacked).sum(0))
        tally = replace(self.tally(weights), mean_ap=mean_ap)
        figures = {key: metric.formula(tally) for key, metric in self.scoring.headline.items()}
        for name, ap in per_class.items():
            figures |= zip((f"{kind}/{name}" for kind in _CLASS_APS), (*ap[:2], ap[1:].mean(0)))
        return figures

    def summary(self, chosen: np.ndarray | None = None) -> JsonObject:
        """Figures and counts, as metrics.json holds them, of all images or of the mask `chosen`."""
        weights = np.ones(len(self.images)) if chosen is None else chosen.astype(float)
        figures = {name: rounded(value[0]) for name, value in self.measure(weights[None]).items()}
        own, objects = self.per_image, f"{self.task.object_noun}s"
        counts = {
            f"{self.task.image_noun}s": own.images,
            objects: own.labels,
            "escapes": own.escapes,
            "false_calls": own.false_calls,
            **{key: formula(own) for key, formula in self.scoring.image_counts.items()},
        }
        summary: JsonObject = {key: figures[key] for key in self.scoring.headline}
        summary |= {key: int(weights @ per_image) for key, per_image in counts.items()}
        if self.scoring.class_ap:
            summary["classes"] = {
                name: {kind: figures[f"{kind}/{name}"] for kind in _CLASS_APS}
                | {objects: int(weights @ ranked.labels)}
                for name, ranked in self._classes.items()
            }
        return summary

    def bears_on(self, metric: str) -> np.ndarray:
        """A mask of the images that can move `metric`. A clean one cannot move recall."""
        if name := metric.partition("/")[2]:
            return self._classes[name].labels > 0
        return self.scoring.headline[metric].rests_on(self.per_image) > 0

    def _count(self, rows: pd.DataFrame) -> np.ndarray:
        return np.bincount(self.images.get_indexer(rows["image"]), minlength=len(self.images))

    def _rank(self, predictions: pd.DataFrame, truth: pd.DataFrame) -> dict[str, _RankedClass]:
        hits = match(predictions, truth, IOUS) != UNMATCHED
        owners, classes = self.images.get_indexer(predictions["image"]), {}
        for name, boxes in truth.groupby("label"):
            own = np.flatnonzero((predictions["label"] == name).to_numpy())
            # Predictions below the last hit cannot change an average precision.
            own = own[: np.max(np.flatnonzero(hits[:, own].any(0)), initial=-1) + 1]
            classes[str(name)] = _RankedClass(owners[own], hits[:, own], self._count(boxes))
        return classes


def rounded(value: float) -> float | None:
    """A figure as metrics.json stores it: to five decimals, and None for NaN."""
    return round(float(value), 5) if np.isfinite(value) else None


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

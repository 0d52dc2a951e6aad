"""The metrics, for any weighting of the images: all ones, a slice, or a resample."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from aoi.pipeline.evaluation.matching import UNMATCHED, match, outcomes
from aoi.pipeline.tasks import Task

IOUS = (0.33, *(percent / 100 for percent in range(50, 100, 5)))


class Scorer:
    """Matches once; then each set of weights costs only a few sums."""

    def __init__(
        self,
        images: Sequence[str],
        predictions: pd.DataFrame,
        truth: pd.DataFrame,
        threshold: float,
        task: Task,
    ) -> None:
        self.task = task
        self.images = pd.Index(images, dtype="str")
        predictions = predictions[predictions["image"].isin(self.images)]
        predictions = predictions.sort_values("score", ascending=False, kind="stable")
        truth = truth[truth["image"].isin(self.images)]
        self.calls, self.labels = outcomes(predictions, truth, threshold, task)
        hits = match(predictions, truth, IOUS) != UNMATCHED
        owners = self.images.get_indexer(predictions["image"])
        self._classes = {}
        for name, boxes in truth.groupby("label") if task.class_ap else ():
            own = np.flatnonzero((predictions["label"] == name).to_numpy())
            # Predictions below the last hit cannot change an average precision.
            own = own[: np.max(np.flatnonzero(hits[:, own].any(0)), initial=-1) + 1]
            self._classes[str(name)] = owners[own], hits[:, own], self._per_image(boxes)
        self.found = self._per_image(self.labels[self.labels["found"]])
        self.escapes = self._per_image(self.labels[~self.labels["found"]])
        self.false_calls = self._per_image(self.calls[~self.calls["correct"]])

    def measure(self, weights: np.ndarray) -> dict[str, np.ndarray]:
        """Each metric for each row of `weights`, (rows, images). NaN where it has no meaning."""
        found, escapes, false = (weights @ n for n in (self.found, self.escapes, self.false_calls))
        by_image = np.ascontiguousarray(weights.T, np.float32)
        per_class = {name: self._average_precisions(name, by_image) for name in self._classes}
        stacked = np.array([*per_class.values()]).reshape(-1, len(IOUS), len(weights))
        means = _ratio(np.nansum(stacked, 0), np.isfinite(stacked).sum(0))
        figures = {"map33": means[0], "map50": means[1], "map50_95": means[1:].mean(0)}
        figures |= {
            "precision": _ratio(found, found + false),
            "recall": _ratio(found, found + escapes),
            "f_score": _ratio(2 * found, 2 * found + false + escapes),
            "escapes_per_scan": _ratio(escapes, weights.sum(1)),
            "false_calls_per_scan": _ratio(false, weights.sum(1)),
            # Of frames, each of which has at most one label and one call.
            "accuracy": 1 - _ratio(false + escapes, weights.sum(1)),
            "omission_rate": _ratio(escapes, found + escapes),
            "false_reject_rate": _ratio(false, weights.sum(1) - found - escapes),
            "false_detection_rate": _ratio(false, weights.sum(1)),
        }
        for name, ap in per_class.items():
            figures |= {f"ap33/{name}": ap[0], f"ap50/{name}": ap[1]}
            figures[f"ap50_95/{name}"] = ap[1:].mean(0)
        return figures

    def summary(self, chosen: np.ndarray | None = None) -> dict:
        """Figures and counts, as metrics.json holds them, of all images or of `chosen` ones."""
        weights = np.ones(len(self.images)) if chosen is None else chosen.astype(float)
        figures = {name: rounded(value[0]) for name, value in self.measure(weights[None]).items()}
        images, things = f"{self.task.image}s", f"{self.task.thing}s"
        counts = {
            images: weights.sum(),
            things: weights @ (self.found + self.escapes),
            "escapes": weights @ self.escapes,
            "false_calls": weights @ self.false_calls,
        }
        if self.task.has_templates:
            defective, rejected = self.found + self.escapes > 0, self.found + self.false_calls > 0
            counts["defective_scans_passed"] = weights @ (defective & ~rejected)
            counts["clean_scans_failed"] = weights @ (~defective & rejected)
        summary: dict = {name: figures[name] for name in self.task.titles}
        summary |= {name: int(count) for name, count in counts.items()}
        if self.task.class_ap:
            summary["classes"] = {
                name: {kind: figures[f"{kind}/{name}"] for kind in ("ap33", "ap50", "ap50_95")}
                | {things: int(weights @ labels)}
                for name, (*_, labels) in self._classes.items()
            }
        return summary

    def bears_on(self, metric: str) -> np.ndarray:
        """Which images have a say in `metric`. A clean one has none in recall."""
        if name := metric.partition("/")[2]:
            return self._classes[name][2] > 0
        if metric.startswith("false_") or metric == "accuracy":
            return np.ones(len(self.images), bool)
        return self.found + (self.false_calls if metric == "precision" else self.escapes) > 0

    def _per_image(self, rows: pd.DataFrame) -> np.ndarray:
        return np.bincount(self.images.get_indexer(rows["image"]), minlength=len(self.images))

    def _average_precisions(self, name: str, by_image: np.ndarray) -> np.ndarray:
        """Area under the interpolated precision-recall curve, all points, for each IoU and row."""
        owners, hits, labels = self._classes[name]
        weight = by_image[owners]
        ranked = np.maximum(weight.cumsum(0), 1e-9)
        areas = []
        for hit in hits:
            gained = weight[hit]
            precision = gained.cumsum(0) / ranked[hit]
            envelope = np.maximum.accumulate(precision[::-1], 0)[::-1]
            areas.append((envelope * gained).sum(0, dtype=float))
        return _ratio(np.array(areas), labels @ by_image)


def rounded(value: float) -> float | None:
    return round(float(value), 5) if np.isfinite(value) else None


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.where(whole > 0, part / np.maximum(whole, 1e-12), np.nan)

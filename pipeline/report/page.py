"""Assembles report.html, and the tables behind `dvc plots`."""

import base64
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import jinja2
import numpy as np
import pandas as pd

from aoi.pipeline import tables
from aoi.pipeline.card import Card
from aoi.pipeline.errors import Finding
from aoi.pipeline.evaluation.headline import show
from aoi.pipeline.evaluation.matching import UNMATCHED, confusions, headline_match
from aoi.pipeline.evaluation.results import Results, slices
from aoi.pipeline.evaluation.thresholds import operating_points
from aoi.pipeline.evaluation.uncertainty import Units, intervals, rate_upper_bound
from aoi.pipeline.report import charts, pictures
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.scans.warp import Warp
from aoi.pipeline.splits import SPLITS, is_scored

_TEMPLATE = "pipeline/report/report.html.j2"
_CURVE_POINTS = 120
_MOST_PHOTOS = 100
_NONE = "(none)"


@dataclass(frozen=True)
class Report:
    name: str
    results: Results
    card: Card
    metrics: dict
    findings: Sequence[Finding]
    tiles: pd.DataFrame
    alignments: pd.DataFrame
    store: TileStore
    most_pictures: int
    looks: Sequence[dict]  # into a model for codes

    @cached_property
    def plots(self) -> dict[str, pd.DataFrame]:
        """By file name: precision-recall curves, and operating points."""
        predictions = self._test_predictions
        truth = self.results.test.labels
        task = self.results.task
        curves = [
            _thin(operating_points(predictions[predictions["label"] == label], own, task)).assign(
                label=label
            )
            for label, own in truth.groupby("label")
        ] or [pd.DataFrame(columns=["label", "recall", "precision"])]
        return {
            "precision_recall": pd.concat(curves)[["label", "recall", "precision"]],
            "operating_points": _thin(operating_points(predictions, truth, task)),
        }

    def html(self) -> str:
        results, test, task = self.results, self.results.test, self.results.task
        images = results.scored("test")
        units, names = Units.of(images), [*self.card.classes, _NONE]
        pairs = confusions(self._test_predictions, test.labels, self.card.threshold, task).fillna(
            _NONE
        )
        counts = Counter(zip(pairs["actual"], pairs["predicted"]))
        ways = slices(images)
        if "seen_groups" in self.metrics:
            ways["whether training saw the group"] = images["seen_group"].map(
                {True: "seen", False: "unseen"}
            )
        environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined)
        environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
        source = (Path(__file__).parents[2] / _TEMPLATE).read_text(encoding="utf-8")
        return environment.from_string(source).render(
            name=self.name,
            card=self.card,
            metrics=self.metrics,
            task=task,
            images=f"{task.image}s",
            things=f"{task.thing}s",
            looks=self.looks,
            large_intervals={}
            if task.finds_faults
            else intervals(results.test_of_large_parts, units),
            inventory={} if task.finds_faults else self._inventory(),
            show=show,
            units=units,
            intervals=intervals(test, units),
            charts=[
                charts.precision_recall(self.plots["precision_recall"], task.iou),
                charts.operating_point(self.plots["operating_points"], self.card.threshold),
            ],
            thresholds=self._thresholds(),
            names=names,
            confusion=[[counts[a, p] for p in names] for a in names],
            slices={
                way: {v: test.summary((values == v).to_numpy()) for v in sorted(values.unique())}
                for way, values in ways.items()
            },
            sizes=self._split_sizes(),
            misses=self._pictures(self._worst_misses(), pictures.MISSED),
            false_calls=self._pictures(test.calls[~test.calls["correct"]], pictures.FALSE_CALL),
            findings=[
                (key, list(own))
                for key, own in groupby(self.findings, lambda f: (f.severity, f.check))
            ],
        )

    @cached_property
    def _test_predictions(self) -> pd.DataFrame:
        predictions = self.results.predictions
        return predictions[predictions["image"].isin(self.results.test.images)]

    def _thresholds(self) -> list[dict]:
        truth = self.results.test.labels
        points = operating_points(self._test_predictions, truth, self.results.task)
        rows = []
        for threshold in sorted({0.05, 0.1, 0.3, 0.5, 0.7, 0.9, self.card.threshold}):
            passed = points[points["threshold"] >= threshold]
            escapes = int(passed["escapes"].iloc[-1]) if len(passed) else len(truth)
            rows.append(
                {
                    "threshold": threshold,
                    "escapes": escapes,
                    "bound": rate_upper_bound(escapes, len(truth)),
                    "false_calls": int(passed["false_calls"].iloc[-1]) if len(passed) else 0,
                }
            )
        return rows

    def _inventory(self) -> dict[str, list[str]]:
        """By test photo and class: parts found, and parts labelled."""
        test = self.results.test
        found, labelled = (Counter(zip(t["image"], t["label"])) for t in (test.calls, test.labels))
        return {
            image: [f"{found[image, name]} / {labelled[image, name]}" for name in self.card.classes]
            for image in test.images[:_MOST_PHOTOS]
        }

    def _split_sizes(self) -> dict[str, list[int]]:
        """By day: the labelled images of each split, then all others."""
        results = self.results
        table = results.images.merge(results.splits, on="image")
        part = table["split"].where(is_scored(table, results.labels)).fillna("other")
        days = table["date"].map(str, na_action="ignore").astype(object).fillna("no date")
        sizes = pd.crosstab(days, part).reindex(columns=[*SPLITS, "other"], fill_value=0)
        return {day: row.tolist() for day, row in sizes.iterrows()}

    def _worst_misses(self) -> pd.DataFrame:
        """Missed labels with the score that their class got there, the lowest first."""
        labels = self.results.test.labels
        missed, predictions = labels[~labels["found"]], self._test_predictions
        matches = headline_match(predictions, missed, self.results.task)
        scores = np.zeros(len(missed))
        scores[matches[matches != UNMATCHED]] = predictions["score"][matches != UNMATCHED]
        return missed.assign(score=scores).sort_values("score", kind="stable")

    def _pictures(self, errors: pd.DataFrame, colour: tuple[int, int, int]) -> list[dict]:
        warps = dict(zip(self.alignments["image"], self.alignments["warp"]))
        shown = []
        for box in tables.records(errors.head(self.most_pictures)):
            tiles = tables.records(self.tiles[self.tiles["image"] == box["image"]])
            warp = Warp.from_bytes(warps[box["image"]])
            shown.append(
                box | {"png": pictures.error_picture(box, colour, tiles, warp, self.store)}
            )
        return shown


def _thin(points: pd.DataFrame) -> pd.DataFrame:
    """At most _CURVE_POINTS rows, evenly spaced along the curve, to keep git diffs small."""
    if len(points) <= _CURVE_POINTS:
        return points
    travelled = points[["threshold", "precision", "recall"]].diff().abs().sum(axis=1).cumsum()
    wanted = np.searchsorted(travelled, np.linspace(0, travelled.iloc[-1], _CURVE_POINTS))
    return points.iloc[np.unique(wanted)]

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
from aoi.pipeline.errors import Finding
from aoi.pipeline.evaluation.matching import UNMATCHED, confusions, headline_match
from aoi.pipeline.evaluation.metrics import percent
from aoi.pipeline.evaluation.results import Results, slices
from aoi.pipeline.evaluation.thresholds import operating_points
from aoi.pipeline.evaluation.uncertainty import Units, intervals, rate_upper_bound
from aoi.pipeline.params import DatasetParams
from aoi.pipeline.report import charts, pictures
from aoi.pipeline.report.reporting import Evaluation, Study
from aoi.pipeline.rows import JsonObject, PredictionRow, TileRow
from aoi.pipeline.scans.warp import Warp
from aoi.pipeline.scans.windows import Window
from aoi.pipeline.splits import SPLITS, is_scored

_TEMPLATE = Path(__file__).with_name("report.html.j2")
_CURVE_POINTS = 120
_NONE = "(none)"


@dataclass(frozen=True)
class Report:
    """One dataset's report."""

    name: str
    evaluation: Evaluation[DatasetParams]
    study: Study
    metrics: JsonObject
    findings: Sequence[Finding]

    @property
    def results(self) -> Results:
        """The tables that are reported on."""
        return self.evaluation.results

    @cached_property
    def plots(self) -> dict[str, pd.DataFrame]:
        """By file name: precision-recall curves, and operating points."""
        predictions = self._test_predictions
        truth = self.results.test.labels
        rule = self.results.task.scoring.match
        curves = [
            _thin(operating_points(predictions[predictions["label"] == label], own, rule)).assign(
                label=label
            )
            for label, own in truth.groupby("label")
        ] or [pd.DataFrame(columns=["label", "recall", "precision"])]
        return {
            "precision_recall": pd.concat(curves)[["label", "recall", "precision"]],
            "operating_points": _thin(operating_points(predictions, truth, rule)),
        }

    def html(self) -> str:
        """The whole page."""
        results, test, task = self.results, self.results.test, self.results.task
        images = results.scored("test")
        units, names = Units.of(images), [*self.evaluation.manifest.classes, _NONE]
        pairs = confusions(
            self._test_predictions, test.labels, self.results.threshold, task.scoring.match
        ).fillna(_NONE)
        counts = Counter(zip(pairs["actual"], pairs["predicted"]))
        ways = slices(images)
        if "seen_groups" in self.metrics:
            ways["whether training saw the group"] = images["seen_group"].map(
                {True: "seen", False: "unseen"}
            )
        base = jinja2.DictLoader({"base": _TEMPLATE.read_text(encoding="utf-8")})
        environment = jinja2.Environment(
            loader=base, autoescape=True, undefined=jinja2.StrictUndefined
        )
        environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
        environment.filters["percent"] = percent
        source = (self.study.template or _TEMPLATE).read_text(encoding="utf-8")
        return environment.from_string(source).render(
            name=self.name,
            card=self.evaluation.manifest,
            metrics=self.metrics,
            task=task,
            headline=task.scoring.headline,
            images=f"{task.image_noun}s",
            things=f"{task.object_noun}s",
            own=self.study.values,
            units=units,
            intervals=intervals(test, units),
            charts=[
                charts.precision_recall(self.plots["precision_recall"], task.scoring.match.iou),
                charts.operating_point(self.plots["operating_points"], self.results.threshold),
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

    def _thresholds(self) -> list[JsonObject]:
        truth = self.results.test.labels
        points = operating_points(self._test_predictions, truth, self.results.task.scoring.match)
        rows = []
        for threshold in sorted({0.05, 0.1, 0.3, 0.5, 0.7, 0.9, self.results.threshold}):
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
        matches = headline_match(predictions, missed, self.results.task.scoring.match)
        scores = np.zeros(len(missed))
        scores[matches[matches != UNMATCHED]] = predictions["score"][matches != UNMATCHED]
        return missed.assign(score=scores).sort_values("score", kind="stable")

    def _pictures(self, errors: pd.DataFrame, colour: tuple[int, int, int]) -> list[JsonObject]:
        warps = dict(zip(self.evaluation.alignments["image"], self.evaluation.alignments["warp"]))
        shown = []
        for box in tables.records(
            errors.head(self.evaluation.params.evaluate.pictures), PredictionRow
        ):
            own = self.evaluation.tiles[self.evaluation.tiles["image"] == box["image"]]
            tiles = [Window.of_tile(tile) for tile in tables.records(own, TileRow)]
            warp = Warp.from_bytes(warps[box["image"]])
            shown.append(
                {
                    **box,
                    "png": pictures.error_picture(box, colour, tiles, warp, self.evaluation.store),
                }
            )
        return shown


def _thin(points: pd.DataFrame) -> pd.DataFrame:
    """At most _CURVE_POINTS rows, evenly spaced along the curve, to keep git diffs small."""
    if len(points) <= _CURVE_POINTS:
        return points
    travelled = points[["threshold", "precision", "recall"]].diff().abs().sum(axis=1).cumsum()
    wanted = np.searchsorted(travelled, np.linspace(0, travelled.iloc[-1], _CURVE_POINTS))
    return points.iloc[np.unique(wanted)]

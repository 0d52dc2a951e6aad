"""Writes a reports folder: report.html, metrics.json and the plots."""

import base64
import os
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import jinja2
import numpy as np
import pandas as pd

from aoi.pipeline.catalog.csv_io import csv_text
from aoi.pipeline.evaluation.headline import cautions, out_of
from aoi.pipeline.evaluation.matching import UNMATCHED, as_counted, confusions, headline_match
from aoi.pipeline.evaluation.metrics import percent
from aoi.pipeline.evaluation.results import Results, slices
from aoi.pipeline.evaluation.summary import summarise
from aoi.pipeline.evaluation.uncertainty import Units, intervals
from aoi.pipeline.report import charts
from aoi.pipeline.report.mistakes import Galleries
from aoi.pipeline.report.plots import plot_tables
from aoi.pipeline.report.reporting import Evaluation, ReportSections
from aoi.pipeline.schema.params import DatasetParams
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.splits.assignment import SCORED_STATES, SPLITS
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding

_TEMPLATE = Path(__file__).with_name("report.html.j2")
_THRESHOLDS_SHOWN = (0.05, 0.1, 0.3, 0.5, 0.7, 0.9)
_NONE = "(none)"


class _OperatingPoint(NamedTuple):
    threshold: float
    escapes: int
    limits: tuple[float, float]  # of the escape rate
    false_calls: int


def write_report(
    folder: Path, evaluation: Evaluation[DatasetParams], findings: Sequence[Finding], left_out: int
) -> JsonObject:
    """Score the test split, write the files into `folder`, and return the metrics.

    `left_out` is how many test images `ingest.exclude` has kept out of the tables.
    """
    results = evaluation.results
    metrics = summarise(results, evaluation.facts, left_out)
    sections = results.task.report_sections(evaluation)
    metrics |= sections.metrics
    plots = plot_tables(results.test, evaluation.facts.provenance)
    raw_link = Path(os.path.relpath(evaluation.raw, folder)).as_posix()
    page = _render(evaluation, sections, metrics, plots, findings, raw_link)
    files.write_text(folder / "report.html", page)
    for name, plot in plots.items():
        text = csv_text(list(plot.columns), plot.round(4).itertuples(index=False))
        files.write_text(folder / "plots" / f"{name}.csv", text)
    files.write_json(folder / "metrics.json", metrics)
    return metrics


def _render(
    evaluation: Evaluation[DatasetParams],
    sections: ReportSections,
    metrics: JsonObject,
    plots: dict[str, pd.DataFrame],
    findings: Sequence[Finding],
    raw_link: str,
) -> str:
    results, params = evaluation.results, evaluation.params
    test, task, images = results.test, results.task, results.scored("test")
    units, classes = Units.of(images), params.annotate.classes
    names = [*classes, *sorted(set(test.calls["label"]) - set(classes)), _NONE]
    pairs = confusions(test.predictions, test.labels, results.threshold, task.scoring.match)
    counts = Counter(zip(pairs["actual"].fillna(_NONE), pairs["predicted"].fillna(_NONE)))
    ways = slices(images)
    if "seen_groups" in metrics:
        seen = images["seen_group"].map({True: "seen", False: "unseen"})
        ways["whether training saw the group"] = seen
    galleries = Galleries(
        results, evaluation.tiles, evaluation.alignments, evaluation.store, params.evaluate.pictures
    )
    curves = {}
    if len(test.labels):
        curves = {
            "precision against recall": charts.precision_recall(
                plots["precision_recall"], task.scoring.match.iou
            ),
            "escapes against false calls": charts.operating_point(
                plots["operating_points"], results.threshold
            ),
        }

    environment = jinja2.Environment(
        loader=jinja2.DictLoader({"base": _TEMPLATE.read_text(encoding="utf-8")}),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["base64"] = lambda data: base64.b64encode(data).decode()
    environment.filters["percent"] = percent
    environment.filters["interval"] = lambda limits: " to ".join(map(percent, limits))
    source = (sections.template or _TEMPLATE).read_text(encoding="utf-8")
    return environment.from_string(source).render(
        name=evaluation.dataset,
        facts=evaluation.facts,
        commit=evaluation.commit,
        raw_link=raw_link,
        review_command=f"aoi review {evaluation.dataset}" if evaluation.model else None,
        task=task,
        headline=task.scoring.headline,
        images=f"{task.image_noun}s",
        things=f"{task.object_noun}s",
        metrics=metrics,
        cautions=cautions(metrics),
        own=sections.values,
        out_of=out_of,
        units=units,
        intervals=intervals(test, units),
        curves=curves,
        training_curve=charts.training(plots["training"]) if len(plots["training"]) else None,
        thresholds=_operating_points(results, units),
        names=names,
        confusion=[[counts[actual, predicted] for predicted in names] for actual in names],
        slices={
            way: {v: test.summary((values == v).to_numpy()) for v in sorted(values.unique())}
            for way, values in ways.items()
        },
        galleries=[*galleries.all(), *sections.galleries],
        sizes=_split_sizes(results),
        findings=[
            (key, list(group)) for key, group in groupby(findings, lambda f: (f.severity, f.check))
        ],
    )


def _operating_points(results: Results, units: Units) -> list[_OperatingPoint]:
    """The test split's mistakes at a few thresholds, and at the chosen one."""
    test = results.test
    calls = as_counted(test.predictions, test.scoring.match)
    is_hit = headline_match(calls, test.labels, test.scoring.match) != UNMATCHED
    owners, labels, rows = test.images.get_indexer(calls["image"]), test.per_image.labels, []
    for threshold in sorted({*_THRESHOLDS_SHOWN, results.threshold}):
        reached = (calls["score"] >= threshold).to_numpy()
        escapes = labels - np.bincount(owners[reached & is_hit], minlength=len(labels))
        limits, false_calls = units.rate_limits(escapes, labels), (reached & ~is_hit).sum()
        rows.append(_OperatingPoint(threshold, int(escapes.sum()), limits, int(false_calls)))
    return rows


def _split_sizes(results: Results) -> dict[str, list[int]]:
    """For each day, the number of labelled images in each split, and then of all other images."""
    table = results.table
    is_labelled = table["state"].isin(SCORED_STATES) | table["unboxed"]
    part = table["split"].where(is_labelled).fillna("other")
    days = table["date"].map(str, na_action="ignore").astype(object).fillna("no date")
    sizes = pd.crosstab(days, part).reindex(columns=[*SPLITS, "other"], fill_value=0)
    return {day: row.tolist() for day, row in sizes.iterrows()}

"""The stage `evaluate`."""

from aoi.pipeline import files, tables
from aoi.pipeline.audit.checks import audit
from aoi.pipeline.catalog.csv_io import csv_text
from aoi.pipeline.evaluation.headline import headline
from aoi.pipeline.evaluation.results import Results, summarise
from aoi.pipeline.model_manifest import read_model_manifest
from aoi.pipeline.report.page import Report
from aoi.pipeline.report.reporting import Evaluation
from aoi.pipeline.rows import TileRow
from aoi.pipeline.scans.shards import TileStore
from aoi.project.dataset import Dataset, say


def run(dataset: Dataset) -> None:
    """Score the test split, and write the metrics, the plots and the report."""
    manifest, task = read_model_manifest(dataset.model), dataset.task
    images, labels, boxes, splits = map(
        dataset.read, (tables.IMAGES, tables.LABELS, tables.BOXES, tables.SPLITS)
    )
    tiles, alignments, predictions, inspections = map(
        dataset.read, (tables.TILES, tables.ALIGNMENTS, tables.PREDICTIONS, tables.INSPECTIONS)
    )
    results = Results(images, labels, boxes, splits, predictions, manifest.threshold, task)
    metrics = summarise(results, manifest)
    evaluation = Evaluation(
        params=dataset.params,
        results=results,
        inspections=inspections,
        tiles=tiles,
        alignments=alignments,
        store=TileStore().index(dataset.derived / "tiles", tables.records(tiles, TileRow)),
        model=dataset.model,
        manifest=manifest,
        cores=dataset.cores,
    )
    study = task.reporting(evaluation)
    metrics |= study.metrics
    findings = audit(
        task=task,
        images=images,
        labels=labels,
        boxes=boxes,
        splits=splits,
        tiles=tiles,
        alignments=alignments,
        split_params=dataset.params.split,
        predicted=(predictions, inspections, manifest.threshold),
        earlier=[
            finding
            for stage in ("ingest", "annotate")
            for finding in tables.read_findings(dataset.derived / f"{stage}_findings.parquet")
        ],
    )
    report = Report(dataset.name, evaluation, study, metrics, findings)
    files.write_text(dataset.reports / "report.html", report.html())
    for name, plot in report.plots.items():
        text = csv_text(list(plot.columns), plot.round(4).itertuples(index=False))
        files.write_text(dataset.reports / "plots" / f"{name}.csv", text)
    files.write_json(dataset.reports / "metrics.json", metrics)
    say(headline(dataset.name, metrics, dataset.reports / "report.html"))

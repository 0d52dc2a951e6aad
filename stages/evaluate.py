"""The stage `evaluate`: predictions to metrics, plots and the report."""

from aoi.pipeline.audit.checks import audit
from aoi.pipeline.evaluation.headline import headline
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.evaluation.summary import ModelFacts
from aoi.pipeline.report.page import write_report
from aoi.pipeline.report.reporting import Evaluation
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.model_manifest import (
    INHERITED_FILE,
    read_image_hashes,
    read_model_manifest,
)
from aoi.pipeline.schema.rows import TileRow
from aoi.pipeline.splits.exclusions import count_excluded_in_test
from aoi.project import git
from aoi.project.dataset import Dataset, say
from aoi.stages.ingest import file_info_cache


def run(dataset: Dataset) -> None:
    """Score the test split, and write the metrics, the plots and the report."""
    manifest, params = read_model_manifest(dataset.model), dataset.params
    images, labels, boxes, splits = map(
        dataset.read, (tables.IMAGES, tables.LABELS, tables.BOXES, tables.SPLITS)
    )
    tiles, alignments = dataset.read(tables.TILES), dataset.read_alignments()
    predictions, inspections = map(dataset.read, (tables.PREDICTIONS, tables.INSPECTIONS))
    results = Results(
        images,
        labels,
        boxes,
        splits,
        predictions,
        manifest.threshold,
        dataset.task,
        inspections,
        read_image_hashes(dataset.model, INHERITED_FILE),
    )
    findings = audit(
        task=dataset.task,
        images=images,
        labels=labels,
        boxes=boxes,
        splits=splits,
        tiles=tiles,
        alignments=alignments,
        split_params=params.split,
        results=results,
        earlier=[
            finding
            for stage in ("ingest", "annotate")
            for finding in tables.read_findings(dataset.derived / f"{stage}_findings.parquet")
        ],
    )
    tiles, alignments = results.in_test(tiles), results.in_test(alignments)
    evaluation = Evaluation(
        dataset=dataset.name,
        params=params,
        results=results,
        facts=ModelFacts.of(manifest),
        model=dataset.model,
        tiles=tiles,
        alignments=alignments,
        store=dataset.tile_store(tables.each_record(tiles, TileRow)),
        raw=dataset.raw,
        commit=git.head(dataset.root),
        cores=dataset.cores,
    )
    metrics = write_report(dataset.reports, evaluation, findings, count_left_out(dataset))
    say(headline(dataset.name, metrics, dataset.reports / "report.html"))


def count_left_out(dataset: Dataset) -> int:
    """How many test images the section `ingest` keeps out of the tables."""
    if not dataset.params.ingest.exclude and not dataset.params.ingest.exclude_days:
        return 0
    with file_info_cache(dataset, prune=False) as describe:
        return count_excluded_in_test(dataset.raw, dataset.params, dataset.task, describe)

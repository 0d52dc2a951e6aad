from aoi.pipeline import files, tables
from aoi.pipeline.audit.checks import audit
from aoi.pipeline.card import read_card
from aoi.pipeline.catalog.sheet import sheet_text
from aoi.pipeline.evaluation.headline import headline
from aoi.pipeline.evaluation.results import Results, summarise
from aoi.pipeline.params import CodeParams
from aoi.pipeline.report.page import Report
from aoi.pipeline.scans.shards import TileStore
from aoi.project.dataset import Dataset, say


def run(dataset: Dataset) -> None:
    """Score the test split, and write the metrics, the plots and the report."""
    card = read_card(dataset.model)
    images, labels, boxes, splits = map(
        dataset.read, (tables.IMAGES, tables.LABELS, tables.BOXES, tables.SPLITS)
    )
    tiles, alignments, predictions, inspections = map(
        dataset.read, (tables.TILES, tables.ALIGNMENTS, tables.PREDICTIONS, tables.INSPECTIONS)
    )
    results = Results(images, labels, boxes, splits, predictions, card.threshold, dataset.task)
    metrics, looks = summarise(results, card, inspections), []
    store = TileStore().index(dataset.derived / "tiles", tables.records(tiles))
    if isinstance(dataset.params, CodeParams):
        from aoi.pipeline.models.detector import load_detector
        from aoi.pipeline.report.code_study import CodeStudy

        detector, synthesis = load_detector(dataset.model), dataset.params.synthesize
        study = CodeStudy(results, detector, tiles, store, synthesis, dataset.cores)
        metrics, looks = metrics | study.metrics(), study.looks()
    findings = audit(
        task=dataset.task,
        images=images,
        labels=labels,
        boxes=boxes,
        splits=splits,
        tiles=tiles,
        alignments=alignments,
        split_params=dataset.params.split,
        predicted=(predictions, inspections, card.threshold),
        earlier=[
            finding
            for stage in ("ingest", "annotate")
            for finding in tables.read_findings(dataset.derived / f"{stage}_findings.parquet")
        ],
    )
    pictures = dataset.params.evaluate.pictures
    report = Report(
        dataset.name, results, card, metrics, findings, tiles, alignments, store, pictures, looks
    )
    files.write_text(dataset.reports / "report.html", report.html())
    for name, plot in report.plots.items():
        text = sheet_text(list(plot.columns), plot.round(4).itertuples(index=False))
        files.write_text(dataset.reports / "plots" / f"{name}.csv", text)
    files.write_json(dataset.reports / "metrics.json", metrics)
    say(headline(dataset.name, metrics, dataset.reports / "report.html"))

"""The stage `annotate`: label files and corrections to the tables `labels` and `boxes`."""

from aoi.pipeline.annotations.corrections import read_corrections
from aoi.pipeline.annotations.raw_folder import label_images
from aoi.pipeline.catalog.listing import list_folder
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.system.errors import Finding, counted, raise_errors
from aoi.project.adding.unknown_folders import report_unknown_folders
from aoi.project.dataset import Dataset, say


def run(dataset: Dataset) -> None:
    """Read the label files, and apply the corrections."""
    rows = tables.records(dataset.read(tables.IMAGES), ImageRow)
    listing = list_folder(dataset.raw, dataset.params.ingest.exclude)
    corrections, unread = read_corrections(dataset.corrections)
    folder = label_images(listing, rows, dataset.params, corrections)
    done, findings = folder.annotations, folder.findings
    dataset.stop_on_errors(findings)
    stop_on_bad_corrections(dataset, unread, done.conflicts)
    for remark in done.conflicts:
        say(f"{dataset.corrections / remark.place} {remark.cause}")
    tables.write_findings(dataset.derived / "annotate_findings.parquet", findings + done.conflicts)
    dataset.write(done.boxes, tables.BOXES)
    dataset.write(done.labels, tables.LABELS)
    report_unknown_folders(dataset, folder.images, done.labels)
    states = done.labels["state"].value_counts().sort_index()
    say(
        f"{dataset.name}: {counted(len(done.boxes), dataset.task.object_noun)}; images "
        + ", ".join(f"{n:,} {s}" for s, n in states.items())
    )


def stop_on_bad_corrections(
    dataset: Dataset, unread: list[Finding], conflicts: list[Finding]
) -> None:
    """Fail with every line of the corrections that is unreadable or in conflict."""
    advice = ["Mend or delete each line that cannot be read."] if unread else []
    if any(conflict.severity == "error" for conflict in conflicts):
        advice.append(f"Run `aoi review {dataset.name}`, and settle the queue `conflicts`.")
    raise_errors([*unread, *conflicts], dataset.corrections, " ".join(advice))

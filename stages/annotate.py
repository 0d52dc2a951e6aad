from aoi.pipeline import tables
from aoi.pipeline.annotations.corrections import annotate
from aoi.pipeline.annotations.fixes import read_fixes
from aoi.pipeline.annotations.reading import read_labels
from aoi.pipeline.catalog.listing import list_folder
from aoi.pipeline.errors import counted, raise_errors
from aoi.project.dataset import Dataset, say

CONFLICT_ADVICE = "Delete each line that should not hold; `aoi review` can then make the fix again."


def run(dataset: Dataset) -> None:
    """Read the label files, and apply the corrections."""
    images, params = tables.records(dataset.read(tables.IMAGES)), dataset.params.annotate
    listing = list_folder(dataset.raw, dataset.params.ingest.exclude)
    raw = read_labels(listing, images, params, dataset.task)
    fixes, unread = read_fixes(dataset.corrections)
    done = annotate(images, raw, fixes, params, dataset.task)
    findings = [*raw.findings, *done.findings]
    dataset.stop_on_errors(findings)
    raise_errors([*unread, *done.conflicts], dataset.corrections, CONFLICT_ADVICE)
    for kept in done.conflicts:
        say(f"{dataset.corrections / kept.file} {kept.cause}")
    tables.write_findings(dataset.derived / "annotate_findings.parquet", findings + done.conflicts)
    dataset.write(done.boxes, tables.BOXES)
    dataset.write(done.labels, tables.LABELS)
    states = done.labels["state"].value_counts().sort_index()
    say(
        f"{dataset.name}: {counted(len(done.boxes), dataset.task.thing)}; images "
        + ", ".join(f"{n:,} {s}" for s, n in states.items())
    )

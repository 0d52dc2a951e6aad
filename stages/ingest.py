"""The stage `ingest`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from aoi.pipeline import tables
from aoi.pipeline.cache import FileMemo
from aoi.pipeline.catalog.images import FileInfo, catalog_images, describe_file
from aoi.pipeline.catalog.listing import IDLE_EXCLUDE, list_folder
from aoi.pipeline.errors import counted
from aoi.project import raw_guard
from aoi.project.dataset import Dataset, say
from aoi.project.fingerprints import code_hash


def run(dataset: Dataset) -> None:
    """Catalogue the raw images. Only new and changed files are read."""
    dataset.table_path(tables.IMAGES).unlink(missing_ok=True)
    raw_guard.verify(dataset)
    raw_guard.remember(dataset)
    listing = list_folder(dataset.raw, dataset.params.ingest.exclude)
    with remembered_files(dataset) as describe:
        found = catalog_images(listing, dataset.params.ingest, dataset.task, describe)
    dataset.stop_on_errors(found.findings)
    for finding in found.findings:
        if finding.check == IDLE_EXCLUDE:
            say(f"{dataset.name}: {finding.file} {finding.cause}")
    tables.write_findings(dataset.derived / "ingest_findings.parquet", found.findings)
    dataset.write(found.rows, tables.IMAGES)
    say(f"{dataset.name}: {counted(len(found.rows), dataset.task.image_noun)}")


@contextmanager
def remembered_files(dataset: Dataset) -> Iterator[Callable[[str], FileInfo]]:
    """`describe_file`, with its answers kept in this clone for as long as a file is untouched."""
    code = code_hash(describe_file.__module__)
    memo = FileMemo(dataset.local / "images.json", describe_file, code)
    yield lambda path: FileInfo(*memo(path))
    memo.save()

"""The stage `ingest`: the raw folder to the table `images`."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import filterfalse

from aoi.pipeline.annotations.operator_marks import with_marks
from aoi.pipeline.catalog.folder_verdicts import IDLE_FOLDER
from aoi.pipeline.catalog.images import Describe, FileInfo, catalog_images, describe_file
from aoi.pipeline.catalog.listing import IDLE_EXCLUDE, is_stray, list_folder
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.system import files
from aoi.pipeline.system.cache import FileMemo
from aoi.pipeline.system.errors import counted
from aoi.project.code.fingerprints import code_hash
from aoi.project.dataset import Dataset, say
from aoi.project.guards import raw_guard


def run(dataset: Dataset) -> None:
    """Catalogue the raw images. Only new and changed files are read."""
    dataset.table_path(tables.IMAGES).unlink(missing_ok=True)
    raw_guard.verify(dataset)
    paths = files.walk(dataset.raw)
    listing = list_folder(dataset.raw, dataset.params.ingest.exclude, paths)
    with file_info_cache(dataset) as describe:
        found = catalog_images(listing, dataset.params.ingest, dataset.task, describe)
    found = with_marks(found, listing)
    dataset.stop_on_errors(found.findings)
    for finding in found.findings:
        if finding.check in (IDLE_EXCLUDE, IDLE_FOLDER):
            say(f"{dataset.name}: {finding.file} {finding.cause}")
    tables.write_findings(dataset.derived / "ingest_findings.parquet", found.findings)
    others = set(paths).difference(row["image"] for row in found.rows)
    dataset.write(_other_files(dataset, others), tables.OTHER_FILES)
    dataset.write(found.rows, tables.IMAGES)
    say(f"{dataset.name}: {counted(len(found.rows), dataset.task.image_noun)}")


@contextmanager
def file_info_cache(
    dataset: Dataset, describe: Describe = describe_file, *, prune: bool = True
) -> Iterator[Describe]:
    """`describe`, cached on disk for each file until that file changes.

    With `prune`, the entries that the block did not use are dropped.
    """
    code = code_hash(describe_file.__module__)
    memo = FileMemo(dataset.local / "images.json", dataset.raw, describe, code)
    yield lambda path: FileInfo(*memo(path))
    memo.save(prune=prune)


def _other_files(dataset: Dataset, paths: Iterable[str]) -> list[JsonObject]:
    """The path and hash of each raw file that is no image. `annotate` depends on this table."""
    hashes = FileMemo(dataset.local / "other_files.json", dataset.raw, files.hash_file)
    rows = []
    for path in filterfalse(is_stray, sorted(paths)):
        file = f"{dataset.raw}/{path}"
        rows.append({"file": path, "hash": hashes(file) if os.path.isfile(file) else None})
    hashes.save()
    return rows

"""Counts the test images that `ingest.exclude` leaves out, which no table lists."""

from pathlib import Path

from aoi.pipeline.catalog.images import FileInfo, catalog_images
from aoi.pipeline.catalog.listing import list_folder
from aoi.pipeline.errors import InputError
from aoi.pipeline.params import DatasetParams
from aoi.pipeline.scans.header import read_header
from aoi.pipeline.splits import split_of
from aoi.pipeline.task import Task


def count_excluded_in_test(raw: Path, params: DatasetParams, task: Task) -> int:
    """How many of the excluded images would be in test if they were let in."""
    if not params.ingest.exclude:
        return 0
    listing = list_folder(raw, params.ingest.exclude)
    excluded = {f"{raw}/{image}" for image in listing.excluded_images}

    def describe(path: str) -> FileInfo:
        """Only a capture time can bear on the split. A damaged image has a split too."""
        try:
            return FileInfo(0, 0, 1, read_header(path).taken if path in excluded else None, path)
        except InputError:
            return FileInfo(0, 0, 1, None, path)

    # An excluded folder may hold the manifest that dates its own images.
    rows = catalog_images(list_folder(raw), params.ingest, task, describe).rows
    return sum(
        f"{raw}/{row['image']}" in excluded and split_of(row, params.split) == "test"
        for row in rows
    )

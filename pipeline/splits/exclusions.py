"""Counts the test images that the section `ingest` leaves out, which no table lists."""

from pathlib import Path

from aoi.pipeline.catalog.images import Describe, FileInfo, catalog_images
from aoi.pipeline.catalog.listing import list_folder
from aoi.pipeline.schema.params import DatasetParams
from aoi.pipeline.schema.task import Task
from aoi.pipeline.splits.assignment import split_of
from aoi.pipeline.system.errors import InputError


def count_excluded_in_test(raw: Path, params: DatasetParams, task: Task, describe: Describe) -> int:
    """How many of the excluded images would be in test if they were not excluded."""
    days = params.ingest.exclude_days
    listing = list_folder(raw, params.ingest.exclude)
    excluded = {f"{raw}/{image}" for image in listing.excluded_images}

    def describe_or_guess(path: str) -> FileInfo:
        """`describe`, with a placeholder for a damaged image, which has a split too."""
        try:
            return describe(path)
        except (InputError, OSError):
            return FileInfo(0, 0, 1, None, path)

    # An excluded folder may hold the manifest that dates its own images.
    everything = params.ingest.model_copy(update={"exclude_days": []})
    rows = catalog_images(list_folder(raw), everything, task, describe_or_guess).rows
    return sum(
        (f"{raw}/{row['image']}" in excluded or str(row["date"]) in days)
        and split_of(row, params.split) == "test"
        for row in rows
    )

"""From a raw folder to its images and labels, as the stages `ingest` and `annotate` read them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path

import pandas as pd

from aoi.pipeline import tables
from aoi.pipeline.annotations.corrections import Annotations, annotate
from aoi.pipeline.annotations.fixes import Fix
from aoi.pipeline.annotations.operator_marks import MARKS_FILE, with_marks
from aoi.pipeline.annotations.reading import RawLabels
from aoi.pipeline.cad.templates import check_scan_size
from aoi.pipeline.catalog.images import Describe, catalog_images, describe_file
from aoi.pipeline.catalog.listing import Listing, list_folder
from aoi.pipeline.errors import Finding, InputError
from aoi.pipeline.params import DatasetParams, TileParams
from aoi.pipeline.rows import ImageRow
from aoi.pipeline.scans.header import MAX_PHOTO_PIXELS
from aoi.pipeline.scans.raster import check_size
from aoi.pipeline.task import get_task


@dataclass(frozen=True)
class RawFolder:
    """What a raw folder holds. Its bad files are among `findings`, and raise nothing."""

    path: Path
    images: pd.DataFrame
    raw_labels: RawLabels  # as the label files have them
    annotations: Annotations  # with the fixes applied
    findings: list[Finding]


def read_raw_folder(
    folder: Path,
    params: DatasetParams,
    fixes: Mapping[str, list[Fix]],
    *,
    describe: Describe = describe_file,
    open_classes: bool = False,
    paths: list[str] | None = None,
) -> RawFolder:
    """Catalogue the images, each through `describe`, and then `label_images`. See `list_folder`."""
    listing = list_folder(folder, params.ingest.exclude, paths)
    catalog = catalog_images(listing, params.ingest, get_task(params.task), describe)
    catalog = with_marks(catalog, listing)
    read = label_images(listing, catalog.rows, params, fixes, open_classes=open_classes)
    return replace(read, findings=[*catalog.findings, *read.findings])


def label_images(
    listing: Listing,
    rows: Sequence[ImageRow],
    params: DatasetParams,
    fixes: Mapping[str, list[Fix]],
    *,
    open_classes: bool = False,
) -> RawFolder:
    """Read the labels of catalogued images, and apply `fixes`. `open_classes` admits any class."""
    task = get_task(params.task)
    listing = replace(listing, others=list(filterfalse(MARKS_FILE.search, listing.others)))
    if params.ingest.exclude_days:  # the labels of those days' images are no strays
        absent = set(listing.images) - {row["image"] for row in rows}
        is_excluded = listing.is_excluded
        listing = replace(listing, is_excluded=lambda path: path in absent or is_excluded(path))
    raw = task.labelling.read(listing, rows, params.annotate, open_classes=open_classes)
    done = annotate(rows, raw, fixes, params.annotate, task)
    images = tables.from_rows(rows, tables.IMAGES)
    findings = [*_oversized(listing.root, rows, params.tile), *raw.findings, *done.findings]
    return RawFolder(listing.root, images, raw, done, findings)


def _oversized(root: Path, rows: Sequence[ImageRow], tile: TileParams) -> Iterator[Finding]:
    """An error for each image that is too large for the task, or for its template."""
    for row in rows:
        if row["width"] * row["height"] > MAX_PHOTO_PIXELS:
            try:
                if not tile.takes_scans:
                    check_size(root / row["image"], MAX_PHOTO_PIXELS)
                elif row["template"]:
                    check_scan_size(root / row["image"], [root / row["template"]])
            except InputError as error:
                yield Finding.of_error("unreadable-image", row["image"], error)

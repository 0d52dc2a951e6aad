"""From a raw folder to its images and labels, as the stages `ingest` and `annotate` read them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse
from pathlib import Path

import pandas as pd

from aoi.pipeline.annotations.corrections import Correction
from aoi.pipeline.annotations.label_tables import Annotations, annotate
from aoi.pipeline.annotations.operator_marks import MARKS_FILE, with_marks
from aoi.pipeline.annotations.reading import RawLabels
from aoi.pipeline.catalog.images import Describe, catalog_images, describe_file
from aoi.pipeline.catalog.listing import Listing, list_folder
from aoi.pipeline.images.header import MAX_PHOTO_PIXELS, Header, within_limits
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import DatasetParams
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.schema.task import get_task
from aoi.pipeline.system.errors import Finding, InputError


@dataclass(frozen=True)
class RawFolder:
    """A raw folder's images and labels. A bad file gives one of `findings`, not an exception."""

    path: Path
    images: pd.DataFrame
    raw_labels: RawLabels  # as the label files have them
    annotations: Annotations  # with the corrections applied
    findings: list[Finding]


def read_raw_folder(
    folder: Path,
    params: DatasetParams,
    corrections: Mapping[str, list[Correction]],
    *,
    describe: Describe = describe_file,
    open_classes: bool = False,
    paths: list[str] | None = None,
) -> RawFolder:
    """List a raw folder, catalogue its images, read their labels and apply `corrections`.

    `describe` goes to `catalog_images`, `paths` to `list_folder`, and `open_classes` to
    `label_images`.
    """
    listing = list_folder(folder, params.ingest.exclude, paths)
    catalog = catalog_images(listing, params.ingest, get_task(params.task), describe)
    catalog = with_marks(catalog, listing)
    read = label_images(listing, catalog.rows, params, corrections, open_classes=open_classes)
    return replace(read, findings=[*catalog.findings, *read.findings])


def label_images(
    listing: Listing,
    rows: Sequence[ImageRow],
    params: DatasetParams,
    corrections: Mapping[str, list[Correction]],
    *,
    open_classes: bool = False,
) -> RawFolder:
    """Read the labels of catalogued images, and apply `corrections`.

    With `open_classes`, any class name is accepted.
    """
    task = get_task(params.task)
    listing = replace(listing, others=list(filterfalse(MARKS_FILE.search, listing.others)))
    if params.ingest.exclude_days:  # so that those days' label files are not reported as orphans
        absent = set(listing.images) - {row["image"] for row in rows}
        is_excluded = listing.is_excluded
        listing = replace(listing, is_excluded=lambda path: path in absent or is_excluded(path))
    raw = task.labelling.read(listing, rows, params.annotate, open_classes=open_classes)
    done = annotate(rows, raw, corrections, params.annotate, task)
    images = tables.from_rows(rows, tables.IMAGES)
    oversized = () if params.tile.takes_scans else _oversized_photos(rows)
    findings = [*oversized, *raw.findings, *done.findings]
    return RawFolder(listing.root, images, raw, done, findings)


def _oversized_photos(rows: Sequence[ImageRow]) -> Iterator[Finding]:
    for row in rows:
        try:
            within_limits(Header(row["width"], row["height"], 1, None), MAX_PHOTO_PIXELS)
        except InputError as error:
            yield Finding.of_error("unreadable-image", row["image"], error)

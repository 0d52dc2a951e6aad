"""Checks, before `aoi add` copies anything, that the pipeline could run with the new files."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import pandas as pd

from aoi.pipeline.annotations.corrections import read_corrections
from aoi.pipeline.annotations.raw_folder import RawFolder, read_raw_folder
from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES
from aoi.pipeline.duplicates.copies import unreadable
from aoi.pipeline.duplicates.search import files_of
from aoi.pipeline.images.header import MAX_PHOTO_PIXELS
from aoi.pipeline.images.raster import read_raster
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.params import SplitParams
from aoi.pipeline.splits.assignment import (
    Duplicates,
    assign_splits,
    find_leaks,
    find_unplaced,
    is_scored,
)
from aoi.pipeline.splits.suggestion import has_own_split
from aoi.pipeline.system.errors import Finding, InputError, raise_errors
from aoi.pipeline.system.workers import Workers
from aoi.project.adding.add_plan import NOTHING_ADDED, LinkedFolder
from aoi.project.adding.image_reader import ImageReader
from aoi.project.dataset import Dataset
from aoi.stages.split import duplicates_cache

_OWN_SPLIT = "own-split"
_ADVICE = (
    f"{NOTHING_ADDED} Mend these, or leave files out with --set 'ingest.exclude=[PATH, ...]', or "
    "add all of it anyway with --force."
)


def refuse_new_errors(
    dataset: Dataset,
    view: LinkedFolder,
    reader: ImageReader,
    source: Path,
    *,
    split_is_chosen: bool,
) -> RawFolder:
    """Raise InputError with each error that the new files would bring into the dataset.

    `view` is a folder of links to the old and the new files. Returns that folder as read. Having
    too little data so far is no error.
    """
    corrections, _ = read_corrections(dataset.corrections)

    def errors_in(folder: Path, paths: list[str] | None) -> tuple[RawFolder, set[Finding]]:
        describe = partial(reader.describe, folder)
        read = read_raw_folder(folder, dataset.params, corrections, describe=describe, paths=paths)
        found = [*read.findings, *_split_errors(read, dataset.params.split)]
        return read, {
            finding
            for finding in found
            if finding.severity == "error" and not (split_is_chosen and finding.check == _OWN_SPLIT)
        }

    read, errors = errors_in(view.folder, view.paths)
    if errors and dataset.raw.is_dir():  # existing errors do not block new files
        with suppress(InputError):  # it may have no image yet
            errors -= errors_in(dataset.raw, None)[1]
    errors |= {*_too_large_for_templates(dataset, read, reader.new)}
    refused = {error.file for error in errors if error.check == "unreadable-image"}
    raise_errors([*errors, *_undecodable(dataset, read, {*reader.new} - refused)], source, _ADVICE)
    return read


def find_undated(splits: pd.DataFrame, params: SplitParams) -> list[Finding]:
    """A finding for each image that a split by date cannot assign, even an unlabelled one."""
    return find_unplaced(splits, params) if params.method == "date" else []


def _split_errors(read: RawFolder, params: SplitParams) -> list[Finding]:
    images, labels = read.images, read.annotations.labels
    # The search for duplicates is slow, so here only identical files count as copies.
    identical = images["hash"][images["hash"].duplicated()]
    splits = assign_splits(
        images, labels, params, Duplicates(copies={key: key for key in identical})
    )
    findings = [*find_leaks(images, labels, splits, params), *find_undated(splits, params)]
    scored = is_scored(images, labels)
    given, used = images["given_split"][scored], splits["split"][scored]
    is_learnt = ((given == "test") & (used != "test")) | ((given == "val") & (used == "train"))
    if params.method != "given" and has_own_split(images[scored]) and is_learnt.any():
        cause = (
            f"sets images aside for val or test, but the dataset is split by {params.method}, and "
            f"would learn from them; choose --set split.method=given or {params.method}"
        )
        findings.append(Finding("error", _OWN_SPLIT, ".", cause))
    return findings


def _too_large_for_templates(
    dataset: Dataset, read: RawFolder, new: Collection[str]
) -> Iterator[Finding]:
    images = read.images.dropna(subset="template")
    large = images[images["width"].astype(int) * images["height"] > MAX_PHOTO_PIXELS]
    for image, template in zip(large["image"], large["template"]):
        try:
            if image in new:
                dataset.task.preparation.check_size(read.path / image, read.path / template)
        except InputError as error:
            yield Finding.of_error("unreadable-image", image, error)


def _undecodable(dataset: Dataset, read: RawFolder, new: Collection[str]) -> list[Finding]:
    """An error for each new image whose header is valid, but whose pixels cannot be decoded."""
    images = read.images[tables.is_in(read.images["image"], list(new))]
    with duplicates_cache(dataset) as cache:  # the search for copies decodes them anyway
        suspects = [
            file.hash for file in unreadable(files_of(images, read.path, by_day=True), cache)
        ]
    templates = [name for name in read.images["template"].dropna().unique() if name in new]
    names = images["image"][tables.is_in(images["hash"], suspects)].tolist()
    names += sorted(name for name in templates if name.lower().endswith(IMAGE_SUFFIXES))
    pixels = int(images["width"].astype(int) @ images["height"]) * len(names) // max(len(images), 1)
    causes = Workers().map(_decoding_error, [read.path / name for name in names], "check", pixels)
    return [
        Finding("error", "unreadable-image", name, cause)
        for name, cause in zip(names, causes)
        if cause
    ]


def _decoding_error(path: Path) -> str | None:
    try:
        read_raster(path)
    except InputError as error:
        return str(error)
    return None

"""Checks, before `aoi add` copies anything, that the pipeline could run with the new files."""

from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path

import pandas as pd

from aoi.pipeline.annotations.fixes import read_fixes
from aoi.pipeline.annotations.raw_folder import RawFolder, read_raw_folder
from aoi.pipeline.catalog.images import FileInfo, describe_file
from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES
from aoi.pipeline.errors import Finding, InputError, raise_errors
from aoi.pipeline.params import SplitParams
from aoi.pipeline.scans.raster import read_raster
from aoi.pipeline.splits import (
    Likeness,
    assign_splits,
    find_leaks,
    find_unplaced,
    has_own_split,
    is_scored,
)
from aoi.pipeline.workers import Workers
from aoi.project.dataset import Dataset
from aoi.project.incoming import NOTHING_ADDED, View
from aoi.stages.ingest import remembered_files

_OWN_SPLIT = "own-split"
_ADVICE = (
    f"{NOTHING_ADDED} Mend these, or leave files out with --set 'ingest.exclude=[PATH, ...]', or "
    "add all of it anyway with --force."
)


def refuse_new_errors(
    dataset: Dataset, view: View, new: Collection[str], source: Path, *, split_is_chosen: bool
) -> RawFolder:
    """Raise InputError with each error that the `new` files would bring into the dataset.

    `view` looks like the raw folder with them in it, and what it holds is returned. Having too
    little data so far is no error.
    """
    fixes, _ = read_fixes(dataset.corrections)

    def errors_in(
        folder: Path, describe: Callable[[str], FileInfo], paths: list[str] | None = None
    ) -> tuple[RawFolder, set[Finding]]:
        read = read_raw_folder(folder, dataset.params, fixes, describe=describe, paths=paths)
        found = [*read.findings, *_split_errors(read, dataset.params.split)]
        return read, {
            finding
            for finding in found
            if finding.severity == "error" and not (split_is_chosen and finding.check == _OWN_SPLIT)
        }

    with remembered_files(dataset) as remembered:

        def describe(path: str) -> FileInfo:
            name = path.removeprefix(f"{view.folder}/")
            return describe_file(path) if name in new else remembered(f"{dataset.raw}/{name}")

        read, errors = errors_in(view.folder, describe, view.paths)
        if errors and dataset.raw.is_dir():  # the errors that it has already do not bar new files
            with suppress(InputError):  # it may have no image yet
                errors -= errors_in(dataset.raw, remembered)[1]
    raise_errors([*errors, *_undecodable(read, new)], source, _ADVICE)
    return read


def find_undated(splits: pd.DataFrame, params: SplitParams) -> list[Finding]:
    """The images that a date split cannot place, even those that nobody has labelled yet."""
    return find_unplaced(splits, params) if params.method == "date" else []


def _split_errors(read: RawFolder, params: SplitParams) -> list[Finding]:
    images, labels = read.images, read.annotations.labels
    # The search for copies takes long. It would at least keep identical files together.
    identical = images["hash"][images["hash"].duplicated()]
    splits = assign_splits(images, labels, params, Likeness(copies={key: key for key in identical}))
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


def _undecodable(read: RawFolder, new: Collection[str]) -> list[Finding]:
    """The new images whose headers are whole, but whose pixels are not."""
    rows = [row for row in read.rows if row["image"] in new]
    templates = {row["template"] for row in read.rows if row["template"] in new}
    names = [row["image"] for row in rows]
    names += sorted(name for name in templates if name and name.lower().endswith(IMAGE_SUFFIXES))
    pixels = sum(row["width"] * row["height"] for row in rows)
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

"""Exports, imports and edits a project's dataset, as the commands of the same names do."""

import datetime
import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from aoi.api.install import needing_full_install

if TYPE_CHECKING:
    from aoi.pipeline.curation.picking import Method
    from aoi.project.actions.editing import Edited
    from aoi.project.actions.exporting import Exported
    from aoi.project.actions.importing import Imported
    from aoi.project.dataset import Dataset

Place = str | os.PathLike[str]


def export_dataset(
    name: str,
    out: Place,
    format: str,
    *,
    where: str | None = None,
    top: int | None = None,
    pick: "Method" = "flagged",
    predictions: bool = False,
    min_score: float | None = None,
    tiles: bool = False,
    project: Place = ".",
) -> "Exported":
    """Write a selection of the dataset into the new or empty folder `out`, as `aoi export` does."""
    dataset = _dataset(name, project)
    from aoi.project.actions import exporting
    from aoi.project.actions.selecting import Selection

    options = exporting.ExportOptions(predictions, min_score, tiles)
    return exporting.export_dataset(
        dataset, Path(out), format, Selection(where, top, pick), options
    )


def import_labels(name: str, path: Place, *, project: Place = ".") -> "Imported":
    """Take back labels from CVAT's or Label Studio's export at `path`, as `aoi import` does."""
    dataset = _dataset(name, project)
    from aoi.project.actions import importing

    return importing.import_labels(dataset, Path(path))


def rename_class(
    name: str, old: str | Sequence[str], new: str, *, project: Place = "."
) -> list[str]:
    """Rename the class `old`, or merge several into one, and return the dataset's classes."""
    dataset = _dataset(name, project)
    from aoi.project.actions.editing import rename_classes

    return rename_classes(dataset, [old] if isinstance(old, str) else old, new)


def leave_out(
    name: str, *days: str | datetime.date, undo: bool = False, project: Place = "."
) -> "Edited":
    """Leave whole days out of the dataset, or with `undo` take them back in."""
    dataset = _dataset(name, project)
    from aoi.project.actions.editing import leave_out_days

    return leave_out_days(dataset, [str(day) for day in days], undo=undo)


def remove_dataset(name: str, *, project: Place = ".") -> Path:
    """Take the dataset out of the project, and return the folder that its files were moved to."""
    dataset = _dataset(name, project)
    from aoi.project.actions import removal

    return removal.remove_dataset(dataset)


def _dataset(name: str, project: Place) -> "Dataset":
    with needing_full_install("working on a dataset"):
        import aoi.project.current  # noqa: F401  # it needs the libraries that all of these do
        from aoi.project.dataset import Dataset

    return Dataset.named(name, Path(project))

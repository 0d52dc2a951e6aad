"""Opens a project's dataset as pandas tables."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from aoi.api.install import needing_full_install

if TYPE_CHECKING:
    import pandas as pd

    from aoi.project.current import Current


@dataclass(frozen=True, eq=False)
class DatasetTables:
    """A dataset as it was when it was opened. The tables are the caller's own."""

    name: str
    task: str
    classes: tuple[str, ...]
    images: "pd.DataFrame" = field(repr=False)
    """A row for each image: the stored tables `images`, `labels` and `splits`, joined."""
    boxes: "pd.DataFrame" = field(repr=False)
    """A row for each label, with the review's corrections applied."""
    predictions: "pd.DataFrame" = field(repr=False)
    """A row for each prediction, also below the threshold, on the images that are `predicted`."""
    threshold: float | None
    """The model's; None if there are no up-to-date predictions."""


def open_dataset(name: str | None = None, project: str | os.PathLike[str] = ".") -> DatasetTables:
    """Read the dataset `name`, or the only one, of the project at or above the folder `project`.

    Labels come from the raw files and the corrections, so they are never out of date. Raises
    InputError, with every bad file, where `dvc repro` would stop at them.
    """
    with needing_full_install("opening a dataset"):
        from aoi.project.current import current
        from aoi.project.dataset import Dataset

    with current(Dataset.named(name, Path(project))) as now:
        return tables_of(now)


def tables_of(now: "Current") -> DatasetTables:
    """The public view of a dataset that is open already."""
    now.stop_on_errors()
    images = now.images.merge(now.labels, on="image").merge(now.splits, on="image")
    results = now.results
    predictions = (results or now.without_predictions).predictions
    predicted = images["image"].isin(results.images["image"] if results else [])
    return DatasetTables(
        name=now.dataset.name,
        task=now.dataset.params.task,
        classes=tuple(now.dataset.params.annotate.classes),
        images=images.assign(predicted=predicted),
        boxes=now.boxes,
        predictions=predictions.reset_index(drop=True),
        threshold=results.threshold if results else None,
    )

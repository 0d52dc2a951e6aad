"""Opens a project's dataset as pandas tables."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from aoi.api.install import needing_full_install

if TYPE_CHECKING:
    import pandas as pd

    from aoi.pipeline.curation.contents import Contents
    from aoi.pipeline.curation.counts import Stats
    from aoi.pipeline.curation.picking import Method


@dataclass(frozen=True, eq=False)
class DatasetTables:
    """A snapshot of a dataset. The tables are copies, so changing them changes nothing else."""

    name: str
    """The dataset's name in params.yaml."""
    task: str
    """The name of its task, such as "defects"."""
    classes: tuple[str, ...]
    """The classes that its labels may have."""
    images: "pd.DataFrame" = field(repr=False)
    """A row for each image: the stored tables `images`, `labels` and `splits`, joined."""
    boxes: "pd.DataFrame" = field(repr=False)
    """A row for each label, with the review's corrections applied."""
    predictions: "pd.DataFrame" = field(repr=False)
    """A row for each prediction, also below the threshold, on the images that are `predicted`."""
    threshold: float | None
    """The model's threshold, or None if there are no up-to-date predictions."""
    _contents: "Contents" = field(repr=False)

    def stats(self, *by: str) -> "Stats":
        """The counts that `aoi stats --json` prints, by the fields `by` or by the usual ones."""
        from aoi.pipeline.curation.counts import stats_of

        return stats_of(self._contents, by)


def open_dataset(
    name: str | None = None,
    project: str | os.PathLike[str] = ".",
    *,
    where: str | None = None,
    top: int | None = None,
    pick: "Method" = "flagged",
) -> DatasetTables:
    """Read the dataset `name`, or the only one, of the project at or above the folder `project`.

    Labels come from the raw files and the corrections, so they are never out of date. `where`,
    `top` and `pick` select images, as the options of those names do. Raises InputError, with every
    bad file, where `dvc repro` would stop at them.
    """
    with needing_full_install("opening a dataset"):
        from aoi.project.actions.selecting import Selection, select
        from aoi.project.current import current
        from aoi.project.dataset import Dataset

    selection, dataset = Selection(where, top, pick), Dataset.named(name, Path(project))
    with current(dataset) as now:
        now.stop_on_errors()
        contents = select(now, selection)
    return DatasetTables(
        name=dataset.name,
        task=dataset.params.task,
        classes=tuple(contents.classes),
        images=contents.images.copy(),
        boxes=contents.boxes.copy(),
        predictions=contents.predictions.copy(),
        threshold=contents.threshold,
        _contents=contents,
    )

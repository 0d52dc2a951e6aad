"""Changes to a dataset's classes and days. They edit params.yaml, and touch no data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import ValidationError

from aoi.pipeline.curation.renaming import renamed_classes
from aoi.pipeline.schema.params import check_day
from aoi.pipeline.splits.assignment import check_usable
from aoi.pipeline.system.errors import InputError
from aoi.project import params_file
from aoi.project.current import Current, current
from aoi.project.dataset import Dataset


@dataclass(frozen=True)
class Edited:
    """What an edit of the days did."""

    images: int
    """How many images were left out, or taken back in."""
    problem: str | None
    """Why `dvc repro` will stop now, if it will."""


def rename_classes(dataset: Dataset, old: Sequence[str], new: str) -> list[str]:
    """Give the classes `old` the name `new`, and return the dataset's classes."""
    classes, aliases = renamed_classes(dataset.params.annotate, old, new)
    changed = _with(dataset, "annotate", classes=classes, aliases=aliases)
    params_file.write_dataset(dataset.root, dataset.name, changed.params)
    return classes


def leave_out_days(dataset: Dataset, days: Sequence[str], *, undo: bool = False) -> Edited:
    """Add `days` to `ingest.exclude_days`, or with `undo` take them off it."""
    try:
        wanted = {check_day(day) for day in days}
    except ValueError as error:
        raise InputError(str(error)) from None
    earlier = set(dataset.params.ingest.exclude_days)
    if undo and (idle := sorted(wanted - earlier)):
        raise InputError(f"{idle[0]} is not left out of {dataset.name}")
    with current(dataset) as now:
        before, present = len(now.rows), {str(row["date"]) for row in now.rows if row["date"]}
    if not undo and (idle := sorted(wanted - earlier - present)):
        span = f"its days are {min(present)} to {max(present)}" if present else "it has no dates"
        raise InputError(f"{dataset.name} has no image of {idle[0]}; {span}")
    left_out = sorted(earlier - wanted if undo else earlier | wanted)
    changed = _with(dataset, "ingest", exclude_days=left_out)
    with current(changed) as now:
        edited = Edited(abs(before - len(now.rows)), _problem(now))
    params_file.write_dataset(dataset.root, dataset.name, changed.params)
    return edited


def _with(dataset: Dataset, section: str, **settings: object) -> Dataset:
    entry = dataset.params.model_dump()
    entry[section] |= settings
    try:
        return replace(dataset, params=type(dataset.params).model_validate(entry))
    except ValidationError as error:
        raise InputError(error.errors()[0]["msg"].removeprefix("Value error, ")) from None


def _problem(now: Current) -> str | None:
    split, task = now.dataset.params.split, now.dataset.task
    try:
        now.stop_on_errors()
        check_usable(now.images, now.labels, now.boxes, now.splits, split, task)
    except InputError as error:
        return str(error)
    return None

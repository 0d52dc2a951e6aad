"""The stage `split`: images and labels to the table `splits`."""

from contextlib import AbstractContextManager

import pandas as pd

from aoi.pipeline.duplicates.result_cache import ResultCache, open_cache
from aoi.pipeline.duplicates.search import find_duplicates
from aoi.pipeline.schema import tables
from aoi.pipeline.splits.assignment import Duplicates, assign_splits, check_usable, find_leaks
from aoi.pipeline.system.errors import counted, raise_errors
from aoi.project.code.fingerprints import code_hash, with_libraries
from aoi.project.dataset import Dataset, say


def run(dataset: Dataset) -> None:
    """Assign every image to train, val or test, and prove that nothing leaks."""
    images, labels, boxes = map(dataset.read, (tables.IMAGES, tables.LABELS, tables.BOXES))
    params = dataset.params.split
    splits = assign_splits(images, labels, params, duplicates_in(dataset, images))
    leaks = find_leaks(images, labels, splits, params)
    advice = (
        "Give such images one day and one group, move the split, or list one under ingest.exclude."
    )
    raise_errors(leaks, dataset.raw, advice)
    check_usable(images, labels, boxes, splits, params, dataset.task)
    dataset.write(splits, tables.SPLITS)
    sizes = ", ".join(f"{n:,} {split}" for split, n in splits["split"].value_counts().items())
    warnings = f"; {counted(len(leaks), 'possible leak')}, which `aoi audit` lists" if leaks else ""
    say(f"{dataset.name}: {sizes}{warnings}")
    for line in describe_duplicates(splits, dataset.task.image_noun):
        say(f"{dataset.name}: {line}")


def duplicates_in(dataset: Dataset, images: pd.DataFrame) -> Duplicates:
    """The duplicates and the groups of one design among `images`, with a cache on disk."""
    with duplicates_cache(dataset) as cache:
        return find_duplicates(images, dataset.raw, dataset.params.split, dataset.task, cache)


def duplicates_cache(dataset: Dataset) -> AbstractContextManager[ResultCache]:
    """The local cache of the search for duplicates and designs."""
    code = with_libraries(code_hash(find_duplicates.__module__), "pyvips")
    return open_cache(dataset.local / "likeness", code, dataset.workers("split"))


def describe_duplicates(splits: pd.DataFrame, noun: str) -> list[str]:
    """Messages on images moved to a duplicate's split, and on duplicates that still span splits."""
    lines = []
    if moved := splits["moved_from"].count():
        lines.append(f"moved {counted(moved, noun)} to the split of a copy or of the same design")
    apart = sum(splits.groupby(key)["split"].nunique().gt(1).sum() for key in ("copy_of", "design"))
    if apart:
        lines.append(
            f"splits share {counted(apart, 'set')} of copies or of one design's {noun}s; "
            "see `aoi audit`, and split.keep_together"
        )
    return lines

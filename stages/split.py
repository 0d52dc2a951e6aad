"""The stage `split`."""

from aoi.pipeline import tables
from aoi.pipeline.errors import counted, raise_errors
from aoi.pipeline.splits import assign_splits, check_usable, find_leaks
from aoi.project.dataset import Dataset, say


def run(dataset: Dataset) -> None:
    """Assign every image to train, val or test, and prove that nothing leaks."""
    images, labels, boxes = map(dataset.read, (tables.IMAGES, tables.LABELS, tables.BOXES))
    params = dataset.params.split
    splits = assign_splits(images, labels, params)
    leaks = find_leaks(images, labels, splits, params)
    advice = (
        "Give such images one day and one group, move the split, or list one under ingest.exclude."
    )
    raise_errors(leaks, dataset.raw, advice)
    check_usable(images, labels, boxes, splits, params, dataset.task)
    dataset.write(splits, tables.SPLITS)
    sizes = ", ".join(f"{n:,} {split}" for split, n in splits["split"].value_counts().items())
    doubts = f"; {counted(len(leaks), 'possible leak')}, which `aoi audit` lists" if leaks else ""
    say(f"{dataset.name}: {sizes}{doubts}")

"""The stage `select`."""

from aoi.pipeline import tables
from aoi.pipeline.selection import select_trainset
from aoi.project.dataset import Dataset


def run(dataset: Dataset) -> None:
    """List the train and val tiles with labels and pixel hashes: all that training may see."""
    inputs = (
        tables.IMAGES,
        tables.TILES,
        tables.ALIGNMENTS,
        tables.LABELS,
        tables.BOXES,
        tables.SPLITS,
    )
    dataset.write(select_trainset(*map(dataset.read, inputs), task=dataset.task), tables.TRAINSET)

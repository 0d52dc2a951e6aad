"""The stage `select`: tiles, labels and splits to the table `trainset`."""

from aoi.pipeline.samples.selection import select_trainset
from aoi.pipeline.schema import tables
from aoi.project.dataset import Dataset


def run(dataset: Dataset) -> None:
    """List the train and val tiles with labels and pixel hashes: all that training may see."""
    parts = select_trainset(
        dataset.read(tables.IMAGES, ["image", "template", "hash", "width", "height"]),
        dataset.read(tables.TILES),
        dataset.read(tables.ALIGNMENTS, ["image", "warp"]),
        *map(dataset.read, (tables.LABELS, tables.BOXES, tables.SPLITS)),
        task=dataset.task,
    )
    dataset.write_parts(parts, tables.TRAINSET)

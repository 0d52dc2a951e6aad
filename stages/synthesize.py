"""The stage `synthesize`."""

from collections import Counter

from aoi.pipeline import files, tables
from aoi.pipeline.errors import counted
from aoi.pipeline.rows import TileRow, TrainsetRow
from aoi.pipeline.samples import Sample
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.synthesis import store_samples
from aoi.project.dataset import Dataset, say


def run(dataset: Dataset) -> None:
    """Make further samples from the training tiles, in the way that the task has."""
    trainset = tables.records(dataset.read(tables.TRAINSET), TrainsetRow)
    tiles = tables.records(dataset.read(tables.TILES), TileRow)
    store = TileStore(dataset.raw).index(dataset.derived / "tiles", tiles)
    real = [Sample.of_trainset(row) for row in trainset]
    samples = dataset.task.synthesis(real, store, dataset.params, dataset.cores)
    with files.atomic(dataset.derived / "synthetic") as folder:
        folder.mkdir()
        rows = store_samples(samples, folder, dataset.params.tile.encoding)
    dataset.write(rows, tables.SYNTHETIC)
    if not rows:
        return
    made = Counter(box["label"] for row in rows for box in row["boxes"] if box["painted"])
    # Every class is listed, so that one which synthesis cannot serve shows.
    by_class = ", ".join(f"{made[name]:,} {name}" for name in dataset.params.annotate.classes)
    say(f"{dataset.name}: {counted(len(rows), 'synthetic sample')}, with {by_class}")

"""The stage `synthesize`."""

from aoi.pipeline import files, tables
from aoi.pipeline.rows import TileRow, TrainsetRow
from aoi.pipeline.samples import Sample
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.synthesis import store_samples
from aoi.project.dataset import Dataset


def run(dataset: Dataset) -> None:
    """Make further samples from the training tiles, in the way that the task has."""
    trainset = tables.records(dataset.read(tables.TRAINSET), TrainsetRow)
    tiles = tables.records(dataset.read(tables.TILES), TileRow)
    store = TileStore().index(dataset.derived / "tiles", tiles)
    real = [Sample.of_trainset(row) for row in trainset]
    samples = dataset.task.synthesis(real, store, dataset.params, dataset.cores)
    with files.atomic(dataset.derived / "synthetic") as folder:
        folder.mkdir()
        rows = store_samples(samples, folder, dataset.params.tile.bilevel)
    dataset.write(rows, tables.SYNTHETIC)

import importlib

from aoi.pipeline import files, tables
from aoi.pipeline.scans.shards import PairWriter, ShardWriter, TileStore
from aoi.project.dataset import Dataset


def run(dataset: Dataset) -> None:
    """Make further samples from the training tiles, in the way that the task has."""
    params, trainset = dataset.params, tables.records(dataset.read(tables.TRAINSET))
    store = TileStore().index(dataset.derived / "tiles", tables.records(dataset.read(tables.TILES)))
    module = importlib.import_module(dataset.task.synthesis)
    samples = module.synthesize(trainset, store, params, dataset.cores)
    with files.atomic(dataset.derived / "synthetic") as folder:
        folder.mkdir()
        with ShardWriter(folder) as scans, ShardWriter(folder) as templates:
            writer = PairWriter(scans, templates, params.tile.bilevel)
            rows = [
                row | writer.add(*planes) | {"sample": f"synthetic-{number:06}"}
                for number, (row, planes) in enumerate(samples)
            ]
            shards = {
                "scan_shard": scans.publish("scans"),
                "template_shard": templates.publish("templates"),
            }
    dataset.write([row | shards for row in rows], tables.SYNTHETIC)

from pipeline import files, tables
from pipeline.scans.shards import ShardWriter, TileStore
from pipeline.synthesis.boards import synthesize_tiles
from stages.project.dataset import Dataset


def run(dataset: Dataset) -> None:
    """Paint defects into copies of the training tiles."""
    params, trainset = dataset.params, tables.records(dataset.read(tables.TRAINSET))
    store = TileStore().index(dataset.derived / "tiles", tables.records(dataset.read(tables.TILES)))
    rows: list[dict] = []
    with files.atomic(dataset.derived / "synthetic") as folder:
        folder.mkdir()
        with ShardWriter(folder) as scans, ShardWriter(folder) as templates:
            for row, scan, template in synthesize_tiles(
                trainset, store, params.annotate.classes, params.synthesize
            ):
                row["scan"] = scans.add(scan, params.tile.binarise)
                row["template"] = templates.add(template, params.tile.binarise)
                rows.append(row | {"row": len(rows)})
            shards = {
                "scan_shard": scans.publish("scans"),
                "template_shard": templates.publish("templates"),
            }
    dataset.write([row | shards for row in rows], tables.SYNTHETIC)

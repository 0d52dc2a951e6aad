"""The stage `tile`: raw images to shards of tiles, and the tables `tiles` and `alignments`."""

from aoi.pipeline.schema import tables
from aoi.pipeline.system import files
from aoi.pipeline.system.cache import FileMemo
from aoi.pipeline.system.errors import counted
from aoi.pipeline.tiles.tiler import IMAGE_COLUMNS, tile_images
from aoi.project.code.fingerprints import stage_hash, with_libraries
from aoi.project.dataset import Dataset, say


def run(dataset: Dataset) -> None:
    """Prepare and tile each image that has no shard yet."""
    images = dataset.read(tables.IMAGES, IMAGE_COLUMNS)
    hashes = FileMemo(dataset.local / "shards.json", dataset.shards, files.hash_file)
    tiled = tile_images(
        images,
        dataset.raw,
        dataset.shards,
        dataset.params.tile,
        dataset.task,
        code=with_libraries(stage_hash("tile", dataset.params), "pyvips"),
        workers=dataset.workers("tile"),
        hash_of=hashes,
    )
    hashes.save()
    dataset.stop_on_errors(tiled.findings)
    dataset.write_parts(tiled.alignments(), tables.ALIGNMENTS)
    dataset.write_parts(tiled.tiles(), tables.TILES)
    say(f"{dataset.name}: tiled {tiled.fresh:,} of {counted(len(images), dataset.task.image_noun)}")
    coverage = dataset.read(tables.ALIGNMENTS, ["image", "uncovered"])
    if partial := coverage["image"][coverage["uncovered"] > 0].tolist():
        say(
            f"{dataset.name}: {counted(len(partial), 'scan')} with part of the template "
            f"uncovered, such as {partial[0]}"
        )

"""The stage `synthesize`: the training set to synthetic samples."""

from collections import Counter

from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.samples.synthesis import store_samples
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import TrainsetRow
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import counted
from aoi.project.dataset import Dataset, say


def run(dataset: Dataset) -> None:
    """Make synthetic samples from the training tiles, by the task's method, and store them."""
    real = list(map(Sample.of_trainset, dataset.read_rows(tables.TRAINSET, TrainsetRow)))
    samples = dataset.task.synthetic_samples(
        real, dataset.tile_store(), dataset.params, dataset.cores
    )
    with files.atomic(dataset.derived / "synthetic") as folder:
        folder.mkdir()
        rows = store_samples(samples, folder, dataset.params.tile.encoding)
    dataset.write(rows, tables.SYNTHETIC)
    if not rows:
        return
    made = Counter(box["label"] for row in rows for box in row["boxes"] if box["painted"])
    # Every class is listed, so that one with no synthetic example shows as 0.
    by_class = ", ".join(f"{made[name]:,} {name}" for name in dataset.params.annotate.classes)
    say(f"{dataset.name}: {counted(len(rows), 'synthetic sample')}, with {by_class}")

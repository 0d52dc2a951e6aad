"""The stage `predict`: the model and the raw images to `predictions` and `inspections`."""

from functools import partial

from aoi.pipeline.inference.prediction import Predicted, predict_images
from aoi.pipeline.schema import tables
from aoi.pipeline.system.errors import InputError, counted
from aoi.project.code.fingerprints import stage_hash, with_libraries
from aoi.project.dataset import Dataset, say


def run(dataset: Dataset) -> None:
    """Run the exported model on each image whose answer is not stored yet."""
    images = dataset.read(tables.IMAGES).merge(dataset.read(tables.ALIGNMENTS, ["image", "pair"]))
    (predictions, inspections), fresh = predict_images(
        images,
        raw=dataset.raw,
        model=dataset.model,
        earlier=partial(_stored, dataset),
        code=with_libraries(stage_hash("predict", dataset.params), "onnxruntime", "pyvips"),
        workers=dataset.workers("predict"),
    )
    # `inspections` holds the cache keys of `predictions`, so it is deleted first and written last.
    dataset.table_path(tables.INSPECTIONS).unlink(missing_ok=True)
    dataset.write(predictions, tables.PREDICTIONS)
    dataset.write(inspections, tables.INSPECTIONS)
    say(f"{dataset.name}: predicted {fresh:,} of {counted(len(images), dataset.task.image_noun)}")


def _stored(dataset: Dataset) -> Predicted | None:
    try:
        return Predicted(dataset.read(tables.PREDICTIONS), dataset.read(tables.INSPECTIONS))
    except InputError:
        return None  # none yet, or damaged

"""Runs a model straight on images, with no stored tiles."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from aoi.pipeline.errors import InputError
from aoi.pipeline.inference.detector import Detector, Inspection
from aoi.pipeline.prefetch import prefetch_map
from aoi.pipeline.scans.raster import ImageSource
from aoi.pipeline.workers import cores, progress

IMAGES_PER_HELPER = 4  # with fewer, a large scan does better on its own threads


def inspect_image(
    detector: Detector, image: ImageSource, template: ImageSource | None
) -> Inspection:
    """An image that cannot be read or registered gets the verdict `error`."""
    manifest = detector.manifest
    try:
        return detector.inspect(manifest.task.preparation.prepare(image, template, manifest.tile))
    except InputError as error:
        return Inspection("error", None, [], str(error))


def inspect_files(model: Path, pairs: Sequence[tuple[Path, Path | None]]) -> list[Inspection]:
    """Inspect each image with its template, on all cores."""
    inspect = partial(inspect_image, Detector.load(model))
    helpers = min(cores(), len(pairs) // IMAGES_PER_HELPER)
    answers = prefetch_map(lambda pair: inspect(*pair), pairs, helpers)
    return list(progress(answers, "inspect", len(pairs)))

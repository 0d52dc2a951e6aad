"""Runs a model straight on images, with no stored tiles."""

from collections.abc import Sequence
from pathlib import Path

from aoi.pipeline.errors import InputError
from aoi.pipeline.inference.detector import Detector, Inspection
from aoi.pipeline.inference.verdicts import NOTHING_EXPECTED, Expected
from aoi.pipeline.prefetch import prefetch_map
from aoi.pipeline.rows import ImageRow
from aoi.pipeline.scans.raster import ImageSource
from aoi.pipeline.workers import cores, progress

IMAGES_PER_HELPER = 4  # with fewer, a large scan does better on its own threads


def inspect_image(
    detector: Detector,
    image: ImageSource,
    template: ImageSource | None,
    expected: Expected = NOTHING_EXPECTED,
) -> Inspection:
    """An image that cannot be read or registered gets the verdict `error`."""
    manifest = detector.manifest
    try:
        prepared = manifest.task.preparation.prepare(image, template, manifest.tile)
        return detector.inspect(prepared, expected)
    except InputError as error:
        return Inspection("error", None, [], str(error))


def inspect_files(
    model: Path, pairs: Sequence[tuple[Path, Path | None]], rows: Sequence[ImageRow]
) -> list[Inspection]:
    """Inspect each image with its template, on all cores. `rows` are the images' own."""
    detector = Detector.load(model)
    jobs = [
        (*pair, detector.rule.expected_of(row, detector.manifest)) for pair, row in zip(pairs, rows)
    ]
    helpers = min(cores(), len(pairs) // IMAGES_PER_HELPER)
    answers = prefetch_map(lambda job: inspect_image(detector, *job), jobs, helpers)
    return list(progress(answers, "inspect", len(pairs)))

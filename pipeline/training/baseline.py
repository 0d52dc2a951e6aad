"""Measures a new model's drift baseline, and stores it in model.json."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.header import read_header
from aoi.pipeline.inference.appearance import measure_appearance
from aoi.pipeline.inference.baseline import PROVENANCE_KEY, DriftBaseline
from aoi.pipeline.inference.inspector import load_inspector
from aoi.pipeline.samples.sample import Sample, group_by_image, in_split, whole_window
from aoi.pipeline.schema.model_manifest import MANIFEST_FILE
from aoi.pipeline.schema.rows import Verdict
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tiles.shards import TileStore
from aoi.pipeline.tiles.windows import PreparedImage

_MOST_IMAGES, _MOST_PIXELS = 400, 100_000_000  # caps on the sample; `_LEAST_IMAGES` overrides them
_LEAST_IMAGES = 5


def store_baseline(folder: Path, samples: Sequence[Sample], store: TileStore, raw: Path) -> None:
    """Add the baseline to the model in `folder`. `raw` holds the images that `samples` name.

    Scores and rejects are val's. Brightness and sharpness are also train's, since the model has
    learnt those, and val may span a single day.
    """
    inspector = load_inspector(folder)
    manifest = inspector.manifest
    real = [sample for sample in samples if sample.origin == "labelled" and sample.on_grid]
    # A model trained on good images alone has held-out scores of them; its val would be biased.
    left_out = manifest.provenance.get("good_scores", [])
    answers: list[tuple[Verdict, float | None]] = [
        ("pass" if score < manifest.threshold else "fail", score) for score in left_out
    ]
    appearances = []
    for tiles in () if left_out else _some_images(in_split(real, "val")):
        whole = whole_window(tiles)
        size = prepared = whole.width, whole.height
        with suppress(InputError):  # a verdict may rest on the raw image's size
            size = read_header(raw / tiles[0].image)[:2]
        warp = Warp.rigid(prepared, np.eye(2, 3) * np.divide(size, prepared)[:, None])
        views = manifest.task.preparation.stored_views([sample.window for sample in tiles], store)
        result = inspector.judge(PreparedImage(views, warp, size))
        answers.append((result.verdict, result.score))
    for tiles in _some_images(real):
        with suppress(InputError):  # training itself needs only the tiles
            appearances.append(measure_appearance(raw / tiles[0].image, manifest.tile.region))
    manifest.provenance[PROVENANCE_KEY] = DriftBaseline.measure(answers, appearances).model_dump()
    files.write_json(folder / MANIFEST_FILE, manifest.model_dump(mode="json"))


def _some_images(samples: Sequence[Sample]) -> list[list[Sample]]:
    """The samples grouped by image, for a seeded random subset of the images within the caps."""
    images = list(group_by_image(samples).values())
    pixels = sum(sample.window.width * sample.window.height for sample in samples)
    affordable = len(images) * _MOST_PIXELS // max(pixels, 1)
    count = min(max(affordable, _LEAST_IMAGES), _MOST_IMAGES)
    return [images[n] for n in np.random.default_rng(0).permutation(len(images))[:count]]

"""Synthetic tiles: real training tiles with further defects painted in."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.samples.sample import Sample, in_split
from aoi.pipeline.samples.synthesis import SyntheticSample, generate, painted
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.kinds import KINDS, classes_by_kind
from aoi.pipeline.tasks.defects.params import DefectParams
from aoi.pipeline.tasks.defects.synthesis.canvas import Canvas
from aoi.pipeline.tasks.defects.synthesis.class_kinds import kinds_of_classes
from aoi.pipeline.tasks.defects.synthesis.conventions import learn_conventions
from aoi.pipeline.tasks.defects.synthesis.hard_clean import hard_clean
from aoi.pipeline.tasks.defects.synthesis.painting import add_defect
from aoi.pipeline.tiles.shards import TileStore

_CLEAN_SHARE = 0.1  # of the samples, which get etching and no defect
_BROAD_SHARE = 0.75  # of the defects on a photo
_VAL_SHARE = 0.15  # as many again for val, if it needs them


def synthesize(
    trainset: Sequence[Sample], store: TileStore, params: DefectParams, cores: int
) -> Iterator[SyntheticSample]:
    """Yield `synthesize.tiles` samples for train, and some for val if it has no real defect."""
    settings, classes = params.synthesize, classes_by_kind(params.annotate)
    train, val = in_split(trainset, "train"), in_split(trainset, "val")
    if not settings.tiles or not train:
        return
    conventions = learn_conventions(train, store, classes)
    bright = conventions.bright_copper if settings.copper == "auto" else settings.copper == "bright"
    if params.tile.colour:
        bright = bright is not False  # under a solder mask, copper is nearly always the brighter
        others = [name for name in params.annotate.classes if name not in classes.values()]
        classes = kinds_of_classes(train, store, others, bright) | classes
        train, val = _one_for_each_place(train), _one_for_each_place(val)
    if not (names := {kind: classes[kind] for kind in KINDS if kind in classes}):
        return
    if bright is None:
        raise InputError(
            "train has no labelled defect to show whether copper is dark or bright in the "
            "templates. To train on synthetic defects alone, set synthesize.copper to dark or "
            "bright; otherwise label some train images, or move the split"
        )
    needs_val = val and not any(sample.boxes for sample in in_split(trainset, "val"))
    total = settings.tiles + (math.ceil(settings.tiles * _VAL_SHARE) if needs_val else 0)

    def make(number: int) -> SyntheticSample:
        rng = np.random.default_rng([settings.seed, number])
        sources = train if number < settings.tiles else val
        source = sources[rng.integers(len(sources))]
        scan, template = store.read_window(source.window)
        boxes, method = list(source.boxes), "topology"
        if rng.random() < _CLEAN_SHARE:
            scan, boxes, method = hard_clean(template, rng), [], "hard-clean"
        else:
            scan = hard_clean(template, rng) if source.origin == "template" else scan
            real = geometry.corners_of(boxes)
            kinds = rng.choice(list(names), settings.defects_per_tile).tolist()
            fitted = _paint(scan, real, kinds, bright, conventions.margin, rng)
            boxes += [painted(names[kind], box) for kind, box in fitted]
        return SyntheticSample(source, method, boxes, (scan, template))

    yield from generate(total, make, cores)


def _one_for_each_place(samples: list[Sample]) -> list[Sample]:
    """One photo's tile for each tile of a template, so that a rare design is painted as often."""
    by_place = {sample.window.parts[0]["template"]: sample for sample in samples if sample.on_grid}
    return list(by_place.values())


def _paint(
    scan: np.ndarray,
    taken: np.ndarray,
    kinds: list[str],
    bright_copper: bool,
    margin: float,
    rng: np.random.Generator,
) -> list[tuple[str, list[float]]]:
    """Paint `kinds` into `scan`, away from the boxes `taken`, and return those that fitted."""
    is_photo = scan.ndim == 3
    canvas = Canvas.of_photo(scan) if is_photo else Canvas.of_scan(scan)
    if not canvas.paintable.any():
        return []
    copper = canvas.bright == bright_copper
    avoid = np.ones_like(copper)
    avoid[4:-4, 4:-4] = ~canvas.paintable[4:-4, 4:-4]

    def reserve(box: np.ndarray) -> None:
        x1, y1, x2, y2 = np.maximum(geometry.grown(box, margin + 4), 0).astype(int)
        avoid[y1:y2, x1:x2] = True

    for box in taken:
        reserve(box)
    fitted = []
    for kind in kinds:
        broad = is_photo and rng.random() < _BROAD_SHARE
        if (tight := add_defect(copper, kind, avoid, rng, broad)) is not None:
            tile = np.array([0, 0, *scan.shape[1::-1]])
            box = geometry.intersection(geometry.grown(tight, margin), tile)
            reserve(box)
            fitted.append((kind, box.tolist()))
    if is_photo:
        canvas.paint_photo(scan, copper == bright_copper, rng)
    else:
        canvas.paint_scan(scan, copper == bright_copper)
    return fitted

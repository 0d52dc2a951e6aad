"""Synthetic tiles: real training tiles with further defects painted in."""

import math
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.boxes import XYXY
from aoi.pipeline.classes import class_key
from aoi.pipeline.errors import InputError
from aoi.pipeline.params import DefectParams
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.synthesis import Synthetic, each_of, made_from
from aoi.pipeline.synthesis.conventions import learn_conventions
from aoi.pipeline.synthesis.defects import KINDS, add_defect
from aoi.pipeline.synthesis.hard_clean import hard_clean

_CLEAN_SHARE = 0.1
_VAL_SHARE = 0.15


def synthesize(
    trainset: Sequence[dict], store: TileStore, dataset: DefectParams, cores: int
) -> Iterator[Synthetic]:
    """Val gets samples only if it has no real defect to choose a threshold on."""
    classes, params = dataset.annotate.classes, dataset.synthesize
    ours = {class_key(name): name for name in classes}
    names = {kind: ours[class_key(kind)] for kind in KINDS if class_key(kind) in ours}
    train, val = ([row for row in trainset if row["split"] == split] for split in ("train", "val"))
    if not names or not params.tiles or not train:
        return
    conventions = learn_conventions(train, store)
    bright = conventions.bright_copper if params.copper == "auto" else params.copper == "bright"
    if bright is None:
        raise InputError(
            "train has no labelled defect to show whether copper is dark or bright in the "
            "templates. To train on synthetic defects alone, set synthesize.copper to dark or "
            "bright; otherwise label some train images, or move the split"
        )
    needs_val = val and not any(len(row["boxes"]) for row in val)
    total = params.tiles + math.ceil(params.tiles * _VAL_SHARE) * bool(needs_val)

    def make(number: int) -> Synthetic:
        rng = np.random.default_rng([params.seed, number])
        sources = train if number < params.tiles else val
        source = sources[rng.integers(len(sources))]
        scan, template = store.read_window(source)
        boxes, method = list(source["boxes"]), "topology"
        if rng.random() < _CLEAN_SHARE:
            scan, boxes, method = hard_clean(template, rng), [], "hard-clean"
        else:
            scan = hard_clean(template, rng) if source["state"] == "template" else scan
            real = geometry.corners_of(boxes)
            kinds = rng.choice(list(names), params.defects_per_tile).tolist()
            painted = _paint(scan, real, kinds, bright, conventions.margin, rng)
            boxes += [
                {"label": names[kind], **dict(zip(XYXY, box)), "painted": True}
                for kind, box in painted
            ]
        return made_from(source, method, boxes), (scan, template)

    yield from each_of(total, make, cores)


def _paint(
    scan: np.ndarray,
    taken: np.ndarray,
    kinds: list[str],
    bright_copper: bool,
    margin: float,
    rng: np.random.Generator,
) -> list[tuple[str, list[float]]]:
    """Paint `kinds` into `scan`, away from the boxes `taken`, and return those that fitted."""
    bright = scan > cv2.threshold(scan, 0, 255, cv2.THRESH_OTSU)[0]
    if bright.all() or not bright.any():
        return []
    dark_grey, bright_grey = (round(float(scan[bright == tone].mean())) for tone in (False, True))
    copper = bright == bright_copper
    avoid = np.ones_like(copper)
    avoid[4:-4, 4:-4] = False

    def reserve(box: np.ndarray) -> None:
        x1, y1, x2, y2 = np.maximum(box + np.array([-1, -1, 1, 1]) * (margin + 4), 0).astype(int)
        avoid[y1:y2, x1:x2] = True

    for box in taken:
        reserve(box)
    painted = []
    for kind in kinds:
        if (tight := add_defect(copper, kind, avoid, rng)) is not None:
            box = geometry.intersection(
                tight + np.array([-1, -1, 1, 1]) * margin, np.array([0, 0, *scan.shape[::-1]])
            )
            reserve(box)
            painted.append((kind, box.tolist()))
    now_bright = copper == bright_copper
    scan[now_bright & ~bright], scan[bright & ~now_bright] = bright_grey, dark_grey
    return painted

"""Synthetic tiles: real ones with some parts taken off, and parts of other boards pasted on."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import corners_of
from aoi.pipeline.samples.sample import Sample, in_split
from aoi.pipeline.samples.synthesis import SyntheticSample, generate, painted
from aoi.pipeline.tasks.components.params import PartParams
from aoi.pipeline.tiles.shards import TileStore

_FEATHER = 3  # px around a part, over which its old ground fades into the new
_TAKEN_OFF = 0.4  # share of a tile's parts; set by hand


def synthesize(
    trainset: Sequence[Sample], store: TileStore, params: PartParams, cores: int
) -> Iterator[SyntheticSample]:
    """Copy-paste augmentation. A class is drawn by the square root of its count."""
    settings = params.synthesize
    tiles = [sample for sample in in_split(trainset, "train") if sample.boxes]
    donors = defaultdict(list)
    for tile in tiles:
        inner = geometry.grown(np.array([0, 0, tile.window.width, tile.window.height]), -_FEATHER)
        for box, corners in zip(tile.boxes, corners_of(tile.boxes).round().astype(int)):
            if geometry.contains(inner, corners) and geometry.sizes(corners).min() > 0:
                donors[box["label"]].append((tile.window, corners))
    names = sorted(donors)
    shares = np.sqrt([len(donors[name]) for name in names])

    def make(number: int) -> SyntheticSample:
        rng = np.random.default_rng([settings.seed, number])
        source = tiles[rng.integers(len(tiles))]
        pixels, boxes = store.read_window(source.window)[0], []
        taken = corners_of(source.boxes)
        for own, corners in zip(source.boxes, taken.round().astype(int)):
            is_alone = np.count_nonzero(geometry.iou(taken, corners) > 0.05) == 1
            if not (is_alone and rng.random() < _TAKEN_OFF and _take_off(corners, pixels, rng)):
                boxes.append(own)
        for name in rng.choice(names, settings.parts_per_tile, p=shares / shares.sum()).tolist():
            window, corners = donors[name][rng.integers(len(donors[name]))]
            x1, y1, x2, y2 = geometry.grown(corners, _FEATHER)
            part = np.rot90(store.read_window(window)[0][y1:y2, x1:x2], int(rng.integers(4)))
            if (box := _paste(part, pixels, taken, rng)) is not None:
                boxes.append(painted(name, box))
                taken = np.vstack([taken, box])
        return SyntheticSample(source, "paste", boxes, [pixels])

    return generate(settings.tiles if donors else 0, make, cores)


def _take_off(box: np.ndarray, pixels: np.ndarray, rng: np.random.Generator) -> bool:
    """Paint bare board over a part, unless it is at the tile's edge. A chip may leave its solder.

    Labelled photos show few empty places, and the model must tell them from parts.
    """
    width, height = geometry.sizes(box).tolist()
    rim = min(width, height, 24) // 2 + 1
    x1, y1, x2, y2 = geometry.grown(box, rim).tolist()
    if min(x1, y1) < 0 or x2 > pixels.shape[1] or y2 > pixels.shape[0] or min(width, height) < 4:
        return False
    around = pixels[y1:y2, x1:x2]
    hole = np.pad(np.ones((height, width), np.uint8), rim)
    if rng.random() < 0.35:
        around[:] = cv2.inpaint(np.ascontiguousarray(around), hole, 3, cv2.INPAINT_TELEA)
        return True
    ground = np.median(around[hole == 0], 0)
    part = around[rim:-rim, rim:-rim].swapaxes(0, int(height > width))  # a view, lying
    end = round(part.shape[1] * rng.choice([0, 0.2, 0.27]))
    body = part[:, end : part.shape[1] - end]
    body[:] = rng.normal(ground, 2, body.shape).clip(0, 255)
    return True


def _paste(
    part: np.ndarray, pixels: np.ndarray, taken: np.ndarray, rng: np.random.Generator
) -> list[float] | None:
    """Blend `part` into `pixels` and return its box, or None if there is no room.

    It goes onto the plainest of a few free places, which is seldom an unlabelled connector.
    """
    size = np.array(part.shape[1::-1])
    room = np.array(pixels.shape[1::-1]) - size
    if room.min() < 0:
        return None
    corners = rng.integers(0, room + 1, (4, 2))
    places = np.hstack([corners, corners + size])
    free = places[~geometry.areas(geometry.intersection(places[:, None], taken[None])).any(1)]
    if not len(free):
        return None
    place = min(free, key=lambda p: cv2.meanStdDev(pixels[p[1] : p[3], p[0] : p[2]])[1].sum())
    ground = pixels[place[1] : place[3], place[0] : place[2]]
    inside = np.ones(size[::-1] - 2 * _FEATHER, np.float32)
    weight = np.pad(inside, _FEATHER, "linear_ramp")
    ground[:] = cv2.blendLinear(np.ascontiguousarray(part), ground, weight, 1 - weight)
    return geometry.grown(place.astype(float), -_FEATHER).tolist()

"""Synthetic tiles: real ones with parts from other boards pasted onto their bare substrate."""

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
        pixels, boxes = store.read_window(source.window)[0], list(source.boxes)
        for name in rng.choice(names, settings.parts_per_tile, p=shares / shares.sum()).tolist():
            window, corners = donors[name][rng.integers(len(donors[name]))]
            x1, y1, x2, y2 = geometry.grown(corners, _FEATHER)
            part = np.rot90(store.read_window(window)[0][y1:y2, x1:x2], int(rng.integers(4)))
            if (box := _paste(part, pixels, corners_of(boxes), rng)) is not None:
                boxes.append(painted(name, box))
        return SyntheticSample(source, "paste", boxes, [pixels])

    return generate(settings.tiles if donors else 0, make, cores)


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

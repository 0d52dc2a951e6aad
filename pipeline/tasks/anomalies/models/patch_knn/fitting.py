"""Fits the Memory to good parts' cells, and the HeatScale to how good and faulty ones differ."""

from collections.abc import Sequence

import cv2
import numpy as np

from aoi.pipeline.tasks.anomalies.models.patch_knn.comparison import (
    INTERCEPT,
    PATCH_BLOCKS,
    Difference,
    HeatScale,
    Memory,
    inverse_without,
    kernel,
    layout_of,
    standardised,
)
from aoi.pipeline.tasks.anomalies.models.patch_knn.features import Cells, Grid
from aoi.pipeline.tasks.anomalies.threshold import far_above

# Chosen on ten products at once; see docs/benchmarks.md.
_AXES, _CORESET_AXES = 96, 48
_SAMPLE = 12_000  # cells from which the axes are found
_PATCHES = 4096  # in the coreset of a picture with one tile
_LAYOUT_RIDGE, _EXAMPLE_RIDGE = 0.1, 0.3
_LEAST_SPREAD = 0.04  # a few photos taken in a row vary less than the line will
_MAT_WEIGHT = 0.7  # by hand: shadows and noise on the mat pass, and a loose component does not
_FAULTY_SPOTS, _GOOD_SPOTS = 3, 6  # cells of a photo that become examples
_MOST_GOOD_EXAMPLES = 64  # photos


def fit_memory(good: Sequence[Cells], grid: Grid, mat: np.ndarray) -> Memory:
    """What to keep of the `good` parts. `mat` is a mask, of any size, of the ground around them."""
    rng, count = np.random.default_rng(0), _SAMPLE // len(good)
    picks = ((own, *rng.integers(grid.shape, size=(count, 2)).T) for own in good)
    sample = np.concatenate([own.features[:, y, x] for own, y, x in picks], 1, dtype=np.float32)
    centre = sample.mean(1)
    sample -= centre[:, None]
    spread = np.sqrt(np.square(sample).sum(2).mean(1)) + 1e-3
    axes = np.linalg.eigh(sample.swapaxes(1, 2) @ sample)[1][..., : -_AXES - 1 : -1].copy()

    keys, layouts = [], []
    for own in good:
        reduced = standardised(own.features, centre, spread) @ axes[:, None]
        keys.append(reduced[PATCH_BLOCKS, ..., :_CORESET_AXES].copy())
        layouts.append(layout_of(reduced))
    mean_layout = np.mean(layouts, 0)
    centred = np.stack([(layout - mean_layout).ravel() for layout in layouts])
    products = (centred @ centred.T).astype(float)
    norm = np.array(products.diagonal().mean() + 1e-3)
    inverse = np.linalg.inv(products / norm + INTERCEPT + _LAYOUT_RIDGE * np.eye(len(good)))

    shape, windows = (len(good), *grid.cells), grid.windows()
    size = min(int(_PATCHES / np.sqrt(len(windows))), int(np.prod(shape)) // 2)
    patches = np.empty((len(windows), len(keys[0]), size, centre.shape[1]), np.float16)
    photos = np.empty(patches.shape[:3], np.int32)
    for tile, number in np.ndindex(photos.shape[:2]):
        window, block = windows[tile], PATCH_BLOCKS.start + number
        points = np.stack([own[number][window] for own in keys]).reshape(-1, _CORESET_AXES)
        chosen = np.transpose(np.unravel_index(coreset(points, size), shape))
        found = np.array([good[n].features[block][window][y, x] for n, y, x in chosen])
        patches[tile, number] = (found - centre[block]) / spread[block]
        photos[tile, number] = chosen[:, 0]
    contrast = np.median([own.contrast for own in good], 0)
    on_mat = cv2.resize(mat.astype(np.float32), grid.shape[::-1], interpolation=cv2.INTER_AREA)
    weight = 1 - (1 - _MAT_WEIGHT) * on_mat
    layout = mean_layout, centred.astype(np.float16), inverse, norm
    return Memory(centre, spread, axes, contrast, weight, patches, photos, *layout)


def coreset(points: np.ndarray, size: int, batch: int = 256) -> list[int]:
    """The numbers of `size` rows of `points`, each the farthest from those before it.

    Only the `batch` farthest are kept up to date, for as long as no other can be farther.
    """
    squares, distances = np.square(points).sum(1), np.full(len(points), np.inf, np.float32)
    chosen = fresh = [0]
    while len(chosen) < size:
        nearest = (-2 * points[fresh] @ points.T + squares[fresh, None]).min(0)
        distances = np.minimum(distances, nearest + squares)
        far = np.argpartition(distances, -min(batch, len(points)))[-batch:]
        between = squares[far, None] + squares[far] - 2 * points[far] @ points[far].T
        left, bound, fresh = distances[far], distances[far].min(), []
        while left.max() >= bound and len(fresh) < batch:
            fresh.append(int(far[left.argmax()]))
            left = np.minimum(left, between[left.argmax()])
        chosen = chosen + fresh
    return chosen[:size]


def hottest(difference: Difference, count: int = 24) -> Difference:
    """A Difference with one row: the cells that could decide a score, the farthest patch first."""
    patch, layout = difference.patch.ravel(), difference.layout.ravel()
    cells = np.r_[np.argsort(-patch, kind="stable")[:count], layout.argmax()]
    return Difference(
        *(each.reshape(1, len(patch), *each.shape[2:])[:, cells] for each in difference)
    )


def fit_scale(
    good: Sequence[Difference], faulty: Sequence[Difference]
) -> tuple[HeatScale, np.ndarray]:
    """The scale, and the highest heat of each of `good` and `faulty` had it been no example.

    All are as `hottest` returns them. A cell's distance is raised by up to twice if it differs from
    good patches in the way that the `faulty` parts do, and not in the way that good ones do.
    """
    taught = good[:_MOST_GOOD_EXAMPLES] if faulty else []
    spots = {n: own.direction[0, :_GOOD_SPOTS] for n, own in enumerate(taught)}
    spots |= {n: own.direction[0, :_FAULTY_SPOTS] for n, own in enumerate(faulty, len(good))}
    examples = np.concatenate([good[0].direction[0, :0], *spots.values()])
    photos = np.repeat(list(spots), list(map(len, spots.values())))
    inverse = np.linalg.inv(kernel(examples, examples) + _EXAMPLE_RIDGE * np.eye(len(photos)))
    is_faulty, parts = photos >= len(good), [*good, *faulty]
    gains = [
        inverse_without(inverse, np.flatnonzero(photos == n).tolist()) @ is_faulty
        for n in range(len(parts))
    ]

    usual = np.median([(own.patch.max(), own.layout.max()) for own in good], 0) + 1e-3
    scale = HeatScale(usual, np.ones(2), examples, (inverse @ is_faulty).astype(np.float32))
    peaks = [scale._replace(gains=g).distances(own).max((1, 2)) for own, g in zip(good, gains)]
    spread = [own[~far_above(own, _LEAST_SPREAD)].std() for own in np.transpose(peaks)]
    scale = scale._replace(spread=np.maximum(spread, _LEAST_SPREAD))
    return scale, np.array(
        [scale._replace(gains=g).heat(own).max() for own, g in zip(parts, gains)]
    )

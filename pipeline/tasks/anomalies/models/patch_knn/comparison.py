"""Compares a picture's cells with those of good parts, in two ways, and gives each cell a heat.

Patches: is there anything like this cell on a good part, at any place? That finds damage in any
pose (as in PatchCore; Roth et al., 2022). Layout: can the whole picture be made by mixing the good
ones? That finds what is missing, moved or of the wrong variant.

The constants were chosen on ten products at once; see docs/benchmarks.md.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.tasks.anomalies.models.patch_knn.features import Cells, Grid

PATCH_BLOCKS = slice(1, None)  # the earliest block helps only the layout
_NEIGHBOURS = 4  # whose mean a patch is compared with, so that one odd good patch excuses little
_LAYOUT_AXES = 48  # of each block
_CONTRAST_POWER, _NOISE = 0.1, 3  # DINOv2 sees faint marks on a plain ground as clearly as bold
_FORGIVEN = 0.3  # share of the median cell's distance, since a new day's photos differ all over
_LAYOUT_SHARE = 0.1  # in the patches' map
_LAYOUT_WEIGHT = 0.35  # of a deviation of the layout, where one of the patches counts 1
_HEAT_PER_DEVIATION = 0.2
_SHARPNESS = 3  # of the kernel between two differences
INTERCEPT = 10  # added to the layout's kernel, so that the shares of a mix add up to 1


class Memory(NamedTuple):
    """What is kept of the good parts. A photo's number is its place in `layouts`."""

    centre: np.ndarray  # (blocks, 384), the mean feature
    spread: np.ndarray  # (blocks,), the usual distance from it
    axes: np.ndarray  # (blocks, 384, 96), the principal components, in which patches are searched
    contrast: np.ndarray  # (rows, columns), the median
    weight: np.ndarray  # (rows, columns), 1 on the part and less on the mat
    patches: np.ndarray  # (tiles, patch blocks, count, 384), a coreset
    patch_photos: np.ndarray  # (tiles, patch blocks, count), the photo that each is from
    mean_layout: np.ndarray  # (rows, columns, dimensions)
    layouts: np.ndarray  # (photos, rows * columns * dimensions), less the mean
    layout_inverse: np.ndarray  # (photos, photos), of their kernel matrix with its ridge
    layout_norm: np.ndarray  # (), the mean squared length of `layouts`, which scales that kernel


class Difference(NamedTuple):
    """How one picture differs from good ones. Each array starts with (rows, columns)."""

    patch: np.ndarray
    layout: np.ndarray
    direction: np.ndarray  # of each cell from its nearest good patches, with the length 1


class HeatScale(NamedTuple):
    """Turns a Difference into heat, which is 1 for the hottest cell of a usual good part."""

    usual: np.ndarray  # the median of good parts' largest patch distance, and layout distance
    spread: np.ndarray  # the standard deviation of each, as a share of `usual`
    examples: np.ndarray  # (count, dimensions), directions of labelled faults and of good spots
    gains: np.ndarray  # (count,), their weights in a kernel regression

    def distances(self, difference: Difference) -> np.ndarray:
        """Both maps, (2, rows, columns), as multiples of `usual`."""
        likeness = kernel(difference.direction, self.examples) @ self.gains
        patch = difference.patch * (1 + likeness.clip(0, 1)) / self.usual[0]
        layout = difference.layout / self.usual[1]
        return np.stack([patch + _LAYOUT_SHARE * (layout - patch), layout])

    def heat(self, difference: Difference) -> np.ndarray:
        """(rows, columns). The more good parts vary in layout, the less position counts."""
        patch, layout = (self.distances(difference) - 1) / self.spread[:, None, None]
        layout = np.minimum(layout, _LAYOUT_WEIGHT * layout)
        return 1 + _HEAT_PER_DEVIATION * np.maximum(patch, layout)


class Comparer:
    """Measures how a picture differs from the good parts in a Memory."""

    def __init__(self, memory: Memory, grid: Grid) -> None:
        patches, layouts = memory.patches.astype(np.float32), memory.layouts.astype(np.float32)
        self._memory, self._grid = memory._replace(patches=patches, layouts=layouts), grid
        # With a 1 after each query, one product ranks all patches by their distance.
        keys = patches @ memory.axes[PATCH_BLOCKS]
        self._keys = np.concatenate([keys, np.square(keys).sum(3, keepdims=True) / -2], 3)

    def compare(self, cells: Cells, without: Sequence[int] = ()) -> Difference:
        """`without` are the numbers of good photos to leave out."""
        memory = self._memory
        features = standardised(cells.features, memory.centre, memory.spread)
        reduced = features @ memory.axes[:, None]
        weight = (np.maximum(cells.contrast, memory.contrast) + _NOISE) ** _CONTRAST_POWER
        weight *= memory.weight
        residuals = self._residuals(features[PATCH_BLOCKS], reduced[PATCH_BLOCKS], without)
        lengths = np.sqrt(np.einsum("...d,...d", residuals, residuals))
        residuals /= lengths[..., None] + 1e-6
        patch = lengths * weight
        patch -= _FORGIVEN * np.median(patch)
        return Difference(patch, self._layout_distances(reduced, without) * weight, residuals)

    def _residuals(
        self, features: np.ndarray, reduced: np.ndarray, without: Sequence[int]
    ) -> np.ndarray:
        """Each cell's features less the mean of its tile's nearest good patches, block by block."""
        residuals, memory = np.moveaxis(features, 0, 2).copy(), self._memory
        for tile, block in np.ndindex(memory.patches.shape[:2]):
            window = self._grid.windows()[tile]
            queries = reduced[block][window].reshape(-1, reduced.shape[-1])
            keys, patches = self._keys[tile, block], memory.patches[tile, block]
            if len(without):
                kept = ~np.isin(memory.patch_photos[tile, block], without)
                keys, patches = keys[kept], patches[kept]
            nearness = np.pad(queries, ((0, 0), (0, 1)), constant_values=1) @ keys.T
            total = np.add.reduce([patches[numbers] for numbers in _largest(nearness)])
            residuals[(*window, block)] -= total.reshape(*self._grid.cells, -1) / _NEIGHBOURS
        return residuals.reshape(*self._grid.shape, -1)

    def _layout_distances(self, reduced: np.ndarray, without: Sequence[int]) -> np.ndarray:
        """What is left at each cell after a ridge regression on the good layouts."""
        memory = self._memory
        layout = layout_of(reduced) - memory.mean_layout
        likeness = memory.layouts @ layout.ravel() / memory.layout_norm + np.float64(INTERCEPT)
        shares = (inverse_without(memory.layout_inverse, without) @ likeness).astype(np.float32)
        return np.linalg.norm(layout - (shares @ memory.layouts).reshape(layout.shape), axis=2)


def _largest(rows: np.ndarray, at_once: int = 32) -> np.ndarray:
    """The columns of each row's largest values, (neighbours, rows). It overwrites those values."""
    found = np.empty((_NEIGHBOURS, len(rows)), int)
    for start in range(0, len(rows), at_once):  # so few that they stay in the processor's cache
        some = rows[start : start + at_once]
        for columns in found[:, start : start + at_once]:
            some[np.arange(len(some)), some.argmax(1, out=columns)] = -np.inf
    return found


def standardised(features: np.ndarray, centre: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """`Cells.features`, centred and scaled so that every block counts alike."""
    return (features - centre[:, None, None]) / spread[:, None, None, None]


def layout_of(reduced: np.ndarray) -> np.ndarray:
    """The leading components of all blocks, side by side, and averaged over 3 x 3 cells."""
    leading = np.concatenate(list(reduced[..., :_LAYOUT_AXES]), 2)
    return cv2.blur(leading, (3, 3), borderType=cv2.BORDER_REFLECT)


def kernel(directions: np.ndarray, others: np.ndarray) -> np.ndarray:
    """How alike unit vectors are, from near 0 to 1: the last axis is replaced by `others`."""
    return np.exp(_SHARPNESS * (np.tensordot(directions, others, (-1, 1)) - 1))


def inverse_without(inverse: np.ndarray, without: Sequence[int]) -> np.ndarray:
    """Given a matrix's inverse: that with some rows and columns removed, padded with zeros."""
    rows = inverse[list(without)]
    return inverse - rows.T @ np.linalg.solve(rows[:, list(without)], rows)


def score_of(heat: np.ndarray | float) -> np.ndarray:
    """Heat as a score from 0 to 1. A usual good part has 0.5, and none has 0."""
    return 1 - 1 / (np.maximum(heat, 0.01) + 1)

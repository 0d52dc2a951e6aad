"""Describes each cell of a picture by DINOv2's features and by its contrast."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple, Self

import cv2
import numpy as np

from aoi.pipeline.inference.runner import Session

CELL = 14  # px of the network's input
BLOCKS = 2, 4, 6, 8  # of the network's 12; later ones cost time and found no more faults
_TILE = 32  # cells; attention costs the square of the area, so a larger picture is cut into tiles


@dataclass(frozen=True)
class Grid:
    """The cells of a picture, as (down, across): so many `tiles`, each with so many `cells`."""

    tiles: tuple[int, int]
    cells: tuple[int, int]

    @classmethod
    def of(cls, size: Sequence[int], side: int) -> Self:
        """For a picture of `size` (width, height) that is seen with `side` squared pixels."""
        wanted = np.array(size[::-1]) * side / CELL / np.sqrt(np.prod(size))
        is_small = wanted.prod() <= _TILE**2 + 1
        down, across = (1, 1) if is_small else np.ceil(wanted / _TILE).astype(int).tolist()
        rows, columns = np.maximum(wanted / (down, across), 2).round().astype(int).tolist()
        return cls((down, across), (rows, columns))

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of cells in the whole picture."""
        return self.tiles[0] * self.cells[0], self.tiles[1] * self.cells[1]

    def windows(self, unit: int = 1) -> list[tuple[slice, slice]]:
        """The rows and columns of each tile, in an array that has `unit` of them for a cell."""
        down, across = (
            [slice(n * cells * unit, (n + 1) * cells * unit) for n in range(tiles)]
            for tiles, cells in zip(self.tiles, self.cells)
        )
        return list(product(down, across))

    def fit(self, pixels: np.ndarray) -> np.ndarray:
        """A picture resized to these cells."""
        height, width = (CELL * count for count in self.shape)
        method = cv2.INTER_AREA if width < pixels.shape[1] else cv2.INTER_CUBIC
        return cv2.resize(pixels, (width, height), interpolation=method)


class Cells(NamedTuple):
    """What the model sees of one picture."""

    features: np.ndarray  # (blocks, rows, columns, 384)
    contrast: np.ndarray  # (rows, columns), the strongest edge in grey levels


def describe(pixels: np.ndarray, grid: Grid, network: Session) -> Cells:
    """The cells of a BGR picture that `grid.fit` has resized."""
    features = np.empty((len(BLOCKS), *grid.shape, 384), np.float32)
    for cells, window in zip(grid.windows(), grid.windows(CELL)):
        for block, tokens in zip(features, network(pixels=np.ascontiguousarray(pixels[window]))):
            block[cells] = tokens[0, 1:].reshape(*grid.cells, -1)
    half = cv2.resize(pixels, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    edges = cv2.morphologyEx(half, cv2.MORPH_GRADIENT, np.ones((3, 3)))
    contrast = edges.reshape(grid.shape[0], CELL // 2, grid.shape[1], -1).max(1).max(2)
    return Cells(features, contrast.astype(np.float32))

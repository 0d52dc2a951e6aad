"""Uniform cubic B-splines in two dimensions: their basis, and penalised least squares on it."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from aoi.pipeline.system.blas import scipy_linalg, single_threaded_blas

DEGREE = 3
_SUPPORT = DEGREE + 1  # control points along each axis that a position depends on
_BATCH = 256  # points, few enough for their terms to stay in the CPU cache
_MOST_DENSE = 200  # unknowns up to which NumPy solves it, since importing SciPy takes 0.2 s


def basis_weights(at: np.ndarray, length: float, controls: int) -> tuple[np.ndarray, np.ndarray]:
    """Evaluate the basis of a spline over [0, length] with `controls` control points.

    Returns, for each of the (n,) positions, the indices of its four control points and their
    weights, both (n, 4). A position outside the interval counts as its nearest end.
    """
    spans = controls - DEGREE
    position = np.clip(at / length, 0, 1) * spans
    first = np.minimum(position.astype(int), spans - 1)
    t = position - first
    weights = [(1 - t) ** 3, (3 * t - 6) * t * t + 4, ((3 - 3 * t) * t + 3) * t + 1, t**3]
    return first[:, None] + np.arange(_SUPPORT), np.stack(weights, axis=-1) / 6


@dataclass(frozen=True)
class Basis:
    """The design matrix B of a (rows, columns) control grid, for n points.

    Each point is a weighted sum of k control points. Their `indices` in the flattened grid and
    their `weights` are both (n, k). All rows of `indices` are one pattern, shifted.
    """

    shape: tuple[int, int]
    indices: np.ndarray
    weights: np.ndarray

    @classmethod
    def at(cls, points: np.ndarray, size: tuple[int, int], shape: tuple[int, int]) -> "Basis":
        """Evaluate the basis at (n, 2) points (x, y) of an image of `size` (width, height)."""
        rows, down = basis_weights(points[:, 1], size[1], shape[0])
        columns, across = basis_weights(points[:, 0], size[0], shape[1])
        indices = rows[:, :, None] * shape[1] + columns[:, None]
        weights = down[:, :, None] * across[:, None]
        return cls(shape, indices.reshape(-1, _SUPPORT**2), weights.reshape(-1, _SUPPORT**2))

    def evaluate(self, control_points: np.ndarray) -> np.ndarray:
        """Return the (n, 2) values of the spline with (rows, columns, 2) control points."""
        return (self.weights[:, None] @ control_points.reshape(-1, 2).take(self.indices, 0))[:, 0]

    def fit(
        self, values: np.ndarray, information: np.ndarray, *, stiffness: float, tension: float
    ) -> np.ndarray:
        """Fit (rows, columns, 2) control points to (n, 2) values by penalised least squares.

        `information` (n, 2, 2) weights each residual. As in a P-spline, `stiffness` weights the
        control points' squared second differences, and `tension` their first differences.
        """
        band = self._normal_matrix(information)
        entries, penalty = _penalty(self.shape, stiffness, tension)
        band.flat[entries] += penalty
        unknowns = _unknowns(self.shape)
        terms = np.einsum("nk,na->nka", self.weights, np.einsum("nab,nb->na", information, values))
        right_side = np.bincount(unknowns[self.indices].ravel(), terms.ravel(), unknowns.size)
        return _solve(band, right_side)[unknowns].reshape(*self.shape, 2)

    def _normal_matrix(self, information: np.ndarray) -> np.ndarray:
        """B' W B for the (n, 2, 2) weights W. Entry [i, d] couples the unknowns i and i + d."""
        unknowns, width = _unknowns(self.shape), 2 * (DEGREE * min(self.shape) + _SUPPORT)
        pattern = (unknowns[self.indices[0]] - unknowns[self.indices[0, 0], 0]).ravel()
        a, b = np.nonzero(pattern[:, None] <= pattern)  # each pair of a point's unknowns
        offsets = pattern[a] * width + pattern[b] - pattern[a]
        band = np.zeros(unknowns.size * width)
        for start in range(0, len(self.indices), _BATCH):
            batch = slice(start, start + _BATCH)
            weights, blocks = self.weights[batch].T, information[batch].reshape(-1, 4).T
            terms = weights[a // 2] * weights[b // 2] * blocks[a % 2 * 2 + b % 2]
            entries = offsets[:, None] + unknowns[self.indices[batch, 0], 0] * width
            np.add.at(band, entries.ravel(), terms.ravel())
        return band.reshape(-1, width)


def _unknowns(shape: tuple[int, int]) -> np.ndarray:
    """The index in the linear system of each control point's x and y, (rows * columns, 2).

    They are numbered along the grid's shorter side first, which keeps the matrix's band narrow.
    """
    numbers = np.arange(shape[0] * shape[1]).reshape(
        shape, order="F" if shape[0] < shape[1] else "C"
    )
    return 2 * numbers.reshape(-1, 1) + (0, 1)


@lru_cache(maxsize=4)
def _penalty(
    shape: tuple[int, int], stiffness: float, tension: float
) -> tuple[np.ndarray, np.ndarray]:
    """The normal matrix of a thin plate under tension, as flat indices and their values."""
    # Weights by the order of the difference in (y, x). (0, 0) is a ridge, for a unique solution.
    costs = {(2, 0): stiffness, (1, 1): 2 * stiffness, (0, 2): stiffness}
    costs |= {(1, 0): tension, (0, 1): tension, (0, 0): tension / 100}
    grid, band = np.arange(shape[0] * shape[1]).reshape(shape), np.zeros(())
    for orders, cost in costs.items():
        kernel = np.outer(*(np.diff(np.eye(order + 1), order) for order in orders))
        indices = sliding_window_view(grid, kernel.shape).reshape(-1, kernel.size)
        differences = Basis(shape, indices, np.broadcast_to(kernel.ravel(), indices.shape))
        band = band + differences._normal_matrix(np.tile(cost * np.eye(2), (len(indices), 1, 1)))
    return np.flatnonzero(band), band[band != 0]


def _solve(band: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    """Solve a positive definite system that is stored as `Basis._normal_matrix` gives it."""
    if len(band) <= _MOST_DENSE:
        dense = np.zeros((len(band), len(band)))
        rows, offsets = np.nonzero(band)
        dense[rows, rows + offsets] = dense[rows + offsets, rows] = band[rows, offsets]
        return np.linalg.solve(dense, right_side)
    linalg = scipy_linalg()
    with single_threaded_blas():
        return linalg.solveh_banded(band.T, right_side, overwrite_ab=True, lower=True)

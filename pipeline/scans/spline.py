"""Uniform cubic B-splines in two dimensions: their basis, and penalised least squares on it.

A control point shares data only with those up to three rows and columns away. The normal matrix
is therefore stored as a *stencil* of shape (rows, columns, 4, 7, 2, 2): entry [r, c, i, j] is the
2 x 2 block that couples control point (r, c) with (r + i, c + j - 3). Symmetry gives the rest.
"""

from collections import deque
from dataclasses import dataclass
from functools import lru_cache
from itertools import combinations_with_replacement, islice

import cv2
import numpy as np

DEGREE = 3
_SUPPORT = DEGREE + 1  # control points along each axis that a position depends on
_BAND = 2 * DEGREE + 1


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
    """The tensor-product basis of a (rows, columns) control grid at n points. Arrays are (n, 4)."""

    shape: tuple[int, int]
    rows: np.ndarray
    row_weights: np.ndarray
    columns: np.ndarray
    column_weights: np.ndarray

    @classmethod
    def at(cls, points: np.ndarray, size: tuple[int, int], shape: tuple[int, int]) -> "Basis":
        """Evaluate the basis at (n, 2) points (x, y) of an image of `size` (width, height)."""
        return cls(
            shape,
            *basis_weights(points[:, 1], size[1], shape[0]),
            *basis_weights(points[:, 0], size[0], shape[1]),
        )

    def evaluate(self, control_points: np.ndarray) -> np.ndarray:
        """Return the (n, 2) values of the spline with (rows, columns, 2) control points."""
        near = control_points[self.rows[:, :, None], self.columns[:, None, :]]
        return np.einsum("nr,nc,nrck->nk", self.row_weights, self.column_weights, near)

    def fit(
        self, values: np.ndarray, information: np.ndarray, *, stiffness: float, tension: float
    ) -> np.ndarray:
        """Fit (rows, columns, 2) control points to (n, 2) values by penalised least squares.

        `information` (n, 2, 2) weights each residual. As in a P-spline, `stiffness` weights the
        control points' squared second differences, and `tension` their first differences.
        """
        if self.shape[1] > self.shape[0]:  # the solver's time is cubic in the length of a row
            transposed = Basis(
                self.shape[::-1], self.columns, self.column_weights, self.rows, self.row_weights
            )
            fitted = transposed.fit(values, information, stiffness=stiffness, tension=tension)
            return np.ascontiguousarray(fitted.swapaxes(0, 1))
        stencil = self._normal_matrix(information)
        for axis in (0, 1):
            stencil[..., axis, axis] += _penalty(self.shape, stiffness, tension)
        return _solve(stencil, self._right_side(np.einsum("nab,nb->na", information, values)))

    def _normal_matrix(self, information: np.ndarray) -> np.ndarray:
        """Accumulate the stencil of B' W B, for the design matrix B and the weights W."""
        rows, columns = self.shape
        offsets = self.columns[:, None, :] - self.columns[:, :, None] + DEGREE
        cells = (self.rows[:, :1, None] * columns + self.columns[:, :, None]) * _BAND + offsets
        entries = (4 * cells[..., None] + np.arange(4)).ravel()  # of the 2 x 2 blocks
        blocks = np.einsum("ni,nj,nab->nijab", *[self.column_weights] * 2, information)
        stencil = np.zeros((rows, columns, _SUPPORT, _BAND, 2, 2))
        spans = stencil[: rows - DEGREE, :, 0]  # sums are gathered by a point's first control row
        for upper, lower in combinations_with_replacement(range(_SUPPORT), 2):
            weight = self.row_weights[:, upper] * self.row_weights[:, lower]
            terms = blocks * weight[:, None, None, None, None]
            sums = np.bincount(entries, terms.ravel(), spans.size).reshape(spans.shape)
            stencil[upper : upper + len(spans), :, lower - upper] += sums
        return stencil

    def _right_side(self, weighted_values: np.ndarray) -> np.ndarray:
        """Accumulate B' v for (n, 2) values v, as (rows, columns, 2)."""
        rows, columns = self.shape
        cells = self.rows[:, :, None] * columns + self.columns[:, None, :]
        terms = np.einsum("nr,nc,na->anrc", self.row_weights, self.column_weights, weighted_values)
        sums = [np.bincount(cells.ravel(), axis.ravel(), rows * columns) for axis in terms]
        return np.stack(sums, axis=-1).reshape(rows, columns, 2)


@lru_cache(maxsize=4)
def _penalty(shape: tuple[int, int], stiffness: float, tension: float) -> np.ndarray:
    """Return the (rows, columns, 4, 7) stencil of a thin plate under tension."""

    def bands(count: int, order: int) -> np.ndarray:
        difference = np.diff(np.eye(count), order, axis=0)
        gram = np.pad(difference.T @ difference, ((0, 0), (DEGREE, DEGREE)))
        return np.take_along_axis(gram, np.arange(count)[:, None] + np.arange(_BAND), axis=1)

    # By the order of the difference down and across. The last is a ridge, for a unique solution.
    costs = {(2, 0): stiffness, (1, 1): 2 * stiffness, (0, 2): stiffness}
    costs |= {(1, 0): tension, (0, 1): tension, (0, 0): tension / 100}
    stencil = np.zeros((*shape, _SUPPORT, _BAND))
    for (down, across), cost in costs.items():
        factors = bands(shape[0], down)[:, DEGREE:], bands(shape[1], across)
        stencil += cost * np.einsum("ri,cj->rcij", *factors)
    return stencil


def _solve(stencil: np.ndarray, right_side: np.ndarray) -> np.ndarray:
    """Solve a positive definite system by banded block elimination, one grid row to a block."""
    rows, columns = stencil.shape[:2]
    block = 2 * columns
    solution = np.zeros((rows + DEGREE, block))
    solution[:rows] = right_side.reshape(rows, block)
    neighbours = np.arange(columns)[:, None] + np.arange(_BAND) - DEGREE
    column, offset = np.nonzero((neighbours >= 0) & (neighbours < columns))

    def block_row(row: int) -> np.ndarray:
        """Expand the diagonal block of `row`, and the three to its right, to a dense matrix."""
        dense = np.zeros((columns, 2, _SUPPORT, columns, 2))
        as_stencil = dense.transpose(0, 2, 3, 1, 4)
        as_stencil[column, :, column + offset - DEGREE] = stencil[row, column, :, offset]
        return dense.reshape(block, -1)

    upcoming = map(block_row, range(rows))
    active = deque(islice(upcoming, DEGREE))
    multipliers = np.empty((rows, block, DEGREE * block))
    for row in range(rows):
        active.extend(islice(upcoming, 1))
        pivot_row = active.popleft()
        _, inverse = cv2.invert(pivot_row[:, :block], flags=cv2.DECOMP_CHOLESKY)
        coupling = pivot_row[:, block:]
        np.matmul(inverse, coupling, out=multipliers[row])
        solution[row] = inverse @ solution[row]
        solution[row + 1 : row + _SUPPORT] -= (solution[row] @ coupling).reshape(DEGREE, block)
        for start, later in zip(range(0, DEGREE * block, block), active):
            update = coupling[:, start : start + block].T @ multipliers[row, :, start:]
            later[:, : update.shape[1]] -= update
    for row in reversed(range(rows)):
        solution[row] -= multipliers[row] @ solution[row + 1 : row + _SUPPORT].ravel()
    return solution[:rows].reshape(rows, columns, 2)

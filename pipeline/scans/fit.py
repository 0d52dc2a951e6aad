"""Fits a smooth warp to matched points, unmoved by the matches that are wrong."""

import math
from functools import lru_cache

import numpy as np
from scipy import sparse
from scipy.linalg import solveh_banded

from aoi.pipeline.scans.patches import Matches
from aoi.pipeline.scans.warp import Warp, spline_weights

_MAX_SPANS = 64 * 64
_ROUNDS = 3


def fit_warp(
    matches: Matches, start: Warp, *, spacing: float, stiffness: float, hold: float = 0.01
) -> Warp:
    """An affine map, then a spline with knots `spacing` apart, through the matches.

    The spline pays for curvature, so a region with no matches continues its neighbours' fit.
    `hold` is the weight, in matches, of the belief that `start` has the right turn and scale.
    """
    if not len(matches.template):
        return start
    affine = _fit_affine(matches, start, hold)
    residual = matches.scan - matches.template @ affine[:, :2].T - affine[:, 2]
    spacing = max(spacing, math.sqrt(math.prod(start.size) / _MAX_SPANS))
    columns, rows = (max(1, round(side / spacing)) + 3 for side in start.size)
    column, across = spline_weights(matches.template[:, 0], start.size[0], columns - 3)
    row, down = spline_weights(matches.template[:, 1], start.size[1], rows - 3)
    # Numbering the control points along the shorter side keeps the matrix's band narrow.
    numbers = np.arange(rows * columns).reshape(
        (rows, columns), order="C" if rows > columns else "F"
    )
    four, count = np.arange(4), len(residual)
    near = numbers[(row[:, None] + four)[:, :, None], (column[:, None] + four)[:, None, :]]
    weights = down[:, :, None] * across[:, None, :]
    basis = sparse.csr_array(
        (weights.ravel(), near.ravel(), np.arange(count + 1) * 16), (count, numbers.size)
    )
    design = sparse.kron(basis, sparse.eye_array(2), format="csr")
    penalty = _penalty(max(rows, columns), min(rows, columns), stiffness, hold / 20)

    miss = matches.scan - start.to_scan(matches.template)
    miss -= np.median(miss, axis=0)
    for _ in range(_ROUNDS):
        blocks = matches.firmness * _trust(miss, matches.firmness)[:, None, None]
        firm = sparse.bsr_array((blocks, np.arange(count), np.arange(count + 1))).tocsr()
        weighted = design.T @ firm
        controls = _solve(weighted @ design + penalty, weighted @ residual.ravel())
        miss = residual - (design @ controls).reshape(-1, 2)
    return Warp(start.size, affine, controls.reshape(-1, 2)[numbers])


def _fit_affine(matches: Matches, start: Warp, hold: float) -> np.ndarray:
    """The change to `start` that the matches call for; what they leave open stays as it was."""
    half = np.array(start.size) / 2
    terms = np.column_stack([(matches.template - half) / half, np.ones(len(matches.template))])
    residual = matches.scan - matches.template @ start.affine[:, :2].T - start.affine[:, 2]
    miss = residual - np.median(residual, axis=0)
    for _ in range(_ROUNDS):
        firm = matches.firmness * _trust(miss, matches.firmness)[:, None, None]
        normal = np.einsum("nab,ni,nj->aibj", firm, terms, terms).reshape(6, 6)
        target = np.einsum("nab,nb,ni->ai", firm, residual, terms).ravel()
        belief = np.diag([hold, hold, 0.01] * 2)
        change = np.linalg.solve(normal + belief, target).reshape(2, 3)
        miss = residual - terms @ change.T
    return start.affine + np.column_stack(
        [change[:, :2] / half, change[:, 2] - change[:, :2].sum(1)]
    )


def _trust(miss: np.ndarray, firmness: np.ndarray) -> np.ndarray:
    squared = np.maximum(np.einsum("na,nab,nb->n", miss, firmness, miss), 0)
    return 1 / (1 + squared / (25 * np.median(squared) + 0.05)) ** 2


@lru_cache(maxsize=4)
def _penalty(long: int, short: int, stiffness: float, tension: float) -> sparse.csr_array:
    """Curvature costs `stiffness` and slope costs `tension`, so the far field levels out."""

    def differences(count: int, order: int) -> sparse.csr_array:
        step = np.diff(np.eye(count), order, axis=0)
        return sparse.csr_array(step.T @ step)

    costs = {(2, 0): stiffness, (1, 1): 2 * stiffness, (0, 2): stiffness}
    costs |= {(1, 0): tension, (0, 1): tension, (0, 0): tension / 100}
    plate = sum(
        cost * sparse.kron(differences(long, a), differences(short, b))
        for (a, b), cost in costs.items()
    )
    return sparse.kron(plate, sparse.eye_array(2), format="csr")


def _solve(matrix: sparse.csr_array, target: np.ndarray) -> np.ndarray:
    lower = sparse.tril(matrix, format="coo")
    band = np.zeros(((lower.row - lower.col).max() + 1, len(target)), order="F")
    band[lower.row - lower.col, lower.col] = lower.data
    return solveh_banded(band, target, lower=True, overwrite_ab=True, check_finite=False)

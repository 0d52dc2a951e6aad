"""Fits a warp to matched points by iteratively reweighted least squares (IRLS)."""

import math

import numpy as np

from aoi.pipeline.geometry.spline import DEGREE, Basis
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.tasks.defects.registration.patches import Matches

_MAX_SPANS = 64 * 64  # cells of the control grid, which bounds the solver's time and memory

# Set by hand. Weights are in matches: 1 counts as much as one perfect match.
WEAK_PRIOR = 0.01
_PRIOR_TO_TENSION = 20  # ratio of the affine prior's weight to the spline's tension
_IRLS_ITERATIONS = 3
_OUTLIER_SCALE = 5  # median residuals, at which a match keeps a quarter of its weight
_MIN_SQUARED_SCALE = 0.05  # px squared


def fit_warp(
    matches: Matches,
    start: Warp,
    *,
    spacing: float,
    stiffness: float,
    prior_weight: float = WEAK_PRIOR,
) -> Warp:
    """Fit an affine map, then a cubic B-spline with knots `spacing` px apart to its residuals.

    `stiffness` penalises the spline's curvature, so a region without matches continues the fit of
    its neighbours. `prior_weight` pulls the rotation and the scale towards those of `start`.
    """
    if not len(matches.template):
        return start
    affine = _fit_affine(matches, start, prior_weight)
    displacement = matches.scan - matches.template @ affine[:, :2].T - affine[:, 2]
    spacing = max(spacing, math.sqrt(math.prod(start.size) / _MAX_SPANS))
    columns, rows = (max(1, round(side / spacing)) + DEGREE for side in start.size)
    basis = Basis.at(matches.template, start.size, (rows, columns))

    residual = matches.scan - start.to_scan(matches.template)
    residual -= np.median(residual, axis=0)
    for _ in range(_IRLS_ITERATIONS):
        control_points = basis.fit(
            displacement,
            _reweighted(matches, residual),
            stiffness=stiffness,
            tension=prior_weight / _PRIOR_TO_TENSION,
        )
        residual = displacement - basis.evaluate(control_points)
    return Warp(start.size, affine, control_points)


def _fit_affine(matches: Matches, start: Warp, prior_weight: float) -> np.ndarray:
    """Fit a (2, 3) affine map. What the matches leave undetermined stays as in `start`."""
    half = np.array(start.size) / 2
    design = np.column_stack([(matches.template - half) / half, np.ones(len(matches.template))])
    displacement = matches.scan - matches.template @ start.affine[:, :2].T - start.affine[:, 2]
    residual = displacement - np.median(displacement, axis=0)
    prior = np.diag([prior_weight, prior_weight, WEAK_PRIOR] * 2)
    for _ in range(_IRLS_ITERATIONS):
        weights = _reweighted(matches, residual)
        normal = np.einsum("nab,ni,nj->aibj", weights, design, design).reshape(6, 6)
        right_side = np.einsum("nab,nb,ni->ai", weights, displacement, design).ravel()
        update = np.linalg.solve(normal + prior, right_side).reshape(2, 3)
        residual = displacement - design @ update.T
    shift = update[:, 2] - update[:, :2].sum(1)
    return start.affine + np.column_stack([update[:, :2] / half, shift])


def _reweighted(matches: Matches, residual: np.ndarray) -> np.ndarray:
    """Scale the (n, 2, 2) information matrices by Geman-McClure weights, which mute outliers."""
    squared = np.maximum(matches.squared_distance(residual), 0)
    squared_scale = _OUTLIER_SCALE**2 * np.median(squared) + _MIN_SQUARED_SCALE
    return matches.information_matrix * (1 / (1 + squared / squared_scale) ** 2)[:, None, None]

"""Fits a warp to matched points by iteratively reweighted least squares (IRLS)."""

import math

import cv2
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
_FEWEST_FOR_PERSPECTIVE = 8  # matches
_FLAT_ENOUGH, _PERSPECTIVE_GAIN = 0.5, 3  # px squared of error; times less that a homography leaves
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
    spacing = max(spacing, math.sqrt(math.prod(start.size) / _MAX_SPANS))
    columns, rows = (max(1, round(side / spacing)) + DEGREE for side in start.size)
    basis = Basis.at(matches.template, start.size, (rows, columns))
    # The penalties would pull a view in perspective towards an affine map, so they spare that part.
    base = Warp(start.size, affine, np.zeros((rows, columns, 2)))
    if (homography := _perspective(matches, affine)) is not None:
        base = warp_of(homography, start.size, (rows, columns))
    displacement = matches.scan - base.to_scan(matches.template)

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
    return Warp(start.size, base.affine, base.control_points + control_points)


def _perspective(matches: Matches, affine: np.ndarray) -> np.ndarray | None:
    """A homography that fits the matches far better than `affine` does, if there is one."""
    if len(matches.template) < _FEWEST_FOR_PERSPECTIVE:
        return None

    def error(matrix: np.ndarray) -> float:
        residual = matches.scan - cv2.perspectiveTransform(matches.template[None], matrix)[0]
        return float(np.quantile(matches.squared_distance(residual), 0.75))

    if (flat := error(np.vstack([affine, (0, 0, 1)]))) < _FLAT_ENOUGH:
        return None
    found = cv2.findHomography(matches.template, matches.scan, cv2.LMEDS)[0]
    return found if found is not None and _PERSPECTIVE_GAIN * error(found) < flat else None


def warp_of(homography: np.ndarray, size: tuple[int, int], shape: tuple[int, int] = (7, 7)) -> Warp:
    """The warp that follows a (3, 3) perspective map over a template of `size`.

    It has (rows, columns) control points, as `shape` says.
    """
    axes = (np.linspace(0, side, 2 * n) for side, n in zip(size, shape[::-1]))
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    targets = cv2.perspectiveTransform(points[None], homography)[0]
    design = np.column_stack([points, np.ones(len(points))])
    affine = np.linalg.lstsq(design, targets)[0].T
    basis = Basis.at(points, size, shape)
    weights = np.tile(np.eye(2), (len(points), 1, 1))
    bend = basis.fit(targets - design @ affine.T, weights, stiffness=1e-6, tension=1e-6)
    return Warp(size, affine, bend)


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

"""Registers a scan to its template, coarse to fine, or says why it cannot be done."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import cv2
import numpy as np

from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.raster import Raster
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.registration import coarse
from aoi.pipeline.tasks.defects.registration.any_scale import Start, starts_at_any_scale
from aoi.pipeline.tasks.defects.registration.fit import WEAK_PRIOR, fit_warp
from aoi.pipeline.tasks.defects.registration.patches import SLIGHT_BEND, Matches, match_patches
from aoi.pipeline.tasks.defects.registration.template import PATCH, Template

# Set by hand. The tests check them on simulated scans, and benchmarks/scans.py on mosaics of
# DeepPCB's images. Lengths are in px.
_SMALL_PAIR_SIDE = 1024
_MIN_OVERVIEW_SIDE = 16
_MIN_INLIER_FRACTION = 0.6
_SURE_INLIER_FRACTION = 0.9  # at which no further search is needed
_ADVANTAGE = 0.1  # of inlier fraction, by which a later search must beat an earlier one
_IN_PLACE_RADIUS = 12
_STRONG_PRIOR = 1  # weight of the identity, in matches, for a pair that is already aligned
_MIN_TONE_FRACTION = 0.01  # with less of either tone, a template has too little to match
_SAME_GREY = 64  # grey levels within which the pixels of such a template agree with the scan's
_AGREEMENT_POWER = 8  # makes 94% of agreeing pixels the least that is accepted
_RIVAL_SCORE = 0.9  # of the best pose's score
_MIN_POSE_SCORE = 0.05
_SURE_SCORE = 0.7  # of a pose, at which no other rotation need be tried
_TIE_RATIO = 1.05
_OVERVIEW_PATCH, _OVERVIEW_STEP, _OVERVIEW_RADIUS = 40, 56, 6
_OVERVIEW_KNOT_SPACING = 80
_OVERVIEW_STIFFNESS = 0.05
_MIN_RADIUS, _MAX_RADIUS = 6, 24  # of the first search at full resolution
_LATER_RADII = (0, 4, 0, 0)  # 0 takes only the Lucas-Kanade step
_MANY_LANDMARKS = 1000
_SUBSET_FRACTION = 0.3  # of many landmarks, for the first search
_KNOT_TO_LANDMARK_SPACING = 1.1
_SUBSET_KNOT_FACTOR = 1.7
_CONVERGED_STEP = 0.5
_MAX_RESIDUAL = 2.0  # between an inlier and the fitted warp
_KNOT_SPACING = 320
_STIFFNESS = 0.01
_BLANK_CONTRAST = 0.5  # grey levels
_BLANK_NOISE_RATIO = 0.3


@dataclass(frozen=True)
class _FittedWarp:
    """A fitted warp, and how many patches the scan shows where the warp puts them."""

    warp: Warp
    inlier_fraction: float  # of the template's textured patches


def register(scan: Raster, template: Template, *, square_first: bool = False) -> Warp:
    """Find the warp from the template to the scan, to a fraction of a pixel.

    Ever wider searches are tried until one fits well. Raises InputError for a scan that is blank,
    mirrored or of another design. `square_first` saves time on a board that lies nearly square to
    the camera.
    """
    best = _FittedWarp(Warp.rigid(template.size), 0)
    if scan.size == template.size and max(scan.size) <= _SMALL_PAIR_SIDE:
        best = _register_in_place(scan, template)
        if best.inlier_fraction >= _SURE_INLIER_FRACTION:
            return best.warp

    overview = scan.shrunk(template.raster.overview_factor)
    if min(overview.shape) < _MIN_OVERVIEW_SIDE:
        raise InputError("is far smaller than its template")
    by_thumbnails = partial(_by_thumbnails, scan, overview, template)
    searches: list[Callable[[], list[_FittedWarp]]] = [
        lambda: by_thumbnails("square") if square_first else [],
        lambda: by_thumbnails("spectral"),
        lambda: [
            _descend(scan, overview, template, s) for s in starts_at_any_scale(scan, template)
        ],
        lambda: [] if best.inlier_fraction >= _MIN_INLIER_FRACTION else by_thumbnails("exhaustive"),
    ]
    for search in searches:
        for attempt in search():
            is_accepted = best.inlier_fraction >= _MIN_INLIER_FRACTION
            if attempt.inlier_fraction > best.inlier_fraction + _ADVANTAGE * is_accepted:
                best = attempt
        if best.inlier_fraction >= _SURE_INLIER_FRACTION:
            break
    if best.inlier_fraction < _MIN_INLIER_FRACTION:
        if _is_blank(overview):
            raise InputError("is blank: it shows no board")
        raise InputError("does not match its template at any scale: it is of another design")
    if np.linalg.det(best.warp.affine[:, :2]) < 0:
        raise InputError("is mirrored: the board was scanned from its other side")
    return best.warp


def refine_on_views(view: Callable[[Warp], Raster], template: Template, warp: Warp) -> Warp | None:
    """Refine a warp that is a few px off. None if the scan does not fit.

    `view` gives the scan in the template's frame under a warp, made to look like the template.
    """
    axes = (np.linspace(0, side, round(side / PATCH) + 2) for side in template.size)
    points = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    weights = np.tile(np.eye(2), (len(points), 1, 1))
    for _ in range(2):
        rest = _refine(view(warp), template, Warp.rigid(template.size), _MIN_RADIUS, False)
        both = Matches(points, warp.to_scan(rest.warp.to_scan(points)), weights, len(points))
        warp = fit_warp(both, warp, spacing=template.spacing, stiffness=_STIFFNESS)
    return warp if rest.inlier_fraction >= _MIN_INLIER_FRACTION else None


def _by_thumbnails(
    scan: Raster, overview: np.ndarray, template: Template, search: coarse.Search
) -> list[_FittedWarp]:
    """The best fit at about the template's own scale, if there is any."""
    poses = coarse.find_poses(overview, template.overview, search)
    # A nearly symmetric board has rival poses, which only full resolution can tell apart.
    min_score = max(_RIVAL_SCORE * poses[0].score, _MIN_POSE_SCORE)
    rivals = [pose for pose in poses if pose.score > min_score]
    attempts = []
    for pose in sorted(rivals, key=lambda pose: (pose.mirrored, -pose.affine[0, 0])):
        affine = coarse.rescaled(pose.affine, template.raster.overview_factor)
        start = Start(Warp.rigid(template.size, affine), pose.inverted)
        attempts.append((_descend(scan, overview, template, start), pose))
    if not attempts:
        return []
    best, pose = _best(scan, template, attempts)
    return [] if search == "square" and (pose.score < _SURE_SCORE or pose.mirrored) else [best]


def _register_in_place(scan: Raster, template: Template) -> _FittedWarp:
    """Register from the identity, for a pair that is already aligned and may be nearly blank."""
    scan_samples = scan.at(*np.meshgrid(*template.lattice)).astype(np.float32)
    tones = [scan_samples[template.bright == tone] for tone in (False, True)]
    if min(map(len, tones)) < _MIN_TONE_FRACTION * scan_samples.size:
        agreement = float(np.mean(np.abs(scan_samples - template.samples) < _SAME_GREY))
        return _FittedWarp(Warp.rigid(template.size), agreement**_AGREEMENT_POWER)
    inverted = bool(tones[0].mean() > tones[1].mean())
    identity = Warp.rigid(template.size)
    return _refine(scan, template, identity, _IN_PLACE_RADIUS, inverted, in_place=True)


def _descend(scan: Raster, overview: np.ndarray, template: Template, start: Start) -> _FittedWarp:
    """Refine a rough warp on the overviews, and then with a short search at full size."""
    (warp, inverted), factor = start, template.raster.overview_factor
    height, width = template.overview.shape
    side = min(_OVERVIEW_PATCH, width, height)
    step = max(_OVERVIEW_STEP, _KNOT_SPACING / 3 / factor)  # a few patches to each knot
    xs, ys = (
        np.linspace(0, n - side, max(2, round(n / step))).astype(int) for n in (width, height)
    )
    matches = match_patches(
        Raster(overview),
        Raster(template.overview),
        Warp(
            (width, height), coarse.rescaled(warp.affine, 1 / factor), warp.control_points / factor
        ),
        np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2),
        side=side,
        search_radius=_OVERVIEW_RADIUS,
        inverted=inverted,
    )
    template_points, scan_points = (
        (p + 0.5) * factor - 0.5 for p in (matches.template, matches.scan)
    )
    rough = fit_warp(
        Matches(template_points, scan_points, matches.information_matrix, matches.tried),
        warp,
        spacing=max(_KNOT_SPACING, _OVERVIEW_KNOT_SPACING * factor),
        stiffness=_OVERVIEW_STIFFNESS,
    )
    radius = max(_MIN_RADIUS, min(factor // 2 + 2, _MAX_RADIUS))
    fitted = _refine(scan, template, rough, radius, inverted)
    if fitted.warp.bend > SLIGHT_BEND:  # in perspective, the far corners are found only now
        return _refine(scan, template, fitted.warp, radius, inverted)
    return fitted


def _refine(
    scan: Raster,
    template: Template,
    warp: Warp,
    search_radius: int,
    inverted: bool,
    in_place: bool = False,
) -> _FittedWarp:
    """Alternate between matching full-size patches and fitting the warp, until it converges."""
    spacing = _KNOT_SPACING if in_place else _KNOT_TO_LANDMARK_SPACING * template.spacing
    prior_weight = _STRONG_PRIOR if in_place else WEAK_PRIOR
    for iteration, radius in enumerate((search_radius, *_LATER_RADII)):
        # Searching is the slow part, and on a large board a third of the patches will do at first.
        use_subset = iteration == 0 and len(template.landmarks) > _MANY_LANDMARKS
        corners = template.landmarks
        if use_subset:  # steps of the golden ratio spread the subset evenly
            corners = corners[np.arange(len(corners)) * 0.618 % 1 < _SUBSET_FRACTION]
        matches = match_patches(
            scan,
            template.raster,
            warp,
            corners,
            side=PATCH,
            search_radius=radius,
            inverted=inverted,
        )
        if matches.matched_fraction < _MIN_INLIER_FRACTION / 2:
            return _FittedWarp(warp, matches.matched_fraction)
        before = warp.to_scan(matches.template)
        warp = fit_warp(
            matches,
            warp,
            spacing=spacing * (_SUBSET_KNOT_FACTOR if use_subset else 1),
            stiffness=_STIFFNESS,
            prior_weight=prior_weight,
        )
        step = np.abs(warp.to_scan(matches.template) - before)
        # Two rounds do, unless the feed is very uneven.
        if not radius and (in_place or np.quantile(step, 0.98) < _CONVERGED_STEP):
            break
    residual = matches.scan - warp.to_scan(matches.template)
    inliers = matches.squared_distance(residual) < _MAX_RESIDUAL**2
    return _FittedWarp(warp, float(inliers.sum()) / max(matches.tried, 1))


def _best(
    scan: Raster, template: Template, attempts: list[tuple[_FittedWarp, coarse.CoarsePose]]
) -> tuple[_FittedWarp, coarse.CoarsePose]:
    """Choose the attempt whose pixels correlate best. On a symmetric board, choose the first."""
    if len(attempts) == 1:
        return attempts[0]

    def disagreement(attempt: _FittedWarp) -> float:
        u, v = attempt.warp.grid(*template.lattice)
        scan_samples = coarse.normalise_contrast(scan.at(u + 0.5, v + 0.5))
        template_samples = coarse.normalise_contrast(template.samples)
        norm = cv2.norm(scan_samples) * cv2.norm(template_samples) + 1e-9
        return 1 - abs(np.vdot(scan_samples, template_samples)) / norm

    scores = [
        disagreement(attempt) if attempt.inlier_fraction else math.inf for attempt, _ in attempts
    ]
    return next(
        pair for pair, score in zip(attempts, scores) if score <= _TIE_RATIO * min(scores) + 1e-4
    )


def _is_blank(overview: np.ndarray) -> bool:
    """Tell whether an image has no pattern beyond its noise, by differences of Gaussians."""
    grey = overview.astype(np.float32)
    fine, middle, wide = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.6, 1.5, 4))
    inner = np.s_[6:-6, 6:-6]
    pattern, noise = float((middle - wide)[inner].std()), float((grey - fine)[inner].std())
    return pattern < _BLANK_CONTRAST + _BLANK_NOISE_RATIO * noise

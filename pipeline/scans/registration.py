"""Registers a scan to its template, coarse to fine, or says why it cannot be done."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.errors import InputError
from aoi.pipeline.scans import coarse
from aoi.pipeline.scans.fit import fit_warp
from aoi.pipeline.scans.patches import Matches, match_patches
from aoi.pipeline.scans.raster import Raster
from aoi.pipeline.scans.template import PATCH, Template
from aoi.pipeline.scans.warp import Warp

_SMALL_PAIR_SIDE = 1024
_MIN_SHARE = 0.6
_MAX_MISS = 2.0  # px between a patch and the fitted warp, for the patch to count as agreeing
_KNOT_SPACING = 320
_STIFFNESS = 0.01


@dataclass(frozen=True)
class _Attempt:
    warp: Warp
    share: float  # of the template's patterned patches that the scan shows where they belong


def register(scan: Raster, template: Template) -> Warp:
    """Raises InputError for a scan that is blank, mirrored or of another design."""
    in_place = None
    if scan.size == template.size and max(scan.size) <= _SMALL_PAIR_SIDE:
        in_place = _register_in_place(scan, template)
        if in_place.share >= 0.9:
            return in_place.warp

    factor = template.raster.overview_factor
    overview = scan.shrunk(factor)
    if min(overview.shape) < 16:
        raise InputError("is far smaller than its template")
    for thorough in (False, True):
        if in_place and in_place.share >= _MIN_SHARE and thorough:
            break
        poses = coarse.find_poses(overview, template.overview, thorough=thorough)
        attempts = []
        # Rivals are near-symmetric boards, which only full resolution can tell apart.
        rivals = [pose for pose in poses if pose.score > max(0.9 * poses[0].score, 0.05)]
        for pose in sorted(rivals, key=lambda pose: (pose.mirrored, -pose.affine[0, 0])):
            rough = _bend_overview(overview, template, pose)
            attempt = _refine(
                scan, template, rough, max(6, min(factor // 2 + 2, 24)), pose.negative
            )
            attempts.append((attempt, pose))
        if not attempts:
            continue
        best, pose = _best(scan, template, attempts)
        if in_place and in_place.share >= max(_MIN_SHARE, best.share - 0.1):
            break
        if best.share >= _MIN_SHARE:
            if pose.mirrored:
                raise InputError("is mirrored: the board was scanned from its other side")
            return best.warp
    if in_place and in_place.share >= _MIN_SHARE:
        return in_place.warp
    if _is_blank(overview):
        raise InputError("is blank: it shows no board")
    raise InputError(
        "does not match its template: it is of another design, or its scale is off by more than 5%"
    )


def _register_in_place(scan: Raster, template: Template) -> _Attempt:
    """A small pair of one size is usually cut in line already, and may show almost no pattern."""
    seen = scan.at(*np.meshgrid(*template.lattice)).astype(np.float32)
    tones = [seen[template.bright == tone] for tone in (False, True)]
    if min(map(len, tones)) < 0.01 * seen.size:
        own = template.raster.at(*np.meshgrid(*template.lattice))
        return _Attempt(Warp.rigid(template.size), float(np.mean(np.abs(seen - own) < 64)) ** 8)
    negative = bool(tones[0].mean() > tones[1].mean())
    return _refine(scan, template, Warp.rigid(template.size), 12, negative, hold=1)


def _bend_overview(overview: np.ndarray, template: Template, pose: coarse.Pose) -> Warp:
    """Follow uneven feed on the overviews, so that full-size patches need search only nearby."""
    factor = template.raster.overview_factor
    height, width = template.overview.shape
    side = min(40, width, height)
    step = max(56, _KNOT_SPACING / 3 / factor)  # a few patches to each knot
    xs, ys = (
        np.linspace(0, n - side, max(2, round(n / step))).astype(int) for n in (width, height)
    )
    found = match_patches(
        Raster(overview),
        Raster(template.overview),
        Warp.rigid((width, height), pose.affine),
        np.stack(np.meshgrid(xs, ys), axis=-1).reshape(-1, 2),
        side=side,
        reach=6,
        negative=pose.negative,
    )
    template_points, scan_points = ((p + 0.5) * factor - 0.5 for p in (found.template, found.scan))
    return fit_warp(
        Matches(template_points, scan_points, found.firmness, found.tried),
        Warp.rigid(template.size, coarse.rescaled(pose.affine, factor)),
        spacing=max(_KNOT_SPACING, 80 * factor),
        stiffness=0.05,
    )


def _refine(
    scan: Raster, template: Template, warp: Warp, reach: int, negative: bool, hold: float = 0.01
) -> _Attempt:
    spacing = _KNOT_SPACING if hold >= 1 else 1.1 * template.spacing
    for nth, search in enumerate((reach, 0, 4, 0, 0)):
        # Searching is the slow part, and on a large board a third of the patches will do at first.
        sparse = nth == 0 and len(template.landmarks) > 1000
        corners = (
            template.landmarks[np.arange(len(template.landmarks)) * 0.618 % 1 < 0.3]
            if sparse
            else template.landmarks
        )
        matches = match_patches(
            scan, template.raster, warp, corners, side=PATCH, reach=search, negative=negative
        )
        if matches.share < _MIN_SHARE / 2:
            return _Attempt(warp, matches.share)
        before = warp.to_scan(matches.template)
        warp = fit_warp(
            matches, warp, spacing=spacing * (1.7 if sparse else 1), stiffness=_STIFFNESS, hold=hold
        )
        step = np.abs(warp.to_scan(matches.template) - before)
        # Two rounds do, unless the feed is very uneven.
        if not search and (hold >= 1 or np.quantile(step, 0.98) < 0.5):
            break
    miss = matches.scan - warp.to_scan(matches.template)
    agreeing = np.einsum("na,nab,nb->n", miss, matches.firmness, miss) < _MAX_MISS**2
    return _Attempt(warp, float(agreeing.sum()) / max(matches.tried, 1))


def _best(
    scan: Raster, template: Template, attempts: list[tuple[_Attempt, coarse.Pose]]
) -> tuple[_Attempt, coarse.Pose]:
    """The attempt whose pixels agree best. A tie, as on a symmetric board, goes to the first."""
    if len(attempts) == 1:
        return attempts[0]

    def disagreement(attempt: _Attempt) -> float:
        u, v = attempt.warp.grid(*template.lattice)
        seen = coarse.texture(scan.at(u + 0.5, v + 0.5))
        own = coarse.texture(template.raster.at(*np.meshgrid(*template.lattice)))
        return 1 - abs(np.vdot(seen, own)) / (cv2.norm(seen) * cv2.norm(own) + 1e-9)

    scores = [disagreement(attempt) if attempt.share else math.inf for attempt, _ in attempts]
    return next(pair for pair, score in zip(attempts, scores) if score <= 1.05 * min(scores) + 1e-4)


def _is_blank(overview: np.ndarray) -> bool:
    """Whether there is only light and noise: noise fades when blurred, and a pattern does not."""
    grey = overview.astype(np.float32)
    fine, middle, wide = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.6, 1.5, 4))
    inner = np.s_[6:-6, 6:-6]
    return float((middle - wide)[inner].std()) < 0.5 + 0.3 * float((grey - fine)[inner].std())

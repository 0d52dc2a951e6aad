"""Decides whether two photos show one design, in any pose and light.

RANSAC on ORB features (Rublee et al., 2011) lays one photo on the other. A backdrop, a fixture or
a shared component also gives matches, so the pixels between the matches must agree as well.
"""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np

from aoi.pipeline.duplicates.neighbours import rank_within
from aoi.pipeline.duplicates.spectrum import band_pass
from aoi.pipeline.images.raster import Raster

# Lengths are in px of the reduced photo. benchmarks/leaks.py measures these settings.
_PHOTO_SIDE = 800
_FEATURES = 1000
_CANDIDATES = 10_000  # corners, from which the features are chosen
_CELL = 50  # the side of a cell of the grid over which the features are spread
_MIDDLE_WEIGHT = 4  # by which a cell in the middle gets more features than one in a corner
_MIN_SIDE = 64
_THUMBNAIL_SCALE = 0.5
_MATCH_RATIO = 0.85  # of Lowe's ratio test
_TOLERANCE = 5.0  # RANSAC's reprojection error
_MIN_INLIERS = 15
_MAX_ZOOM = 3.0
_ATTEMPTS = 2  # RANSAC fits, since the first may match only the backdrop
_MIN_COVERED = 0.25  # the least share of a photo's features within the matches' convex hull
_DETAIL_SIGMAS = 1.5, 5.0  # of the band-pass filter, on the thumbnail
_PATCH = 15  # px of the thumbnail, over which detail is correlated
_REGION = 61  # px of the thumbnail; a place this large that disagrees is another product
_MIN_DETAIL = 0.3  # of the RMS contrast within that hull; flatter patches are left out
_SAME_PATCH = 0.5  # the correlation above which a patch agrees
_MIN_AGREEMENT, _MIN_REGION_AGREEMENT = 0.6, 0.2  # shares of the patches with detail


@dataclass(frozen=True)
class DesignFeatures:
    """A photo's ORB features, as (n, 2) points and (n, 32) descriptors, and a JPEG thumbnail."""

    points: np.ndarray
    descriptors: np.ndarray
    thumbnail: np.ndarray

    @classmethod
    def of(cls, raster: Raster) -> Self:
        """Reduce a photo, and find its features."""
        overview = raster.shrunk(raster.overview_factor)
        size = np.array(raster.size) * _PHOTO_SIDE / max(raster.size)
        width, height = np.maximum(size.round().astype(int), _MIN_SIDE)
        grey = cv2.resize(overview, (width, height), interpolation=cv2.INTER_AREA)
        grey = cv2.normalize(grey, grey, 0, 255, cv2.NORM_MINMAX)
        orb = cv2.ORB.create(_CANDIDATES, scoreType=cv2.ORB_FAST_SCORE, nlevels=6)
        features, descriptors = orb.compute(grey, _spread(orb.detect(grey), (width, height)))
        scale = _THUMBNAIL_SCALE
        thumbnail = cv2.resize(grey, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return cls(
            np.array([feature.pt for feature in features], np.float32).reshape(-1, 2),
            descriptors if features else np.empty((0, 32), np.uint8),
            cv2.imencode(".jpg", thumbnail, [cv2.IMWRITE_JPEG_QUALITY, 75])[1],
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Read what `to_bytes` wrote."""
        stream = io.BytesIO(data)
        return cls(np.load(stream), np.load(stream), np.load(stream))

    def to_bytes(self) -> bytes:
        """The three arrays in NumPy's format, one after the other."""
        stream = io.BytesIO()
        for array in self.points, self.descriptors, self.thumbnail:
            np.save(stream, array)
        return stream.getvalue()


def is_same_design(ours: DesignFeatures, theirs: DesignFeatures) -> bool:
    """Whether a rotation, a zoom and a slight tilt map most of one product onto the other."""
    if min(len(ours.points), len(theirs.points)) < _MIN_INLIERS:
        return False
    nearest = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(ours.descriptors, theirs.descriptors, 2)
    # One match for each of their features, or a repeated pattern would all match one place.
    matches = {a.trainIdx: a.queryIdx for a, b in nearest if a.distance < _MATCH_RATIO * b.distance}
    src, dst = ours.points[list(matches.values())], theirs.points[list(matches)]
    unexplained = ours.points
    for _ in range(_ATTEMPTS):
        if len(src) < _MIN_INLIERS:
            break
        similarity, mask = cv2.estimateAffinePartial2D(src, dst, ransacReprojThreshold=_TOLERANCE)
        if similarity is None or mask.sum() < _MIN_INLIERS:
            break
        if not 1 / _MAX_ZOOM < np.hypot(*similarity[0, :2]) < _MAX_ZOOM:
            break
        warp, inliers = _refine(similarity, src, dst)
        hull = _hull(src[inliers])
        if _holds_the_product(hull, unexplained) and _agree(ours, theirs, warp, hull):
            return True
        matched = np.isin(unexplained.view(np.complex64), src[inliers].view(np.complex64))
        unexplained, src, dst = (unexplained[~matched.ravel()], src[~inliers], dst[~inliers])
    return False


def _spread(corners: Sequence[cv2.KeyPoint], size: tuple[int, int]) -> list[cv2.KeyPoint]:
    """Choose `_FEATURES` corners evenly over a grid, with more in the middle of the photo.

    Otherwise a textured backdrop could supply all of the strongest corners.
    """
    corners = sorted(corners, key=lambda corner: (-corner.response, corner.pt, corner.octave))
    points = np.array([corner.pt for corner in corners]).reshape(-1, 2)
    cells = (points // _CELL) @ (1, _PHOTO_SIDE)
    off_centre = np.abs(2 * points / size - 1).max(1)
    priority = (rank_within(cells) + 1) * _MIDDLE_WEIGHT**off_centre
    return [corners[index] for index in np.argsort(priority, kind="stable")[:_FEATURES]]


def _refine(
    similarity: np.ndarray, src: np.ndarray, dst: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The similarity or a homography near it, whichever has more inliers, and the inlier mask."""
    warp = np.vstack([similarity, [0, 0, 1]])
    near = _errors(warp, src, dst) < 5 * _TOLERANCE
    homography, _ = cv2.findHomography(src[near], dst[near], cv2.RANSAC, _TOLERANCE)
    fits = [warp] if homography is None else [warp, homography]
    inliers = [_errors(fit, src, dst) < _TOLERANCE for fit in fits]
    return max(zip(fits, inliers), key=lambda fit: fit[1].sum())


def _errors(warp: np.ndarray, src: np.ndarray, dst: np.ndarray) -> np.ndarray:
    return np.linalg.norm(cv2.perspectiveTransform(src[None], warp)[0] - dst, axis=1)


def _hull(points: np.ndarray) -> np.ndarray:
    """The convex hull of `points`, as a boolean mask at the thumbnail's scale."""
    mask = np.zeros((round(_PHOTO_SIDE * _THUMBNAIL_SCALE),) * 2, np.uint8)
    cv2.fillConvexPoly(mask, cv2.convexHull((points * _THUMBNAIL_SCALE).astype(np.int32)), 1)
    return mask.astype(bool)


def _holds_the_product(hull: np.ndarray, features: np.ndarray) -> bool:
    """Whether the matches' `hull` holds the median point of `features`, and a quarter of them."""
    x, y = (features * _THUMBNAIL_SCALE).astype(int).T
    return bool(hull[int(np.median(y)), int(np.median(x))] and hull[y, x].mean() > _MIN_COVERED)


def _agree(
    ours: DesignFeatures, theirs: DesignFeatures, warp: np.ndarray, hull: np.ndarray
) -> bool:
    """Whether most patches within `hull` correlate under `warp`, and no large region fails to."""
    first, second = (cv2.imdecode(each.thumbnail, cv2.IMREAD_GRAYSCALE) for each in (ours, theirs))
    scale = np.diag([_THUMBNAIL_SCALE, _THUMBNAIL_SCALE, 1])
    second = cv2.warpPerspective(
        second,
        scale @ warp @ np.linalg.inv(scale),
        first.shape[::-1],
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE,
    )
    inside = hull[: first.shape[0], : first.shape[1]]
    first, second = (band_pass(grey, *_DETAIL_SIGMAS) for grey in (first, second))
    power_1, power_2, shared = (
        cv2.blur(a * b, (_PATCH, _PATCH)).clip(0)
        for a, b in ((first, first), (second, second), (first, second))
    )
    has_detail = inside & np.any(
        [power > _MIN_DETAIL**2 * power[inside].mean() for power in (power_1, power_2)], 0
    )
    agrees = has_detail & (shared > _SAME_PATCH * np.sqrt(power_1 * power_2))
    detailed, agreeing = (
        cv2.blur(mask.astype(np.float32), (_REGION, _REGION)) for mask in (has_detail, agrees)
    )
    has_exception = ((detailed > 0.5) & (agreeing < _MIN_REGION_AGREEMENT * detailed)).any()
    return bool(agrees.sum() > _MIN_AGREEMENT * has_detail.sum() and not has_exception)

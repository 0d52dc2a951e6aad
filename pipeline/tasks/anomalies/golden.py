"""Works out from good photos alone where the part is, and makes its golden picture."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.geometry.affine import Size, chain, scaling
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.anomalies.registration import Locator, Pyramid, edge_strength

CELL = 16  # px; both sides of the golden picture are multiples of it
# All set by hand. Lengths are in pixels of an overview, which has this side if it is square.
_OVERVIEW_SIDE = 256
_EDGE = 0.02  # share of the overview's range of tones, per pixel, from which a slope is an edge
_GAP = 7  # across which edges belong to one thing
_SPECK = 0.08  # share of the largest thing's area, below which a thing is dust
_MARGIN = 0.06  # share of the part's size that is seen around it
_LEAST_RANGE = 50  # grey levels, so that the noise of a bare mat has no edges
_CHANGE, _OFTEN = 0.16, 0.4  # shares of that range and of the photos, for a place to be changing
_FAR = 0.15  # share of its own size that a thing must usually travel to be followed
_WORTH_TURNING = 0.85  # share of the upright frame's area
_LEAST_MAT = 0.1  # share of the photo that must be free for there to be a mat
_CLEARLY_BETTER = 0.5  # share of the mismatch that must remain, to follow what moves


class Golden(NamedTuple):
    """The median of the registered good photos, in BGR, and a mask of the mat around the part."""

    pixels: np.ndarray
    mat: np.ndarray
    scale: float  # pixels of a photo for each of its own


def learn_golden(photos: Sequence[Pyramid], side: int) -> Golden:
    """The golden picture of `photos`, with about `side` squared pixels, or fewer if they have."""
    factor = max(1, np.sqrt(photos[0].size.prod()) / _OVERVIEW_SIDE)
    size = (photos[0].size / factor).astype(int)
    overviews = _views(photos, [scaling(factor)] * len(photos), size)
    ground = _median(overviews)
    typical = min(overviews, key=lambda overview: cv2.norm(overview, ground, cv2.NORM_L1))
    poses, within = _moving_part(photos, overviews, typical, factor) or (
        _register(photos, typical, _part(_edges(typical)), factor),
        True,
    )
    overview = _median(_views(photos, poses, size))
    part = _part(_edges(overview) & within)

    to_overview, extent = _frame_around(part)
    scale = max(1, factor * np.sqrt(extent.prod()) / side)
    size = np.maximum(np.round(extent * factor / scale / CELL), 2).astype(int) * CELL
    to_overview = chain(to_overview, scaling(scale / factor, (extent - size * scale / factor) / 2))
    affines = [chain(pose, to_overview) for pose in poses]
    locator = Locator(_median(_views(photos, affines, size)), scale)
    affines = [locator.refine(photo, affine).affine for photo, affine in zip(photos, affines)]
    mat = Pyramid(_mat(overview, part)).view(to_overview, size) > 127
    return Golden(_median(_views(photos, affines, size)), mat, float(scale))


def _moving_part(
    photos: Sequence[Pyramid], overviews: Sequence[np.ndarray], typical: np.ndarray, factor: float
) -> tuple[list[np.ndarray], np.ndarray] | None:
    """If a part moves about among fixed things, such as rails: its poses, and a mask around it.

    A label or a loose component that shifts on a fixed board must not be taken for the part, so
    the thing must have most of the photo's edges, or travel far.
    """
    edges, step = _edges(typical), _CHANGE * _range_of(typical)
    changes = np.mean([cv2.absdiff(typical, other).max(2) > step for other in overviews], 0)
    if not (moving := _things(edges & (changes > _OFTEN))).any():
        return None
    moving = _hull(moving)
    around = cv2.dilate(moving.astype(np.uint8), np.ones((_GAP, _GAP))) > 0
    if not (fixed := edges & _things(edges) & ~around).any():
        return None
    poses = _register(photos, typical, moving, factor)
    followed = _views(photos, poses, moving.shape[::-1])

    def mismatch(views: Sequence[np.ndarray], mask: np.ndarray) -> float:
        return float(np.median([cv2.absdiff(view, typical)[mask].mean() for view in views]))

    is_rigid = mismatch(followed, moving) < _CLEARLY_BETTER * mismatch(overviews, moving)
    rest_stays = mismatch(overviews, fixed) < _CLEARLY_BETTER * mismatch(followed, fixed)
    points = np.argwhere(moving)[None, :, ::-1].astype(float)
    ways = [np.hypot(*(cv2.transform(points, p / factor) - points).T).mean() for p in poses]
    is_main = np.median(ways) > _FAR * np.sqrt(moving.sum()) or fixed.sum() < edges.sum() / 2
    return (poses, around) if is_rigid and rest_stays and is_main else None


def _register(
    photos: Sequence[Pyramid], overview: np.ndarray, part: np.ndarray, factor: float
) -> list[np.ndarray]:
    """The map from `overview` to each photo that brings the mask `part` into line."""
    (x, y), (width, height) = _surroundings(part)
    locator = Locator(overview[y : y + height, x : x + width], factor)
    return [chain(locator.find(photo).affine, scaling(1, (-x, -y))) for photo in photos]


def _views(
    photos: Sequence[Pyramid], affines: Sequence[np.ndarray], size: Size
) -> list[np.ndarray]:
    return [photo.view(affine, size) for photo, affine in zip(photos, affines)]


def _median(pictures: Sequence[np.ndarray]) -> np.ndarray:
    return np.sort(np.stack(pictures, -1), kind="stable")[..., len(pictures) // 2].copy()


def _range_of(overview: np.ndarray) -> float:
    """From the darkest to the brightest tone, without glints, in grey levels."""
    return max(float(np.ptp(np.quantile(overview, [0.002, 0.998]))), _LEAST_RANGE)


def _edges(overview: np.ndarray) -> np.ndarray:
    return edge_strength(cv2.GaussianBlur(overview, (0, 0), 0.8)) > _EDGE * _range_of(overview)


def _part(edges: np.ndarray) -> np.ndarray:
    if not (part := _things(edges)).any():
        raise InputError("the good photos show no part in common; give photos of one product")
    return part


def _things(edges: np.ndarray) -> np.ndarray:
    """A mask of what `edges` outline, without dust."""
    closed = cv2.morphologyEx(edges.astype(np.uint8), cv2.MORPH_CLOSE, np.ones((_GAP, _GAP)))
    outlines = cv2.findContours(closed, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    areas = [cv2.contourArea(outline) for outline in outlines]
    least = max(_GAP**2, _SPECK * max(areas, default=0))
    large = [outline for outline, area in zip(outlines, areas) if area >= least]
    return cv2.drawContours(np.zeros_like(closed), large, -1, 1, cv2.FILLED) > 0


def _hull(mask: np.ndarray) -> np.ndarray:
    blank = np.zeros(mask.shape, np.uint8)
    return cv2.fillConvexPoly(blank, cv2.convexHull(cv2.findNonZero(mask.astype(np.uint8))), 1) > 0


def _surroundings(part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corner and the size of the box around a mask, with a margin."""
    x, y, width, height = cv2.boundingRect(part.astype(np.uint8))
    margin = round(_MARGIN * np.sqrt(width * height))
    low = np.maximum(np.array([x, y]) - margin, 0)
    return low, np.minimum(np.array([x + width, y + height]) + margin, part.shape[::-1]) - low


def _frame_around(part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The map from a frame around a mask to the mask, and the frame's size.

    It is turned with the part if that makes it much smaller.
    """
    corner, extent = _surroundings(part)
    centre, sides, turn = cv2.minAreaRect(cv2.findNonZero(part.astype(np.uint8)))
    turned = np.add(sides, 2 * _MARGIN * np.sqrt(np.prod(sides)))
    if turned.prod() > _WORTH_TURNING * extent.prod():
        return scaling(1, corner), extent
    if turned[0] < turned[1]:
        turned, turn = turned[::-1], turn - 90
    rotation = cv2.getRotationMatrix2D((0, 0), -turn, 1)[:, :2]
    return np.column_stack([rotation, centre - rotation @ turned / 2]), turned


def _mat(overview: np.ndarray, part: np.ndarray) -> np.ndarray:
    """255 outside the part's convex hull, and within it where the mat shows."""
    outside = ~_hull(part)
    if outside.mean() < _LEAST_MAT:
        return np.zeros(part.shape, np.uint8)
    tolerance = _CHANGE / 2 * _range_of(overview)
    has_its_tone = np.abs(overview - np.median(overview[outside], 0)).max(2) < tolerance
    return (outside | (has_its_tone & ~part)).astype(np.uint8) * 255

"""Finds the good board in another photo, at any angle, tilt and scale.

ORB keypoints give a rough homography. Small patches are then matched by normalised
cross-correlation, and a cubic polynomial through their shifts takes up the rest, with the lens's
distortion.
"""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.images.raster import halve
from aoi.pipeline.system.errors import InputError

# Set by hand.
_OVERVIEW_PIXELS = 1_000_000
_GOOD_KEYPOINTS, _PHOTO_KEYPOINTS = 1200, 2400
_LEAST_INLIERS = 12
_ROUGH_ERROR = 3.0  # px of the overview
_PATCHES, _PATCH_RADIUS, _SEARCH = 300, 10, 7  # how many, and px of the good board
_LEAST_CORRELATION = 0.6
_LEAST_MATCHED = 0.25  # share of the patches; a board of another design has under 0.1
_GRID = 16  # px between the points at which the map is computed
_OTHER_BOARD = "does not show the good board's design, or is too blurred to tell"


@dataclass(frozen=True)
class BoardPose:
    """The map from the good board's pixels to a photo's. Pixel centres lie at whole numbers."""

    size: tuple[int, int]  # of the good board
    homography: np.ndarray
    bend: np.ndarray  # (10, 2): the coefficients of a shift that comes before the homography

    def to_photo(self, points: np.ndarray) -> np.ndarray:
        """Map (n, 2) points."""
        bent = points + _cubic_terms(points, self.size) @ self.bend
        return cv2.perspectiveTransform(bent[None], self.homography)[0]

    def boxes_to_photo(self, boxes: np.ndarray) -> np.ndarray:
        """The upright boxes around (n, 4) mapped ones."""
        corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 2) - 0.5
        moved = self.to_photo(corners).reshape(-1, 4, 2) + 0.5
        return np.hstack([moved.min(1), moved.max(1)])

    @property
    def scale(self) -> float:
        """Photo px for each px of the good board, at its centre."""
        centre, right, below = self.to_photo(np.divide(self.size, 2) + np.eye(3, 2, -1))
        return math.sqrt(abs(np.linalg.det([right - centre, below - centre])))

    def sample(self, levels: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
        """A photo's `pyramid` in the good board's pixels, and a mask of those that it shows."""
        level = _level_for(self.scale, levels)
        columns, rows = (np.arange(-1, side // _GRID + 2) for side in self.size)
        nodes = (np.dstack(np.meshgrid(columns, rows)) + 0.5) * _GRID - 0.5
        coarse = (self.to_photo(nodes.reshape(-1, 2)) + 0.5) / 2**level - 0.5
        coarse = coarse.reshape(nodes.shape).astype(np.float32)
        within = np.s_[_GRID : _GRID + self.size[1], _GRID : _GRID + self.size[0]]
        places = cv2.resize(coarse, None, fx=_GRID, fy=_GRID)[within]
        height, width = levels[level].shape[:2]
        pixels = cv2.remap(
            levels[level], places, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE
        )
        return pixels, cv2.inRange(places, (-1, -1), (width, height))


class BoardLocator:
    """Holds the keypoints and patches of a good board's BGR `pixels`, within the mask `area`."""

    def __init__(self, pixels: np.ndarray, area: np.ndarray) -> None:
        self._grey, self._size = _grey(pixels), (pixels.shape[1], pixels.shape[0])
        self._keypoints = _keypoints(pyramid(self._grey), _GOOD_KEYPOINTS, area)[:2]
        rim = _PATCH_RADIUS + _SEARCH + 1
        inner = np.zeros_like(area)
        inner[rim:-rim, rim:-rim] = area[rim:-rim, rim:-rim]
        apart = 0.7 * math.sqrt(cv2.countNonZero(inner) / _PATCHES)
        corners = cv2.goodFeaturesToTrack(self._grey, _PATCHES, 0.01, apart, None, inner, 7)
        if corners is None or min(len(corners), len(self._keypoints[0])) < _LEAST_INLIERS:
            raise InputError("shows too little detail for photos to be registered to it")
        self._corners = corners[:, 0].astype(int)

    def locate(self, levels: list[np.ndarray]) -> BoardPose:
        """The pose of the board in a photo's `pyramid`. Raises InputError if it is not there."""
        homography = self._rough(levels)
        for _ in range(2):  # a second time only if the first fit was far off somewhere
            source, shifts = self._patch_shifts(levels, homography)
            if len(source) < _LEAST_INLIERS:
                raise InputError(_OTHER_BOARD)
            better = cv2.findHomography(source, source + shifts, cv2.LMEDS)[0]
            if better is None:
                raise InputError(_OTHER_BOARD)
            homography = homography @ better
            if np.quantile(np.abs(shifts), 0.95) < _SEARCH / 2:
                break
        left = cv2.perspectiveTransform((source + shifts)[None], np.linalg.inv(better))[0] - source
        terms, weights = _cubic_terms(source, self._size), np.ones((len(source), 1))
        for limit in (2, 1, 0.5, 0.5):  # px; least squares, reweighted by Cauchy's function
            weighted = terms * weights
            bend = np.linalg.solve(weighted.T @ terms + 0.1 * np.eye(10), weighted.T @ left)
            errors = np.linalg.norm(left - terms @ bend, axis=1, keepdims=True)
            weights = 1 / (1 + (errors / limit) ** 2)
        if (errors < 2).sum() < _LEAST_MATCHED * len(self._corners):
            raise InputError(_OTHER_BOARD)
        return BoardPose(self._size, homography, bend)

    def _rough(self, levels: list[np.ndarray]) -> np.ndarray:
        good_points, good_descriptors = self._keypoints
        points, descriptors, factor = _keypoints(levels, _PHOTO_KEYPOINTS)
        if len(points) < _LEAST_INLIERS:
            raise InputError(_OTHER_BOARD)
        matches = cv2.BFMatcher(cv2.NORM_HAMMING, True).match(good_descriptors, descriptors)
        matches = sorted(matches, key=lambda match: match.distance)
        if len(matches) < _LEAST_INLIERS:
            raise InputError(_OTHER_BOARD)
        homography, inliers = cv2.findHomography(
            good_points[[match.queryIdx for match in matches]],
            points[[match.trainIdx for match in matches]],
            cv2.USAC_PROSAC,
            _ROUGH_ERROR * factor,
            maxIters=10_000,
        )
        if homography is None or inliers.sum() < _LEAST_INLIERS:
            raise InputError(_OTHER_BOARD)
        return homography

    def _patch_shifts(
        self, levels: list[np.ndarray], homography: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """The centres of the patches that are found, and how far each is from where it belongs."""
        level = _level_for(BoardPose(self._size, homography, np.zeros((10, 2))).scale, levels)
        step, reach = 0.5**level, _PATCH_RADIUS + _SEARCH
        to_level = np.array([[step, 0, step / 2 - 0.5], [0, step, step / 2 - 0.5], [0, 0, 1]])
        grey, flags = _grey(levels[level]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        found = []
        for x, y in self._corners.tolist():
            to_window = to_level @ homography @ [[1, 0, x - reach], [0, 1, y - reach], [0, 0, 1]]
            window = cv2.warpPerspective(grey, to_window, (2 * reach + 1,) * 2, flags=flags)
            patch = cv2.getRectSubPix(self._grey, (2 * _PATCH_RADIUS + 1,) * 2, (x, y))
            scores = cv2.matchTemplate(window, patch, cv2.TM_CCOEFF_NORMED)
            _, best, _, (u, v) = cv2.minMaxLoc(scores)
            if best > _LEAST_CORRELATION and min(u, v) > 0 and max(u, v) < 2 * _SEARCH:
                across, down = (
                    _vertex(*scores[v, u - 1 : u + 2]),
                    _vertex(*scores[v - 1 : v + 2, u]),
                )
                found.append((x, y, u + across - _SEARCH, v + down - _SEARCH))
        table = np.array(found, float).reshape(-1, 4)
        return table[:, :2].copy(), table[:, 2:].copy()


def pyramid(pixels: np.ndarray) -> list[np.ndarray]:
    """An image at full size, half size and so on, down to an overview of a megapixel at most."""
    levels = [pixels]
    while math.prod(levels[-1].shape[:2]) > _OVERVIEW_PIXELS and min(levels[-1].shape[:2]) > 1:
        levels.append(halve(levels[-1]))
    return levels


def window_of(box: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns that a box covers, as far as they lie in an image."""
    x1, y1, x2, y2 = (max(round(edge), 0) for edge in box.tolist())
    return np.s_[y1:y2, x1:x2]


def mask_of(boxes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A uint8 image that is 255 within `boxes`, and 0 elsewhere."""
    mask = np.zeros(shape[:2], np.uint8)
    for box in boxes[geometry.areas(boxes) > 0]:
        mask[window_of(box)] = 255
    return mask


def _level_for(scale: float, levels: list[np.ndarray]) -> int:
    """The smallest level that has about the good board's resolution, or more."""
    return int(np.clip(math.log2(max(scale, 1)) + 0.3, 0, len(levels) - 1))


def _keypoints(
    levels: list[np.ndarray], count: int, area: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, int]:
    """Points in px of the first level, their descriptors, and how much smaller the overview is."""
    grey, factor = _grey(levels[-1]), 2 ** (len(levels) - 1)
    mask = None if area is None else cv2.resize(area, grey.shape[::-1], None, 0, 0, 0)
    orb = cv2.ORB.create(count, 1.3, 6, edgeThreshold=19, patchSize=25, fastThreshold=15)
    found, descriptors = orb.detectAndCompute(grey, mask) if min(grey.shape) > 40 else ((), grey)
    points = np.array([each.pt for each in found]).reshape(-1, 2)
    return (points + 0.5) * factor - 0.5, descriptors, factor


def _cubic_terms(points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    x, y = (2 * points / size - 1).T
    return np.column_stack([x**i * y**j for i in range(4) for j in range(4 - i)])


def _vertex(before: float, peak: float, after: float) -> float:
    """Where the parabola through three scores peaks, from the middle one."""
    return (after - before) / max(4 * peak - 2 * before - 2 * after, 1e-6)


def _grey(pixels: np.ndarray) -> np.ndarray:
    return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)


def inner(box: np.ndarray, share: float = 0.12) -> np.ndarray:
    """A box without a rim of this share of its width, where its solder and its neighbours show."""
    return geometry.grown(box, -share * geometry.sizes(box).min())

"""Finds a known part in a photo, at any turn.

Edge maps are correlated at a few pixels for each turn, and the best matches are refined by
enhanced correlation (ECC; Evangelidis and Psarakis, 2008). This needs no keypoints, so it also
serves smooth parts and those with a repeating pattern.
"""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.geometry.affine import (
    Size,
    angle_of,
    chain,
    refine_by_ecc,
    sample,
    scale_of,
    scaling,
)

TURN_STEP = 6  # degrees between the turns that are tried; ECC makes up the rest
EVERY_TURN = tuple(range(0, 360, TURN_STEP))
_COARSE_SIDE, _FINE_SIDES = 36, (56, 128)  # px: the root of the part's area in each step
_OVERHANG = 0.2  # share of the part's size by which it may lie outside the photo
_CANDIDATES = 4
_RIVAL = 0.85  # share of the best correlation from which another turn is refined too
_STRETCH = 1 / 1.25, 1.25  # beyond which ECC has run away


class Pose(NamedTuple):
    """Where a part lies. `affine`, (2, 3), maps pixels of the golden picture to the photo's."""

    affine: np.ndarray
    correlation: float

    @property
    def turn(self) -> float:
        """Degrees clockwise, from -180 to 180."""
        return angle_of(self.affine)


class Pyramid:
    """A BGR photo, which is halved as often as a view of it needs, to avoid aliasing."""

    def __init__(self, pixels: np.ndarray) -> None:
        self.size = np.array(pixels.shape[1::-1])
        self._levels = [pixels]

    def view(self, affine: np.ndarray, size: Size) -> np.ndarray:
        """A picture of `size`, whose pixels `affine` maps to the photo's."""
        level = max(0, int(np.log2(scale_of(affine)) + 0.25))
        while len(self._levels) <= level:
            self._levels.append(cv2.pyrDown(self._levels[-1]))
        return sample(self._levels[level], affine / 2**level, size, fill=None)

    def shrunk(self, factor: float) -> np.ndarray:
        """The whole photo, `factor` times smaller."""
        return self.view(scaling(factor), np.maximum(self.size / factor, 1))


def edge_strength(pixels: np.ndarray) -> np.ndarray:
    """The gradient's length in grey levels per pixel, in the channel where it is largest."""
    slopes = (cv2.Sobel(pixels, cv2.CV_32F, *order, scale=1 / 8) for order in ((1, 0), (0, 1)))
    return np.maximum.reduce(cv2.split(cv2.magnitude(*slopes)))


class Locator:
    """Finds the part of a `golden` picture in photos with `scale` times as many pixels across."""

    def __init__(self, golden: np.ndarray, scale: float) -> None:
        pyramid, side = Pyramid(golden), np.sqrt(golden.shape[0] * golden.shape[1])
        self._scale, self._coarse_factor = scale, side / _COARSE_SIDE
        self._coarse = _soft_edges(pyramid.shrunk(self._coarse_factor))
        self._fine = [(side / n, fine_detail(pyramid.shrunk(side / n))) for n in _FINE_SIDES]

    def find(self, photo: Pyramid, turns: Sequence[float] = EVERY_TURN) -> Pose:
        """The best pose near one of `turns`, in degrees. Its correlation is low if none fits."""
        factor = self._coarse_factor * self._scale
        edges = _soft_edges(photo.shrunk(factor))
        matches = sorted((self._match(edges, turn) for turn in turns), key=lambda m: -m.correlation)
        rivals = matches[:1]
        for match in matches[1:]:
            is_apart = all(turn_between(match.turn, r.turn) > 2.5 * TURN_STEP for r in rivals)
            if is_apart and match.correlation > _RIVAL * matches[0].correlation:
                rivals.append(match)
        to_coarse = scaling(1 / self._coarse_factor)
        starts = (factor * chain(rival.affine, to_coarse) for rival in rivals[:_CANDIDATES])
        return max((self.refine(photo, start) for start in starts), key=lambda p: p.correlation)

    def refine(self, photo: Pyramid, affine: np.ndarray) -> Pose:
        """Improve a pose that is a few percent of the part's size off: rigidly, then affinely."""
        correlation = 0.0
        for (factor, golden), rigid in zip(self._fine, (True, False)):
            to_photo, correlation = chain(affine, scaling(factor)), 0.0
            seen = fine_detail(photo.view(to_photo, golden.shape[::-1]))
            if fit := refine_by_ecc(
                golden,
                seen,
                scaling(1),
                iterations=20,
                tolerance=3e-4,
                rigid=rigid,
                stretch=_STRETCH,
            ):
                affine = chain(chain(to_photo, fit.affine), scaling(1 / factor))
                correlation = fit.correlation
        return Pose(affine, correlation)

    def _match(self, edges: np.ndarray, turn: float) -> Pose:
        """The best place at one turn, in the pixels of the two coarse edge maps."""
        size, part = np.array(edges.shape[::-1]), np.array(self._coarse.shape[::-1])
        rotation = cv2.getRotationMatrix2D((0, 0), -turn, 1)[:, :2]
        canvas = np.maximum(np.abs(rotation) @ size, part) + 2 * _OVERHANG * part
        to_edges = np.column_stack([rotation, size / 2 - rotation @ canvas / 2])
        upright = sample(edges, to_edges, canvas)
        # Not normalised by the photo's own contrast, which would let a bare mat match best.
        scores = cv2.matchTemplate(upright, self._coarse, cv2.TM_CCOEFF)
        x, y = cv2.minMaxLoc(scores)[3]
        seen = upright[y : y + part[1], x : x + part[0]]
        correlation = cv2.matchTemplate(seen, self._coarse, cv2.TM_CCOEFF_NORMED).item()
        return Pose(chain(to_edges, scaling(1, (x, y))), correlation)


def turn_between(a: float | np.ndarray, b: float | np.ndarray) -> np.ndarray:
    """The angle between two turns, from 0 to 180 degrees."""
    return np.abs((np.subtract(a, b) + 180) % 360 - 180)


def _soft_edges(pixels: np.ndarray) -> np.ndarray:
    """The root keeps one glint from outweighing an outline."""
    return cv2.GaussianBlur(np.sqrt(edge_strength(pixels)), (0, 0), 0.7)


def fine_detail(pixels: np.ndarray) -> np.ndarray:
    """Grey without its slow changes, which are the light's."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY).astype(np.float32)
    return grey - cv2.blur(grey, (15, 15))

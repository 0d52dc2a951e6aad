"""Looks for a part near its place, at any angle."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.geometry import affine
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.tasks.components.comparison.difference import BoardDifference
from aoi.pipeline.tasks.components.comparison.registration import inner, window_of

# Set on the train and val designs of FICS-PCB.
_ANGLES = (0,), (180,), (90, -90), (12, -12, 24, -24, 36, -36, 50, -50, 70, -70)  # tried in turn
_COARSE, _FINE = 28, 96  # the most px of a part's length, for the search and for refining it
_REACH = 0.9, 0.35  # share of its length by which a part may have moved: unturned, and turned
_NEW = 0.7  # a match must be this much better than the good board's own at that place


class PartPose(NamedTuple):
    """Where a part of the good board may lie in the photo."""

    shift: np.ndarray  # of its centre, in px
    angle: float  # degrees clockwise
    box: np.ndarray  # upright, around it
    peak: float  # as `BoardDifference.peak`, between the part there and the good board's
    misfit: float  # their mean squared difference, over the variance of the good board's part
    novelty: float  # that difference, over what the good board itself has in that pose


def candidate_poses(difference: BoardDifference, box: np.ndarray) -> Iterator[PartPose]:
    """The best pose in each group of angles, the most likely group first.

    A pose counts only if the good board has nothing alike there. So a missing part is not taken to
    have moved onto its twin beside it, nor a symmetrical one to have turned.
    """
    window = window_of(inner(box, 0.08))
    part = difference.expected[window]
    if min(part.shape[:2]) < 3:
        return
    corner, size = np.array([window[1].start, window[0].start]), np.array(part.shape[1::-1])
    centre, length = corner + (size - 1) / 2, int(size.max())
    pair = difference.picture, difference.expected
    coarse, fine = (max(length / most, 1) for most in (_COARSE, _FINE))
    near = [_shrunk_around(each, centre, 1.6 * length, coarse) for each in pair]
    middle = (np.array(near[0].shape[1::-1]) - 1) / 2
    small = np.maximum(size / coarse, 2).round()
    pattern = affine.sample(near[1], _placed(middle, 0, small), small)
    for angles in _ANGLES:
        reach = math.ceil(_REACH[angles != (0,)] * length / coarse)
        found = []
        for angle in angles:
            turned = _placed(middle, angle, small + 2 * reach)
            now, before = (
                cv2.matchTemplate(affine.sample(each, turned, small + 2 * reach), pattern, 0)
                for each in near
            )
            now[now > _NEW * before] = np.inf
            error, _, (x, y), _ = cv2.minMaxLoc(now)
            if error < 1e30 and x >= 0:
                found.append((error, angle, turned[:, :2] @ (x - reach, y - reach) * coarse))
        if angles == (0,):  # a shift of under a pixel of the search
            found.append((np.inf, 0, np.zeros(2)))
            yield from (
                _refined(difference, window, _placed(centre + s, 0, size), fine, box)
                for _, _, s in found[::-1]
            )
        elif found:
            _, angle, shift = min(found, key=lambda each: each[0])
            yield _refined(difference, window, _placed(centre + shift, angle, size), fine, box)


def _refined(
    difference: BoardDifference,
    window: tuple[slice, slice],
    start: np.ndarray,
    step: float,
    box: np.ndarray,
) -> PartPose:
    """Refine the map `start`, from the part's `window` to the photo, at `step` px to a pixel."""
    part = difference.expected[window]
    size, margin = np.array(part.shape[1::-1]), 4 * step
    wider = affine.chain(start, affine.scaling(1, (-margin, -margin)))
    seen = affine.sample(difference.picture, wider, size + 2 * margin, fill=None)
    wanted, grey = (
        cv2.resize(cv2.cvtColor(each, cv2.COLOR_BGR2GRAY), None, None, 1 / step, 1 / step, 3)
        for each in (part, seen)
    )
    guess = affine.scaling(1, (4, 4))
    fit = affine.refine_by_ecc(
        wanted, grey, guess, iterations=8, tolerance=1e-3, rigid=True, smoothing=1
    )
    maps = [start]
    if fit and np.abs(fit.affine[:, 2] - 4).max() < 4 + 0.1 * size.max() / step:
        maps.append(affine.chain(wider, fit.affine * (1, 1, step)))
    samples = [
        affine.sample(difference.picture, each, size, cubic=True, fill=None) for each in maps
    ]
    errors = [cv2.norm(each, part, cv2.NORM_L2SQR) for each in samples]
    best = int(np.argmin(errors))
    before = affine.sample(difference.expected, maps[best], size, cubic=True, fill=None)
    variance = float((cv2.meanStdDev(part)[1] ** 2).sum()) * size.prod()
    middle = (size - 1) / 2
    shift = maps[best] @ (*middle, 1) - middle - (window[1].start, window[0].start)
    extent = np.abs(maps[best][:, :2]) @ geometry.sizes(box)
    return PartPose(
        shift,
        affine.angle_of(maps[best]),
        geometry.around(geometry.centres(box) + shift, extent),
        difference.peak_of(samples[best], window),
        errors[best] / (variance + 1),
        errors[best] / (cv2.norm(before, part, cv2.NORM_L2SQR) + 1),
    )


def _placed(centre: np.ndarray, angle: float, size: np.ndarray) -> np.ndarray:
    """The map from a window of `size` to the image, in which it lies turned about `centre`."""
    cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
    turn = np.array([[cos, -sin], [sin, cos]])
    return np.column_stack([turn, centre - turn @ (size - 1) / 2])


def _shrunk_around(
    pixels: np.ndarray, centre: np.ndarray, radius: float, step: float
) -> np.ndarray:
    side = round(2 * radius / step)
    near = cv2.getRectSubPix(pixels, (round(side * step),) * 2, centre.tolist())
    return cv2.resize(near, (side, side), interpolation=cv2.INTER_AREA)

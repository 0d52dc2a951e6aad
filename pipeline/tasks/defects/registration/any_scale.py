"""Suggests where a template lies in a scan that has another scale, or is seen in perspective."""

import math
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.geometry.affine import scaling
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.raster import Raster
from aoi.pipeline.tasks.defects.registration import coarse
from aoi.pipeline.tasks.defects.registration.fit import warp_of
from aoi.pipeline.tasks.defects.registration.keypoints import (
    MIN_INLIERS,
    find_keypoints,
    match_keypoints,
)
from aoi.pipeline.tasks.defects.registration.template import Template

# Set by hand.
_SIDE = 384  # px at which a scale is tried
_MIN_SIDE = 16
_MIN_SCORE = 0.15  # correlation; the patches decide, and two designs reach about as much
_FILLS = 1, 0.89, 0.79, 0.7  # of the scan's width, that a board with few keypoints may take
_SMOOTHINGS = 31, 9  # px
_SCALES = 1 / 8, 16  # the range that is tried


class Start(NamedTuple):
    """A rough warp from the template to the scan, and whether the scan is a negative of it."""

    warp: Warp
    inverted: bool


def starts_at_any_scale(scan: Raster, template: Template) -> Iterator[Start]:
    """Keypoints suggest a scale, and so do the sizes of the images. Thumbnails are tried at each.

    The keypoints' own pose comes last, since on a panel it can be a circuit off.
    """
    match, inverted = max(
        (match_keypoints(find_keypoints(scan, inverted=way), template.keypoints), way)
        for way in (False, True)
    )
    is_found = match.inliers >= MIN_INLIERS and _SCALES[0] < match.scale < _SCALES[1]
    by_size = math.sqrt(math.prod(scan.size) / math.prod(template.size))
    factor = max(1, math.sqrt(math.prod(template.size)) / _SIDE)
    tried = []
    for scale in [match.scale, by_size] if is_found else [by_size * fill for fill in _FILLS]:
        sides = *np.divide(scan.size, scale), *template.size
        if min(sides) >= _MIN_SIDE * factor and _SCALES[0] < scale < _SCALES[1]:
            small = _shrunk(scan, factor * scale), _shrunk(template.raster, factor)
            tried.append((coarse.find_poses(*small)[0], small, scale))
    for pose, small, scale in sorted(tried, key=lambda each: -each[0].score)[:1]:
        if pose.score >= _MIN_SCORE:
            to_scan, to_template = (_enlarging(each) for each in (factor * scale, factor))
            homography = to_scan @ _in_perspective(*small, pose) @ np.linalg.inv(to_template)
            yield Start(warp_of(homography, template.size), pose.inverted)
    if is_found:
        yield Start(warp_of(match.homography(), template.size), inverted)


def _in_perspective(scan: np.ndarray, template: np.ndarray, pose: coarse.CoarsePose) -> np.ndarray:
    """The pose as a homography, refined by ECC on ever sharper images. Sparse boards need this."""
    matrix = np.vstack([pose.affine, (0, 0, 1)]).astype(np.float32)
    pair = [coarse.normalise_contrast(p, 12) for p in (template, ~scan if pose.inverted else scan)]
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3
    with suppress(cv2.error):  # how OpenCV says that it does not converge
        for smoothing in _SMOOTHINGS:
            matrix = cv2.findTransformECC(
                *pair, matrix.copy(), cv2.MOTION_HOMOGRAPHY, stop, None, smoothing
            )[1]
    return matrix


def _enlarging(factor: float) -> np.ndarray:
    return np.vstack([scaling(factor, [(factor - 1) / 2] * 2), (0, 0, 1)])


def _shrunk(image: Raster, factor: float) -> np.ndarray:
    whole = max(1, int(factor))
    rest = whole / factor
    return cv2.resize(image.shrunk(whole), None, fx=rest, fy=rest, interpolation=cv2.INTER_AREA)

"""Finds the scale of a scan that could not be registered, so that the refusal can name it."""

import math

import cv2
import numpy as np

from aoi.pipeline.geometry.affine import scale_of
from aoi.pipeline.images.raster import Raster
from aoi.pipeline.tasks.defects.registration import coarse
from aoi.pipeline.tasks.defects.registration.keypoints import (
    MIN_INLIERS,
    find_keypoints,
    match_keypoints,
)

# Set by hand.
_SIDE = 384  # px at which a guess is checked
_MIN_SIDE = 16
_MIN_SCORE = 0.4  # correlation; two designs reach about 0.2


def apparent_scale(scan: Raster, template: Raster) -> float | None:
    """Scan px per template px, or None if the scan shows the template at no scale that is found.

    Keypoints suggest a scale, and so do the sizes of the images. Cross-correlation checks each.
    """
    wanted = find_keypoints(template)
    seen = max(match_keypoints(find_keypoints(scan, inverted=way), wanted) for way in (False, True))
    guesses = [seen.scale] if seen.inliers >= MIN_INLIERS else []
    guesses.append(math.sqrt(math.prod(scan.size) / math.prod(template.size)))
    factor = max(1, math.sqrt(math.prod(template.size)) / _SIDE)
    for guess in guesses:
        if min(*scan.size, *(side * guess for side in template.size)) < _MIN_SIDE * factor * guess:
            continue
        best = coarse.find_poses(_shrunk(scan, factor * guess), _shrunk(template, factor))[0]
        if best.score >= _MIN_SCORE:
            return guess * scale_of(best.affine)
    return None


def _shrunk(image: Raster, factor: float) -> np.ndarray:
    whole = max(1, int(factor))
    rest = whole / factor
    return cv2.resize(image.shrunk(whole), None, fx=rest, fy=rest, interpolation=cv2.INTER_AREA)

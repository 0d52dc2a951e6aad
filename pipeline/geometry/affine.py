"""Affine maps between two images: making, applying, and refining one by ECC.

A map is a (2, 3) array that takes a point (x, y) of the reference to the image. Pixel centres lie
at whole numbers, as in OpenCV.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

Size = Sequence[int] | np.ndarray  # width and height in px


def scaling(factor: float, offset: Sequence[float] | np.ndarray = (0, 0)) -> np.ndarray:
    """The map that multiplies by `factor` and then adds `offset`."""
    return np.column_stack([factor * np.eye(2), offset])


def chain(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The map that applies `inner` and then `outer`."""
    return outer @ np.vstack([inner, [0, 0, 1]])


def angle_of(affine: np.ndarray) -> float:
    """A map's rotation, in degrees clockwise from -180 to 180."""
    (a, b), (c, d) = affine[:, :2]
    return math.degrees(math.atan2(c - b, a + d))


def scale_of(affine: np.ndarray) -> float:
    """A map's mean scale, in image px per reference px."""
    return math.sqrt(abs(np.linalg.det(affine[:, :2])))


def sample(
    image: np.ndarray, affine: np.ndarray, size: Size, *, cubic: bool = False, fill: int | None = 0
) -> np.ndarray:
    """Resample `image` onto a reference of `size`, bilinearly or bicubically.

    Pixels beyond the image get the grey level `fill`, or with None that of the nearest edge.
    """
    return cv2.warpAffine(
        image,
        affine,
        (int(size[0]), int(size[1])),
        flags=(cv2.INTER_CUBIC if cubic else cv2.INTER_LINEAR) | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT,
        borderValue=(fill or 0,) * 3,
    )


class EccFit(NamedTuple):
    """A float32 map, and the correlation of the two images under it."""

    affine: np.ndarray
    correlation: float


def refine_by_ecc(
    reference: np.ndarray,
    image: np.ndarray,
    start: np.ndarray,
    *,
    iterations: int,
    tolerance: float,
    rigid: bool = False,
    smoothing: int = 3,
    stretch: tuple[float, float] = (0, math.inf),
) -> EccFit | None:
    """Refine the map `start` between two grey images (Evangelidis and Psarakis, 2008).

    It maximises their enhanced correlation coefficient (ECC), after a Gaussian filter of
    `smoothing` px a side, until a step gains less than `tolerance`. Returns None if the images do
    not correlate, or if the map's scale in any direction leaves the range `stretch`.
    """
    motion = cv2.MOTION_EUCLIDEAN if rigid else cv2.MOTION_AFFINE
    stop = cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, iterations, tolerance
    try:
        correlation, affine = cv2.findTransformECC(
            reference, image, start.astype(np.float32), motion, stop, None, smoothing
        )
    except cv2.error:  # how OpenCV says that it does not converge
        return None
    most, least = np.linalg.svd(affine[:, :2], compute_uv=False)
    return EccFit(affine, correlation) if stretch[0] < least and most < stretch[1] else None

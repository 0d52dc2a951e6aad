"""From a photo to the feature images that are segmented."""

import math
from itertools import pairwise

import cv2
import numpy as np

SHRINK = 4  # the smallest part is then 12 px wide
_TIMES = 0, 2, 8, 24  # of diffusion at each scale; a Gaussian's would be half its variance
_SPACES = {
    "rgb": cv2.COLOR_BGR2RGB,
    "hsv": cv2.COLOR_BGR2HSV,
    "lab": cv2.COLOR_BGR2Lab,
    "luv": cv2.COLOR_BGR2Luv,
}
_MORE_CHROMA = np.array([[1.0, 0, 0, 0], [0, 3, 0, -256], [0, 0, 3, -256]])
_TEXTURE_WINDOW = 5, 5


def prepare(photo: np.ndarray, denoise: str, normalise_colour: bool) -> np.ndarray:
    size = [max(side // SHRINK, 8) for side in photo.shape[1::-1]]
    small = cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
    if denoise != "none":
        small = (
            cv2.medianBlur(small, 3)
            if denoise == "median"
            else cv2.GaussianBlur(small, (0, 0), 0.8)
        )
    return comprehensive_normalisation(small) if normalise_colour else small


def comprehensive_normalisation(image: np.ndarray) -> np.ndarray:
    """Finlayson's: by turns, take out each pixel's brightness and each channel's mean."""
    colours = image.astype(np.float32) + 1
    for _ in range(5):
        colours /= colours.sum(2, keepdims=True)
        colours /= 3 * colours.mean((0, 1), dtype=float).astype(np.float32)
    return cv2.convertScaleAbs(colours, alpha=255)


def scale_space(image: np.ndarray, last: int) -> list[np.ndarray]:
    """Scales 0 to `last`: smoothed within regions, and hardly across their edges."""
    level, scales = image.astype(np.float32), [image]
    contrast = max(float(np.quantile(_steepness(level), 0.7)), 1)
    for start, end in pairwise(_TIMES[: last + 1]):
        level = diffuse(level, 1 / (1 + (_steepness(level) / contrast) ** 2), end - start)
        scales.append(cv2.convertScaleAbs(level))
    return scales


def diffuse(image: np.ndarray, conductivity: np.ndarray, time: float) -> np.ndarray:
    """One cycle of fast explicit diffusion (Grewenig, Weickert and Bruhn).

    Half of its steps are too long to be stable alone, so n of them cover a time of order n squared.
    """
    count = math.ceil(math.sqrt(12 * time + 0.25) - 0.5)
    steps = 1 / np.cos(np.pi * (2 * np.arange(count) + 1) / (4 * count + 2)) ** 2
    across = (conductivity[:, 1:] + conductivity[:, :-1])[..., None] / 2
    down = (conductivity[1:] + conductivity[:-1])[..., None] / 2
    image = image.astype(float)  # the long steps magnify rounding errors
    for step in steps * time / steps.sum():
        flow_x = step * across * np.diff(image, axis=1)
        flow_y = step * down * np.diff(image, axis=0)
        image[:, :-1] += flow_x
        image[:, 1:] -= flow_x
        image[:-1] += flow_y
        image[1:] -= flow_y
    return image.astype(np.float32)


def feature_image(image: np.ndarray, feature: str) -> np.ndarray:
    """Three channels of bytes. Edges and texture join the intensity, which gives them an inside."""
    if feature in _SPACES:
        colours = cv2.cvtColor(image, _SPACES[feature])
        # Boards are dark, and a black chip differs from a dark mask by little but its hue.
        return cv2.transform(colours, _MORE_CHROMA) if feature == "lab" else colours
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    if feature == "intensity":
        return cv2.merge([grey] * 3)
    if feature == "edges":
        response = 4 * _steepness(image.astype(np.float32))
    else:
        mean = cv2.boxFilter(grey, cv2.CV_32F, _TEXTURE_WINDOW)
        response = 3 * np.sqrt(
            np.abs(cv2.sqrBoxFilter(grey, cv2.CV_32F, _TEXTURE_WINDOW) - mean**2)
        )
    return cv2.merge([grey, *[cv2.convertScaleAbs(response)] * 2])


def _steepness(image: np.ndarray) -> np.ndarray:
    """The colour gradient, in grey levels a pixel."""
    smooth = cv2.GaussianBlur(image, (0, 0), 1)
    slopes = (cv2.Scharr(smooth, -1, *order, scale=1 / 32) for order in ((1, 0), (0, 1)))
    return cv2.magnitude(*slopes).max(2)

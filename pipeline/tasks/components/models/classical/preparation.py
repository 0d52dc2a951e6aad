"""Turns a photo into the feature images that are segmented. Images are (height, width, 3)."""

import math
from itertools import pairwise

import cv2
import numpy as np

# Set by hand.
SHRINK = 4  # the smallest part is then 12 px wide
_DIFFUSION_TIMES = 0, 2, 8, 24  # by scale; a time t blurs a flat area to a variance of 2t
_COLOUR_SPACES = {
    "rgb": cv2.COLOR_BGR2RGB,
    "hsv": cv2.COLOR_BGR2HSV,
    "lab": cv2.COLOR_BGR2Lab,
    "luv": cv2.COLOR_BGR2Luv,
}
_CHROMA_BOOST = np.array([[1.0, 0, 0, 0], [0, 3, 0, -256], [0, 0, 3, -256]])  # triples a* and b*
_TEXTURE_WINDOW = 5, 5
_EDGE_GAIN, _TEXTURE_GAIN = 4, 3
_DENOISE_SIGMA = 0.8  # px
_NORMALISATION_ITERATIONS = 5
_CONTRAST_QUANTILE = 0.7  # of the gradient magnitude, at which the conductivity is one half


def prepare(photo: np.ndarray, denoise: str, normalise_colour: bool) -> np.ndarray:
    """Downsample a uint8 BGR photo by SHRINK, denoise it, and optionally normalise its colour.

    `denoise` is "median", "gaussian" or "none".
    """
    size = [max(side // SHRINK, 8) for side in photo.shape[1::-1]]
    small = cv2.resize(photo, size, interpolation=cv2.INTER_AREA)
    if denoise == "median":
        small = cv2.medianBlur(small, 3)
    elif denoise == "gaussian":
        small = cv2.GaussianBlur(small, (0, 0), _DENOISE_SIGMA)
    return comprehensive_normalisation(small) if normalise_colour else small


def comprehensive_normalisation(image: np.ndarray) -> np.ndarray:
    """Remove shading and the light's colour by Finlayson's comprehensive normalisation.

    It alternately divides each pixel by its sum, and each channel by its mean.
    """
    colours = image.astype(np.float32) + 1
    for _ in range(_NORMALISATION_ITERATIONS):
        colours /= colours.sum(2, keepdims=True)
        colours /= 3 * colours.mean((0, 1), dtype=float).astype(np.float32)
    return cv2.convertScaleAbs(colours, alpha=255)


def scale_space(image: np.ndarray, last: int) -> list[np.ndarray]:
    """Return levels 0 to `last` of a nonlinear scale space, by Perona-Malik diffusion.

    Each is uint8 at the size of `image`, smoothed within regions and hardly across their edges.
    """
    level, scales = image.astype(np.float32), [image]
    contrast = max(float(np.quantile(_gradient_magnitude(level), _CONTRAST_QUANTILE)), 1)
    for start, end in pairwise(_DIFFUSION_TIMES[: last + 1]):
        level = diffuse(level, 1 / (1 + (_gradient_magnitude(level) / contrast) ** 2), end - start)
        scales.append(cv2.convertScaleAbs(level))
    return scales


def diffuse(image: np.ndarray, conductivity: np.ndarray, time: float) -> np.ndarray:
    """Diffuse for `time` by one cycle of fast explicit diffusion (Grewenig, Weickert and Bruhn).

    `conductivity` is (height, width), from 0 to 1. Some steps are too long to be stable alone,
    which lets n of them cover a time of order n squared. Returns float32.
    """
    count = math.ceil(math.sqrt(12 * time + 0.25) - 0.5)
    steps = 1 / np.cos(np.pi * (2 * np.arange(count) + 1) / (4 * count + 2)) ** 2
    conductivity_x = (conductivity[:, 1:] + conductivity[:, :-1])[..., None] / 2
    conductivity_y = (conductivity[1:] + conductivity[:-1])[..., None] / 2
    image = image.astype(float)  # the long steps magnify rounding errors
    for step in steps * time / steps.sum():
        flow_x = step * conductivity_x * np.diff(image, axis=1)
        flow_y = step * conductivity_y * np.diff(image, axis=0)
        image[:, :-1] += flow_x
        image[:, 1:] -= flow_x
        image[:-1] += flow_y
        image[1:] -= flow_y
    return image.astype(np.float32)


def feature_image(image: np.ndarray, feature: str) -> np.ndarray:
    """Convert a BGR image to the three uint8 channels of `feature`.

    That is a colour space, "intensity", "edges" (gradient magnitude) or "texture" (local standard
    deviation). The last two keep the intensity as their first channel, to tell flat regions apart.
    """
    if feature in _COLOUR_SPACES:
        colours = cv2.cvtColor(image, _COLOUR_SPACES[feature])
        # Boards are dark, and a black chip differs from a dark mask by little but its hue.
        return cv2.transform(colours, _CHROMA_BOOST) if feature == "lab" else colours
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
    if feature == "intensity":
        return cv2.merge([grey] * 3)
    if feature == "edges":
        response = _EDGE_GAIN * _gradient_magnitude(image.astype(np.float32))
    else:
        mean = cv2.boxFilter(grey, cv2.CV_32F, _TEXTURE_WINDOW)
        variance = cv2.sqrBoxFilter(grey, cv2.CV_32F, _TEXTURE_WINDOW) - mean**2
        response = _TEXTURE_GAIN * np.sqrt(np.abs(variance))
    return cv2.merge([grey, *[cv2.convertScaleAbs(response)] * 2])


def _gradient_magnitude(image: np.ndarray) -> np.ndarray:
    """Return the largest Scharr gradient magnitude of any channel, in grey levels per px."""
    smooth = cv2.GaussianBlur(image, (0, 0), 1)
    gradients = (cv2.Scharr(smooth, -1, *order, scale=1 / 32) for order in ((1, 0), (0, 1)))
    return cv2.magnitude(*gradients).max(2)

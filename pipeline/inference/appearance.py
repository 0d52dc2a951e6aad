"""How bright and how sharp a camera's image is, measured alike in training and on the line."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline import files
from aoi.pipeline.scans.raster import ImageSource, read_raster

_WINDOW = 768  # px; the side of the central window in which sharpness is measured
_COARSE = 4  # px; the size of the details against which the finest are compared
_LEAST_ENERGY = 1e-3  # grey levels squared, so that a blank image has the sharpness 0


class Appearance(NamedTuple):
    """Measures of the inspected region. `digest` is a hash of the whole image's overview."""

    brightness: float  # the mean grey level, from 0 to 255
    sharpness: float  # the RMS gradient, as a share of that at a quarter of the size
    digest: str


def measure_appearance(image: ImageSource, region: Sequence[int] | None) -> Appearance:
    """Measure `region` (x, y, width, height), or all of the image. Raises InputError.

    Sharpness is a ratio of gradients, so exposure and contrast do not change it.
    """
    raster = read_raster(image)
    x, y, width, height = region or (0, 0, *raster.size)
    factor = raster.overview_factor
    overview = np.ascontiguousarray(raster.shrunk(factor))
    inspected = overview[y // factor :, x // factor :][
        : -(-height // factor), : -(-width // factor)
    ]
    wide, high = (min(max(side, 2 * _COARSE), _WINDOW) for side in (width, height))
    centre = raster.window(x + (width - wide) // 2, y + (height - high) // 2, wide, high)
    coarse = cv2.resize(centre, (wide // _COARSE, high // _COARSE), interpolation=cv2.INTER_AREA)
    sharpness = (_gradient_energy(centre) / max(_gradient_energy(coarse), _LEAST_ENERGY)) ** 0.5
    brightness = cv2.mean(inspected if inspected.size else overview)[0]
    return Appearance(brightness, sharpness, files.hash_bytes(overview.data))


def _gradient_energy(grey: np.ndarray) -> float:
    """The mean squared Sobel gradient, also called the Tenengrad focus measure."""
    return sum(cv2.norm(axis, cv2.NORM_L2SQR) for axis in cv2.spatialGradient(grey)) / grey.size

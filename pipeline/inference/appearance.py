"""How bright and how sharp a camera's image is, measured alike in training and on the line."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.images.blur import COARSE, sharpness
from aoi.pipeline.images.raster import ImageSource, read_raster
from aoi.pipeline.system import files

_WINDOW = 768  # px; the side of the central window in which sharpness is measured


class Appearance(NamedTuple):
    """An image's brightness and sharpness. `digest` hashes the whole image, downscaled."""

    brightness: float  # the mean grey level, from 0 to 255
    sharpness: float  # the RMS gradient, divided by the RMS gradient at a quarter of the size
    digest: str


def measure_appearance(image: ImageSource, region: Sequence[int] | None) -> Appearance:
    """Measure `region` (x, y, width, height), or all of the image. Raises InputError."""
    raster = read_raster(image)
    x, y, width, height = region or (0, 0, *raster.size)
    factor = raster.overview_factor
    overview = np.ascontiguousarray(raster.shrunk(factor))
    inspected = overview[y // factor :, x // factor :][
        : -(-height // factor), : -(-width // factor)
    ]
    wide, high = (min(max(side, 2 * COARSE), _WINDOW) for side in (width, height))
    centre = raster.window(x + (width - wide) // 2, y + (height - high) // 2, wide, high)
    brightness = cv2.mean(inspected if inspected.size else overview)[0]
    return Appearance(brightness, sharpness(centre), files.hash_bytes(overview.data))

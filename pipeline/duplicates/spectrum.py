"""Signatures that stay alike when an image is shifted, flipped, turned, re-lit or resized.

The magnitudes of a Fourier transform do not depend on where things lie, so they survive a shift.
"""

from functools import lru_cache

import cv2
import numpy as np

from aoi.pipeline.images.raster import Raster

# In cycles per px. Lower ones follow the light, and JPEG removes higher ones.
_FREQUENCIES = np.linspace(0.02, 0.17, 18)
_WINDOW_SIDE = 512  # px
_THUMBNAIL_SIDE = 192  # px
_POWER_FLOOR = 0.01  # in squared grey levels; it keeps the logarithm of a blank image finite
_TRIANGLE = np.triu_indices(len(_FREQUENCIES))
SIGNATURE_SHAPE = 2, len(_TRIANGLE[0])


def signatures_of(raster: Raster) -> np.ndarray:
    """Return two signatures, as float16 of SIGNATURE_SHAPE.

    The first is of the image's centre at full resolution, and survives a crop. The second is of a
    thumbnail of the whole image, and survives a change of size.
    """
    width, height = (min(side, _WINDOW_SIDE) for side in raster.size)
    left, top = (raster.width - width) // 2, (raster.height - height) // 2
    overview = raster.shrunk(raster.overview_factor)
    thumbnail = cv2.resize(overview, (_THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA)
    views = raster.window(left, top, width, height), thumbnail
    return np.array([_log_spectrum(view) for view in views], np.float16)


def band_pass(grey: np.ndarray, fine: float, coarse: float) -> np.ndarray:
    """The difference of two Gaussian blurs with these sigmas in px, as float32."""
    pixels = grey.astype(np.float32)
    return cv2.GaussianBlur(pixels, (0, 0), fine) - cv2.GaussianBlur(pixels, (0, 0), coarse)


def _log_spectrum(grey: np.ndarray) -> np.ndarray:
    """Log magnitudes of a Hann-windowed DFT at a grid of frequencies, less their mean.

    Summing the squares of the four products of sines and cosines adds the power at (fx, fy) to
    that at (-fx, fy), so a flip changes nothing. Adding that at (fy, fx) does the same for a
    quarter turn.
    """
    pixels = grey.astype(np.float32)
    pixels -= pixels.mean()
    products = _waves(grey.shape[0]) @ pixels @ _waves(grey.shape[1]).T
    count = len(_FREQUENCIES)
    power = np.square(products).reshape(2, count, 2, count).sum((0, 2))
    magnitudes = np.log((power + power.T)[_TRIANGLE] + _POWER_FLOOR) / 2
    return magnitudes - magnitudes.mean()


@lru_cache(16)
def _waves(length: int) -> np.ndarray:
    """A cosine for each frequency and then a sine for each, as rows under a Hann window."""
    phases = 2 * np.pi * np.outer(_FREQUENCIES, np.arange(length))
    window = np.hanning(length + 2)[1:-1]
    waves = np.vstack([np.cos(phases), np.sin(phases)]) * window / np.linalg.norm(window)
    return waves.astype(np.float32)

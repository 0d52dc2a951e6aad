"""Resamples an image to another resolution, a band at a time, so that its size does not matter."""

import math
from collections.abc import Iterator

import cv2
import numpy as np

from aoi.pipeline.geometry.affine import sample
from aoi.pipeline.images.raster import Raster, spooled

_BAND_PIXELS = 2_000_000  # of the source or the result, whichever is larger


def resampled(image: Raster, scale: float, *, bilevel: bool = False) -> Raster:
    """The image at 1 / `scale` of its size, with the top-left corner fixed.

    Shrinking averages over each new pixel, and enlarging is bicubic. With `bilevel`, the result is
    thresholded to black and white.
    """
    if scale == 1:
        return image
    width, height = (max(1, round(side / scale)) for side in image.size)
    rows = max(1, int(_BAND_PIXELS / width / max(scale, 1) ** 2))

    def bands() -> Iterator[np.ndarray]:
        for top in range(0, height, rows):
            band = _band(image, scale, top, (width, min(rows, height - top)))
            image.release()
            yield cv2.threshold(band, 127, 255, cv2.THRESH_BINARY)[1] if bilevel else band

    return Raster(*spooled((band.data for band in bands()), (height, width), np.uint8))


def _band(image: Raster, scale: float, top: int, size: tuple[int, int]) -> np.ndarray:
    """The resampled rows from `top` on. `size` is the band's (width, height)."""
    margin = math.ceil(scale) + 3  # for the filter and the interpolation
    first = math.floor(top * scale) - margin
    source = image.window(0, first, image.width, math.ceil(size[1] * scale) + 2 * margin)
    # The filter is centred where an even `scale` puts the new pixels: between two old ones.
    between = round(scale) % 2 == 0 and scale > 1
    if scale > 1:
        taps = np.arange(-margin, margin + 1 - between) + between / 2
        box = np.clip((scale + 1) / 2 - np.abs(taps), 0, 1)
        box = box[box > 0] / box.sum()
        source = cv2.sepFilter2D(source, -1, box, box, borderType=cv2.BORDER_REPLICATE)
    offset = (scale - 1) / 2 + between / 2
    to_source = np.array([[scale, 0, offset], [0, scale, top * scale + offset - first]])
    return sample(source, to_source, size, cubic=scale < 1, fill=None)

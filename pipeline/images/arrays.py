"""Checks an image that is given as a NumPy array, and hands it to libvips."""

import hashlib

import numpy as np
import pyvips

from aoi.pipeline.images.header import MAX_PIXELS, Header, within_limits
from aoi.pipeline.system.errors import InputError

_CHANNELS = (1, 3, 4)


def array_header(array: np.ndarray) -> Header:
    """Return an array's size, or raise InputError if it is no image. No pixel is read."""
    shape = array.shape
    if array.dtype.kind == "f":
        raise InputError(
            f"is an array of {array.dtype}; scale it to 0 to 255 and convert it to uint8"
        )
    if array.dtype.kind not in "ub" or array.itemsize > 2:
        raise InputError(f"is an array of {array.dtype}; convert it to uint8, uint16 or bool")
    if not array.size:
        raise InputError(f"is an empty array of shape {shape}; check the capture or the crop")
    if not (array.ndim == 2 or (array.ndim == 3 and shape[2] in _CHANNELS)):
        advice = "pass one image: grey (height, width), or RGB or RGBA (height, width, 3 or 4)"
        if array.ndim == 3 and shape[0] in _CHANNELS:
            advice = "its channels come first, so pass np.moveaxis(array, 0, -1)"
        raise InputError(f"is an array of shape {shape}; {advice}")
    return within_limits(Header(shape[1], shape[0], 1, None), MAX_PIXELS)


def as_vips_image(array: np.ndarray) -> pyvips.Image:
    """Wrap a checked array as the image that libvips would load from a PNG of its pixels."""
    pixels = _packed(array)
    height, width, channels = pixels.shape
    band_format, grey, colour = (
        ("uchar", "b-w", "srgb") if pixels.dtype == np.uint8 else ("ushort", "grey16", "rgb16")
    )
    image = pyvips.Image.new_from_memory(pixels.ravel().data, width, height, channels, band_format)
    return image.copy(interpretation=grey if channels == 1 else colour)


def array_digest(array: np.ndarray) -> bytes:
    """Hash an array's shape and pixels with SHA-256. Raises InputError if it is no image."""
    array_header(array)
    pixels = _packed(array)
    digest = hashlib.sha256(f"{pixels.shape}{pixels.dtype}".encode())
    digest.update(pixels.data)
    return digest.digest()


def _packed(array: np.ndarray) -> np.ndarray:
    """Return contiguous (height, width, channels) of native uint8 or uint16. True becomes 255."""
    if array.dtype == bool:
        array = np.where(array, np.uint8(255), np.uint8(0))
    return np.atleast_3d(np.require(array, f"u{array.itemsize}", ["C", "ALIGNED", "ENSUREARRAY"]))

"""Decodes a file or an array to plain grey or RGB pixels, with libvips or else OpenCV."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np
import pyvips

from aoi.pipeline.images import bmp, jpeg
from aoi.pipeline.images.arrays import array_header, as_vips_image
from aoi.pipeline.images.header import MAX_PIXELS, Header, open_image, within_limits
from aoi.pipeline.images.tiff import read_layout
from aoi.pipeline.system.errors import InputError

# A file, or an array as displayed: grey (height, width) or (height, width, 1), RGB or RGBA; uint8,
# uint16 or bool. An array gives the result of the same pixels saved as PNG, and is never modified.
ImageSource = str | os.PathLike[str] | np.ndarray
Pixels = TypeVar("Pixels")

_ROWS_AT_A_TIME = 64  # in the search for an opaque pixel


def open_source(
    source: ImageSource, max_pixels: int = MAX_PIXELS
) -> tuple[Header, pyvips.Image | None]:
    """Open a file or an array as `open_image` does, checking its size before any pixel is read."""
    if isinstance(source, np.ndarray):
        return within_limits(array_header(source), max_pixels), as_vips_image(source)
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"is of type {type(source).__name__}; pass a path or a NumPy array")
    header, image = open_image(source)
    return within_limits(header, max_pixels), image


def decode(
    source: ImageSource, image: pyvips.Image, read: Callable[[pyvips.Image], Pixels]
) -> Pixels:
    """Convert `image`, opened from `source`, to grey or RGB, and return `read` of it.

    A JPEG that libjpeg refuses only for a camera's padding bytes is read again without that check.
    """
    try:
        return read(_to_grey_or_rgb(source, image))
    except pyvips.Error:
        if isinstance(source, np.ndarray) or image.get("vips-loader") != "jpegload":
            raise
    # libjpeg warns of padding as it does of damage, so try again without it.
    data = jpeg.without_header_padding(Path(source).read_bytes())
    load = partial(pyvips.Image.jpegload_buffer, data, access="sequential")
    try:
        return read(_to_grey_or_rgb(source, load(fail_on="warning")))
    except pyvips.Error as error:
        if not jpeg.is_only_padded(data, error.detail):
            raise
    return read(_to_grey_or_rgb(source, load(fail_on="error")))


def decode_with_opencv(path: ImageSource, mode: int) -> np.ndarray:
    """Decode a file that libvips cannot read, as displayed. `mode` is an `IMREAD_` flag."""
    assert not isinstance(path, np.ndarray)
    with open(path, "rb", buffering=0) as file:
        data = file.read()
    if mode == cv2.IMREAD_GRAYSCALE and (grey := bmp.grey_pixels(data)) is not None:
        return grey
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), mode | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        pixels = None
    if pixels is None or pixels.dtype not in (np.uint8, np.uint16):
        raise InputError("is truncated or damaged")
    return ~pixels if pixels.dtype == np.uint16 and read_layout(path).is_inverted else pixels


def _to_grey_or_rgb(source: ImageSource, image: pyvips.Image) -> pyvips.Image:
    """Convert CMYK and Lab to RGB, and composite a transparent image over white."""
    if image.interpretation in ("cmyk", "labq", "labs"):
        image = image.colourspace("srgb")
    if image.format not in ("uchar", "ushort"):
        raise InputError(f"holds {image.format} pixels; save it with 1 to 16 unsigned bits")
    if image.hasalpha() and _has_an_opaque_pixel(source):
        image = image.flatten(background=[255 if image.format == "uchar" else 65535])
    kept = 3 if image.bands >= 3 else 1
    return image if image.bands == kept else image[:kept]


def _has_an_opaque_pixel(source: ImageSource) -> bool:
    """Whether the last channel reaches its maximum. If not, it is padding or data, not alpha."""
    image = open_source(source)[1]  # anew, since a file is read only once from top to bottom
    assert image is not None
    region = pyvips.Region.new(image[image.bands - 1])
    dtype = np.uint8 if image.format == "uchar" else np.uint16
    for top in range(0, image.height, _ROWS_AT_A_TIME):
        data = region.fetch(0, top, image.width, min(_ROWS_AT_A_TIME, image.height - top))
        if np.frombuffer(data, dtype).max() == np.iinfo(dtype).max:
            return True
    return False

"""An image's size, orientation and capture time, read without decoding its pixels."""

import os
import struct
from pathlib import Path
from typing import Any, NamedTuple

import pyvips

from aoi.pipeline.errors import InputError

MAX_PIXELS = 4_000_000_000
MAX_SIDE = 250_000
MAX_BMP_PIXELS = 2**30  # OpenCV's own limit
_LOADERS = {
    b"\xff\xd8": "jpegload",
    b"\x89P": "pngload",
    b"II": "tiffload",
    b"MM": "tiffload",
    b"BM": "bmp",
}

# The cache would serve a replaced file's old pixels, and hold on to their memory.
pyvips.cache_set_max(0)


class Header(NamedTuple):
    """`width` and `height` are as displayed. `orientation` is EXIF's, 1 to 8."""

    width: int
    height: int
    orientation: int
    taken: str | None


def read_header(path: str | Path) -> Header:
    return open_image(path)[0]


def open_image(path: str | Path) -> tuple[Header, Any]:
    """The header, and a libvips image that streams the pixels (None for BMP, which it lacks)."""
    try:
        with open(path, "rb") as file:
            start = file.read(26)
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    loader = _LOADERS.get(start[:2])
    if loader is None or len(start) < 26:
        raise InputError("is not a TIFF, PNG, BMP or JPEG image" if start else "is empty")
    if loader == "bmp":
        width, height = map(abs, struct.unpack_from("<ii", start, 18))
        return _within_limits(Header(width, height, 1, None), MAX_BMP_PIXELS), None
    try:
        # libjpeg calls corrupt data a mere warning; libtiff warns of harmless private tags.
        fail_on = "warning" if loader == "jpegload" else "error"
        image = pyvips.Operation.call(loader, os.fspath(path), access="sequential", fail_on=fail_on)
    except pyvips.Error as error:
        raise damaged(error) from None

    def field(name: str, default: Any) -> Any:
        return image.get(name) if image.get_typeof(name) else default

    if field("n-pages", 1) > 1 and _has_second_full_page(path, image):
        raise InputError("holds several pages; save each scan as a file of its own")
    orientation = min(max(field("orientation", 1), 1), 8)
    size = (image.height, image.width) if orientation > 4 else (image.width, image.height)
    taken = field("exif-ifd2-DateTimeOriginal", "")[:19]
    return _within_limits(Header(*size, orientation, taken or None), MAX_PIXELS), image


def damaged(error: pyvips.Error) -> InputError:
    detail = (error.detail.strip() or error.message).splitlines()[0]
    return InputError(f"is truncated or damaged ({detail})")


def _has_second_full_page(path: str | Path, image: Any) -> bool:
    """Smaller pages are a thumbnail or a pyramid, and nothing is lost by passing them over."""
    try:
        return pyvips.Image.tiffload(os.fspath(path), page=1).width >= image.width
    except pyvips.Error as error:
        raise damaged(error) from None


def _within_limits(header: Header, limit: int) -> Header:
    if header.width * header.height > limit or max(header.width, header.height) > MAX_SIDE:
        raise InputError(
            f"is {header.width} x {header.height} px; the limit is {limit:,} pixels "
            f"and {MAX_SIDE:,} a side"
        )
    return header

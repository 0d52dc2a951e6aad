"""An image's size, orientation and capture time, read without decoding its pixels."""

import os
import struct
from functools import partial
from typing import Any, NamedTuple

import pyvips

from aoi.pipeline.images.tiff import TiffLayout, read_layout
from aoi.pipeline.images.vips import decoding
from aoi.pipeline.system.errors import InputError

MAX_PIXELS = 4_000_000_000  # of a scan of a bare board
MAX_PHOTO_PIXELS = 400_000_000  # of any other image
MAX_SIDE = 250_000
MAX_OPENCV_PIXELS = 2**30  # OpenCV's own limit for decoding
# A file with more pixels per byte is refused as blank or damaged. Deflate reaches 8,256. In CCITT
# Group 4 each edge in a row takes a bit, so 8 edges in each row of 20,000 px are enough.
_MAX_PIXELS_PER_BYTE = 20_000
_ANY_DENSITY = 100_000_000  # pixels up to which that limit is waived, since masks are nearly blank
_SEVERAL_PAGES = "holds several pages; save each scan as a file of its own"
_LOADERS = {
    b"\xff\xd8": "jpegload",
    b"\x89P": "pngload",
    b"II": "tiffload",
    b"MM": "tiffload",
    b"BM": "bmp",
}


class TooLargeError(InputError):
    """An image is over the size limit. It is raised before any pixel is decoded."""


class Header(NamedTuple):
    """An image's size in px as displayed, and its EXIF orientation (1 to 8) and capture time."""

    width: int
    height: int
    orientation: int
    taken: str | None


def starts_like_an_image(start: bytes) -> bool:
    """Whether a file's first two bytes are those of a TIFF, PNG, BMP or JPEG."""
    return start[:2] in _LOADERS


def read_header(path: str | os.PathLike[str]) -> Header:
    """Read the header of a TIFF, PNG, BMP or JPEG file. Raises InputError for any other file."""
    with decoding():
        return open_image(path)[0]


def open_image(path: str | os.PathLike[str]) -> tuple[Header, pyvips.Image | None]:
    """Return the header and a libvips image that streams the pixels. Call it inside `decoding()`.

    The image is None for a file that OpenCV must decode: a BMP, or one of a few kinds of TIFF.
    """
    header, image = _open(path)
    pixels = header.width * header.height
    if pixels > _ANY_DENSITY and pixels > _MAX_PIXELS_PER_BYTE * (size := os.path.getsize(path)):
        raise InputError(
            f"claims {header.width} x {header.height} px in only {size:,} bytes, so it is blank, "
            "truncated or damaged"
        )
    return header, image


def _open(path: str | os.PathLike[str]) -> tuple[Header, pyvips.Image | None]:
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
        return within_limits(Header(width, height, 1, None), MAX_OPENCV_PIXELS), None
    layout = read_layout(path) if loader == "tiffload" else TiffLayout()
    if layout.has_second_page:
        raise InputError(_SEVERAL_PAGES)
    if layout.needs_opencv:
        header = _as_displayed(layout.size, layout.orientation)
        return within_limits(header, MAX_OPENCV_PIXELS), None
    # Without `revalidate`, libvips may serve a replaced file's old pixels from its cache.
    load = partial(
        pyvips.Operation.call, loader, os.fspath(path), access="sequential", revalidate=True
    )
    if layout.has_large_strip:
        load = partial(load, unlimited=True)
    # Corrupt JPEG data and a missing TIFF tile are mere warnings to libvips. In a TIFF of strips,
    # failing on warnings would also refuse harmless flaws in the tags.
    image = load(fail_on="warning" if loader == "jpegload" else "error")
    if image.get_typeof("tile-width"):
        image = load(fail_on="warning")

    def field(name: str, default: Any) -> Any:
        return image.get(name) if image.get_typeof(name) else default

    if field("n-pages", 1) > 1 and _has_second_full_page(path, image):
        raise InputError(_SEVERAL_PAGES)
    taken = field("exif-ifd2-DateTimeOriginal", "")[:19]
    header = _as_displayed((image.width, image.height), field("orientation", 1), taken or None)
    if layout.has_data_channel and image.hasalpha():  # libvips takes any extra channel for alpha
        image = image[:-1]
    return within_limits(header, MAX_PIXELS), image


def _as_displayed(size: tuple[int, int], orientation: int, taken: str | None = None) -> Header:
    orientation = min(max(orientation, 1), 8)
    width, height = size[::-1] if orientation > 4 else size
    return Header(width, height, orientation, taken)


def _has_second_full_page(path: str | os.PathLike[str], image: pyvips.Image) -> bool:
    """Whether page 2 is as wide as page 1, and so is no thumbnail or level of a pyramid."""
    return pyvips.Image.tiffload(os.fspath(path), page=1, revalidate=True).width >= image.width


def within_limits(header: Header, limit: int) -> Header:
    """Return `header`, or raise InputError if it has over `limit` pixels or too long a side."""
    if header.width * header.height > limit or max(header.width, header.height) > MAX_SIDE:
        raise TooLargeError(
            f"is {header.width} x {header.height} px; the limit is {limit:,} pixels "
            f"and {MAX_SIDE:,} a side, so crop or shrink it"
        )
    return header

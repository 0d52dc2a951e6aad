"""Reads from a TIFF file's tags how its pixels are stored, and so how they must be decoded."""

import logging
import os
import struct
from typing import NamedTuple

from aoi.pipeline.system.errors import MALFORMED, InputError

_YCBCR, _WHITE_IS_ZERO = 6, 0  # values of the tag PhotometricInterpretation
_JPEG = (6, 7)  # values of the tag Compression, as are the keys below
_NOT_READ = {
    34712: "JPEG 2000",
    33003: "JPEG 2000",
    33005: "JPEG 2000",
    34887: "LERC",
    34925: "LZMA",
    34926: "Zstandard",
    50000: "Zstandard",
    50002: "JPEG XL",
}
_PACKED_BITS = (10, 12, 14)
_WHOLE_BITS = (1, 2, 4, 8, 16, 32, 64)
_LARGE_STRIP = 20_000_000  # bytes; libvips limits what libtiff may allocate, unless told not to

# tifffile logs each flaw in a tag, which Python prints if the logger has no handler.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffLayout(NamedTuple):
    """The properties of a TIFF's first page that decide how it is decoded."""

    size: tuple[int, int] = (0, 0)  # width and height in px, as stored
    orientation: int = 1
    needs_opencv: bool = False  # libvips would refuse the pixels, or get their colours wrong
    is_inverted: bool = False  # whether OpenCV would give a negative
    has_large_strip: bool = False
    has_data_channel: bool = False  # whether a channel after the colours is not transparency
    data_end: int = 0  # the offset of the byte after the last strip or tile
    has_second_page: bool = False  # of full size, unlike a thumbnail or a level of a pyramid


def read_layout(path: str | os.PathLike[str]) -> TiffLayout:
    """Read a TIFF's layout. Raises InputError for a known kind that cannot be decoded.

    If the tags cannot be parsed it returns the default layout, and leaves the file to libvips.
    """
    import tifffile

    try:
        with tifffile.TiffFile(path) as tiff:
            page, file_size = tiff.pages.first, tiff.filehandle.size
            is_planar = page.is_tiled and page.planarconfig == 2 and page.samplesperpixel > 1
            bits = page.bitspersample
            if page.compression in _NOT_READ:
                raise InputError(
                    f"is compressed with {_NOT_READ[page.compression]}, which is not read; "
                    "save it with LZW or Deflate"
                )
            if bits in range(3, 16) and bits not in (*_PACKED_BITS, *_WHOLE_BITS):
                raise InputError(f"packs its values into {bits} bits; save it with 8 or 16")
            if is_planar and bits != 8:
                raise InputError("has tiles of separate colour planes; save it interleaved")
            is_ycbcr = page.photometric == _YCBCR and page.compression not in _JPEG
            needs_opencv = is_planar or is_ycbcr or bits in _PACKED_BITS
            data_end = max(map(sum, zip(page.dataoffsets, page.databytecounts)))
            if needs_opencv and data_end > file_size:
                raise InputError("is truncated or damaged (it ends before its last row)")
            second = tiff.pages[1] if needs_opencv and len(tiff.pages) > 1 else None
            return TiffLayout(
                size=(int(page.imagewidth), int(page.imagelength)),
                orientation=int(page.tags.valueof("Orientation", 1)),
                needs_opencv=needs_opencv,
                is_inverted=bits in _PACKED_BITS and page.photometric == _WHITE_IS_ZERO,
                has_large_strip=_LARGE_STRIP < max(page.databytecounts) <= file_size,
                has_data_channel=tuple(page.extrasamples[:1]) == (0,),
                data_end=data_end,
                has_second_page=second is not None and second.shape == page.shape,
            )
    except (struct.error, OSError, *MALFORMED):  # libvips is more lenient, or says what is wrong
        return TiffLayout()

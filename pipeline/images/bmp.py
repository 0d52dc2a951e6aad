"""Reads an uncompressed grey BMP, as industrial cameras write it, without copying its pixels."""

import struct

import numpy as np

_HEADER = struct.Struct("<2s8xIIii2xHI")
_FILE_HEADER_SIZE, _INFO_HEADER_SIZE = 14, 40
_GREYS = bytes(value for tone in range(256) for value in (tone, tone, tone, 0))


def grey_pixels(data: bytes) -> np.ndarray | None:
    """A read-only (height, width) view of a whole, uncompressed BMP of 256 greys; else None."""
    if len(data) < _HEADER.size:
        return None
    magic, start, header_size, width, height, bits, compression = _HEADER.unpack_from(data)
    stride, palette = (width + 3) // 4 * 4, _FILE_HEADER_SIZE + header_size
    is_plain = (magic, bits, compression) == (b"BM", 8, 0) and header_size >= _INFO_HEADER_SIZE
    end = start + stride * abs(height)
    is_whole = width > 0 and palette + len(_GREYS) <= start < end <= len(data)
    if not (is_plain and is_whole and data.startswith(_GREYS, palette)):
        return None
    rows = np.ndarray((abs(height), width), np.uint8, data, start, (stride, 1))
    return rows[::-1] if height > 0 else rows  # a positive height means from the bottom up

"""Removes the padding that USB cameras put into JPEG files, which libjpeg reports as corruption."""

import re

_MARKER = re.compile(rb"\xff[\xc0-\xfe]")
_START_OF_SCAN = 0xDA
_WITHOUT_LENGTH = range(0xD0, 0xDA)
_SPARE_BYTES = re.compile(r"(\d+) extraneous bytes before marker 0x([0-9a-f]{2})")
_FIRST_RESTART = b"\xff\xd0"
_FEW_BYTES = 64  # a camera pads each restart interval a little, and libjpeg adds some of that up


def without_header_padding(data: bytes) -> bytes:
    """The file without any bytes that lie between the segments of its header."""
    segments, position = [data[:2]], 2
    while marker := _MARKER.search(data, position):
        start, kind = marker.start(), marker[0][1]
        if kind == _START_OF_SCAN:
            return b"".join([*segments, data[start:]])
        length = 0 if kind in _WITHOUT_LENGTH else int.from_bytes(data[start + 2 : start + 4])
        position = start + 2 + length
        segments.append(data[start:position])
    return data


def is_only_padded(data: bytes, warning: str) -> bool:
    """Whether libjpeg's `warning` of extraneous bytes is explained by a camera's padding.

    Damage can cause the same warning. So the file must be complete, and the extra bytes must be
    zeros, or few and in a file with restart markers.
    """
    is_complete = data.rfind(b"\xff\xd9") > data.rfind(b"\xff\xda")
    if not (is_complete and (match := _SPARE_BYTES.search(warning))):
        return False
    count, marker = int(match[1]), bytes.fromhex(f"ff{match[2]}")
    if count < _FEW_BYTES and _FIRST_RESTART in data:
        return True
    return count < len(data) and b"\0" * count + marker in data

"""Tells a finished image file from one that its writer is still working on."""

from contextlib import suppress

from aoi.pipeline.images.header import MAX_PHOTO_PIXELS, TooLargeError
from aoi.pipeline.images.raster import read_raster
from aoi.pipeline.images.tiff import read_layout
from aoi.pipeline.station.frames import CHUNK, Snapshot
from aoi.pipeline.system.errors import InputError

_END_MARKERS = {b"\xff\xd8": b"\xff\xd9", b"\x89P": b"IEND\xaeB`\x82"}  # by how a file starts
_TAIL = 512  # bytes; some cameras pad a file with zeros to a whole block
_PATCHED_HEAD = 8  # bytes that a TIFF or BMP writer may fill in last
_LEAST_PATCHED = 1024  # bytes; a shorter file is compared from its start


def has_end_marker(snapshot: Snapshot) -> bool:
    """Whether it is a JPEG or PNG file that ends as a finished one does. This is quick."""
    with open(snapshot.path, "rb") as file:
        marker = _END_MARKERS.get(file.read(2))
        file.seek(max(snapshot.size - _TAIL, 0))
        return marker is not None and file.read().rstrip(b"\0").endswith(marker)


def decodes(snapshot: Snapshot) -> bool:
    """Whether all of its pixels can be read.

    The model may refuse a very large image, so that is not decoded: a TIFF's strips must be there.
    """
    try:
        read_raster(snapshot.path, MAX_PHOTO_PIXELS)
    except TooLargeError:
        with suppress(InputError):
            return 0 < read_layout(snapshot.path).data_end <= snapshot.size
        return False
    except Exception:  # whatever it is, the inspection will report it
        return False
    return True


def has_grown_into(earlier: Snapshot, later: Snapshot) -> bool:
    """Whether `later` is `earlier` with more written, at its end or over zeros that held room."""
    with open(earlier.path, "rb") as old, open(later.path, "rb") as new:
        start = _PATCHED_HEAD if earlier.size >= _LEAST_PATCHED else 0
        old.seek(start), new.seek(start)
        while chunk := old.read(CHUNK):
            if not new.read(len(chunk)).startswith(chunk.rstrip(b"\0")):
                return False
    return True

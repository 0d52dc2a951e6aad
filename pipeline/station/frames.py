"""A frame on its way to a verdict. Its bytes are a private copy, which no camera can overwrite."""

import hashlib
import itertools
import os
import time
import weakref
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

CHUNK = 2**20  # bytes that are read at a time
_DIGITS = 32  # hexadecimal digits kept of a SHA-256 hash, as in `files`


class Snapshot:
    """A copy of an image file. It is deleted when the last reference to this object goes."""

    def __init__(self, path: str, source: BinaryIO) -> None:
        self.path = path
        weakref.finalize(self, _discard, path)
        digest = hashlib.sha256()
        with open(path, "wb") as file:
            while chunk := source.read(CHUNK):
                digest.update(chunk)
                file.write(chunk)
            self.size = file.tell()
        self.digest = digest.hexdigest()[:_DIGITS]


class Inbox:
    """The folder of one process's snapshots. What a killed process left in it is deleted."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        for leftover in folder.iterdir():
            _discard(str(leftover))
        # Names start with the present time, so that none is that of a file which had to stay.
        self._prefix, self._numbers = str(folder / f"{time.time_ns()}-"), itertools.count()

    def copy(self, source: BinaryIO) -> Snapshot:
        """Copy the rest of an open file. Threads may call this at once."""
        return Snapshot(f"{self._prefix}{next(self._numbers)}", source)


@dataclass(frozen=True)
class Frame:
    """One image from the camera. `content` is its bytes, or the reason why they are missing."""

    name: str | None
    content: Snapshot | str
    arrived: float = field(default_factory=time.monotonic)  # at the earliest, by that clock
    taken: datetime = field(default_factory=datetime.now)  # in local time, without a zone
    expect: str | None = None  # in place of the line's expected text
    template: Path | None = None  # in place of the line's templates
    trigger: int | None = None  # the PLC's number for its part, if the frame names one
    begun: float | None = None  # when its first byte was seen, by `time.monotonic`
    camera: str = ""
    template_name: str | None = None  # of one of the line's templates
    serial: str | None = None
    lot: str | None = None  # in place of the live one
    recipe: str | None = None  # to select


def printable(name: str) -> str:
    """A name as valid Unicode. A byte that is not UTF-8 is spelt out as Python does: \\udce9."""
    return name.encode("utf-8", "backslashreplace").decode()


def _discard(path: str) -> None:
    with suppress(OSError):  # Windows keeps a file that is still mapped; the next start deletes it
        os.unlink(path)

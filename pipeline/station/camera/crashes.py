"""Keeps a frame that crashes the whole process from doing so at every restart."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from aoi.pipeline.station.frames import Frame, Snapshot

_MOST_CRASHES = 2  # since one may be a kill, or a power cut
_CRASHED = f"ended the station {_MOST_CRASHES} times while it was inspected, as by filling memory"
_RECORD_SIZE = 64  # bytes


class CrashGuard:
    """`file` names the frame that is being inspected, and how often that has been tried."""

    def __init__(self, file: BinaryIO) -> None:
        digest, _, tries = file.read(_RECORD_SIZE).decode("ascii", "replace").partition(" ")
        self._file, self._suspect = file, digest
        self._crashes = int(tries) if tries.strip().isdecimal() else 0

    @contextmanager
    def trying(self, frame: Frame) -> Iterator[Frame]:
        """Yield `frame` to be judged; without its bytes, if it has crashed too often."""
        digest = frame.content.digest if isinstance(frame.content, Snapshot) else "-"
        crashes = self._crashes if digest == self._suspect else 0
        self._write(f"{digest} {crashes + 1}")
        yield replace(frame, content=_CRASHED) if crashes >= _MOST_CRASHES else frame
        self._write("")

    def _write(self, record: str) -> None:
        with suppress(OSError):  # the store raises the alarm for a full disk
            self._file.seek(0)
            self._file.write(record.ljust(_RECORD_SIZE).encode())


@contextmanager
def open_crash_guard(path: Path) -> Iterator[CrashGuard]:
    """The guard whose record is the file `path`."""
    path.touch()
    with path.open("r+b", buffering=0) as file:
        yield CrashGuard(file)

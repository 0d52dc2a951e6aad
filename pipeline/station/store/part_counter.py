"""The last part's number, in a file of its own, so that no number is ever used twice.

The file has a fixed size and is overwritten in place, which works on a full disk too.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

COUNTER = "counter"
_RECORD_SIZE = 64  # bytes
_BLOCK = 1000  # numbers that are claimed with one flush to the disk
_SAME_BOOT = 2  # seconds by which two estimates of the machine's start may differ


class PartCounter:
    """`file` holds the last number, the highest that is claimed, and when the machine started.

    Only a claim is flushed. So if the machine itself has stopped, the claimed numbers are skipped.
    """

    def __init__(self, file: BinaryIO) -> None:
        self._file, self.last, self._claimed = file, 0, 0
        self.was_used = bool(record := file.read(_RECORD_SIZE))
        with suppress(ValueError):  # the store's last verdict stands in for a damaged record
            last, claimed, booted = map(int, record.split())
            self.last = last if abs(booted - _boot_time()) <= _SAME_BOOT else claimed
        self.release()

    def use(self, part: int) -> None:
        """Note a number before it is given out."""
        self.last, is_new_claim = part, part > self._claimed
        if is_new_claim:
            self._claimed = part + _BLOCK
        self._write(is_new_claim)

    def release(self) -> None:
        """Give back the claimed numbers that were not used."""
        self._claimed = self.last
        self._write(False)

    def _write(self, flush: bool) -> None:
        self._file.seek(0)
        self._file.write(f"{self.last} {self._claimed} {_boot_time()}".ljust(_RECORD_SIZE).encode())
        if flush:
            os.fsync(self._file.fileno())


@contextmanager
def open_counter(folder: Path) -> Iterator[PartCounter]:
    """The counter of the store in `folder`."""
    (folder / COUNTER).touch()
    with (folder / COUNTER).open("r+b", buffering=0) as file:
        counter = PartCounter(file)
        yield counter
        with suppress(OSError):  # then the next start may skip some numbers
            counter.release()


def _boot_time() -> int:
    return round(time.time() - time.monotonic())

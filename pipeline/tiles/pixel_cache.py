"""A cache of decoded pixels in a temporary file."""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable
from typing import IO

import numpy as np

_MOST_BYTES = 1_000_000_000
_FILE_LOCK = threading.Lock()  # guards the file position; global, since a lock cannot be pickled


class PixelCache:
    """Caches uint8 arrays by key in a temporary file, until that holds 1 GB.

    An array is stored only when its key is asked for a second time, since most are read only once.
    """

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._index: dict[str, tuple[int, tuple[int, ...]]] = {}  # offset and shape
        self._files: dict[int, IO[bytes]] = {}  # by process, since forked ones share a position

    def get(self, key: str, decode: Callable[[], np.ndarray]) -> np.ndarray:
        """The uint8 pixels of `key`: from the cache, or else from `decode()`."""
        if key not in self._used:
            self._used.add(key)
            return decode()
        with _FILE_LOCK:
            file = self._process_file()
            if key in self._index:
                offset, shape = self._index[key]
                file.seek(offset)
                return np.frombuffer(file.read(int(np.prod(shape))), np.uint8).reshape(shape)
        pixels = decode()
        with _FILE_LOCK:
            end = file.seek(0, os.SEEK_END)
            if end + pixels.size <= _MOST_BYTES:
                file.write(pixels.tobytes())
                file.flush()
                self._index[key] = end, pixels.shape
        return pixels

    def _process_file(self) -> IO[bytes]:
        if os.getpid() not in self._files:
            self._index.clear()
            self._files[os.getpid()] = file = tempfile.TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, file.close)
        return self._files[os.getpid()]

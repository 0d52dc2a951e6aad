"""Limits OpenBLAS to one thread while a scan is registered and resampled."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from types import ModuleType

import cv2  # noqa: F401  (loads NumPy's and OpenCV's OpenBLAS, so that both are found)
from threadpoolctl import ThreadpoolController

_LOCK = threading.Lock()
_LIMITS = ExitStack()
_users = 0


@contextmanager
def single_threaded_blas() -> Iterator[None]:
    """Run OpenBLAS on one thread, so that sums are rounded alike in every worker.

    The limit applies to the whole process. Any number of threads may be inside at once, and the
    earlier limits are restored when the last one leaves.
    """
    global _users
    with _LOCK:
        # SciPy has its own OpenBLAS, which may have been loaded since the first thread entered.
        if any(library.num_threads > 1 for library in _openblas().lib_controllers):
            _LIMITS.enter_context(_openblas().limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _LOCK:
            _users -= 1
            if not _users:
                _LIMITS.close()


@cache
def scipy_linalg() -> ModuleType:
    """Import `scipy.linalg`, so that `single_threaded_blas` from now on limits its OpenBLAS too."""
    from scipy import linalg

    with _LOCK:
        _openblas.cache_clear()
    return linalg


@cache
def _openblas() -> ThreadpoolController:
    """Find the loaded copies of OpenBLAS once, since the search takes milliseconds."""
    return ThreadpoolController().select(internal_api="openblas")

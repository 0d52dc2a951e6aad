"""Wraps reads with libvips, so that they raise InputError and keep no memory or files open."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import pyvips

from aoi.pipeline.system.errors import InputError

_CACHE_LOCK = threading.Lock()


@contextmanager
def decoding() -> Iterator[None]:
    """Enclose one read of an image: turn libvips' errors into InputError, and free its caches."""
    try:
        yield
    except pyvips.Error as error:
        detail = (error.detail.strip() or error.message).splitlines()[0]
        raise InputError(f"is truncated or damaged ({detail})") from None
    finally:
        _empty_operation_cache()


def _empty_operation_cache() -> None:
    """Drop libvips' cached operations, which hold a decoder's buffers and a tiled TIFF's file.

    `Image.invalidate` only marks them as stale. Lowering the limit is what frees them.
    """
    with _CACHE_LOCK:
        limit = pyvips.cache_get_max()
        try:
            pyvips.cache_set_max(0)
        finally:
            pyvips.cache_set_max(limit)

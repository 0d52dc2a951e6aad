"""Ending a command in good order on Ctrl-C, a kill or a closed terminal."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
_SIGNALS = [getattr(signal, name) for name in _NAMES if hasattr(signal, name)]


def asked_to_end() -> threading.Event:
    """An event that SIGINT, SIGTERM and SIGHUP now set, so that a command can finish its step."""
    ended = threading.Event()
    for number in _SIGNALS:
        signal.signal(number, lambda *_: ended.set())
    return ended


@contextmanager
def interruptible(ended: threading.Event) -> Iterator[None]:
    """Leave the block at once, and without an error, when a signal comes. It sets `ended`."""

    def interrupt(*_: object) -> None:
        if not ended.is_set():  # a second Ctrl-C must not break into the tidying up
            ended.set()
            raise KeyboardInterrupt

    handlers = {number: signal.signal(number, interrupt) for number in _SIGNALS}
    try:
        yield
    except BaseException:
        # Libraries turn an interrupt into errors of their own, such as a broken pool of workers.
        if not ended.is_set():
            raise
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)

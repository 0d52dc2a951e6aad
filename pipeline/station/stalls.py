"""Notices that this process was held up, so that an old frame does not pass for a fresh one."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_STALL = 1.0  # seconds without a beat; also how long the frames that piled up take to come in


class StallDetector:
    """One thread calls `beat` several times a second. A longer gap is a stall."""

    def __init__(self) -> None:
        self._beat = math.inf
        self._last = -math.inf, 0.0  # when the last stall ended, and its length

    def beat(self) -> None:
        """Note that the thread is running."""
        if (gap := (now := time.monotonic()) - self._beat) > _STALL:
            self._last = now, gap
        self._beat = now

    def delay_of(self, received: float) -> float:
        """The seconds for which a stall may have held up what was received at that time."""
        # After a stall, another thread may ask before the one that beats has run again.
        if (gap := time.monotonic() - self._beat) > _STALL:
            return gap
        ended, length = self._last
        return length if received < ended + _STALL else 0


@contextmanager
def repeating(action: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call `action` in a thread, with pauses of `seconds`, for as long as the block lasts."""
    ended = threading.Event()

    def repeat() -> None:
        while not ended.wait(seconds):
            action()

    thread = threading.Thread(target=repeat)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()

"""What the PLC is told. Only a fresh pass of the latest frame ever reads as a pass."""

import math
import threading
import time
from collections import deque
from enum import IntEnum
from typing import NamedTuple

from aoi.pipeline.rows import Verdict

HISTORY = 32  # verdicts


class Code(IntEnum):
    """A verdict as a register holds it. Every code but PASS means reject."""

    NONE = 0
    PASS = 1
    FAIL = 2
    ERROR = 3
    LATE = 4  # it passed, but the part may have gone by


class Reading(NamedTuple):
    """The signal at one instant."""

    part: int
    code: Code
    score: float | None
    age: float  # seconds since the last verdict
    waiting: int  # frames that have arrived, and have no verdict yet
    history: list[Code]  # of the part, of the one before it, and so on


class PartSignal:
    """The part counter and the latest verdicts. A verdict stands for `hold` seconds at most."""

    def __init__(self, part: int, hold: float) -> None:
        self.part, self._hold, self._lock = part, hold, threading.Lock()
        self._history = deque([Code.NONE] * HISTORY, maxlen=HISTORY)
        self._given, self._waiting, self._is_cleared = -math.inf, 0, False
        self._score: float | None = None

    def announce(self) -> None:
        """Count a frame that has arrived."""
        with self._lock:
            self._waiting += 1

    def give(self, verdict: Verdict, score: float | None, is_late: bool) -> None:
        """Count a part, whose frame was announced."""
        code = Code.LATE if is_late and verdict == "pass" else Code[verdict.upper()]
        with self._lock:
            self.part, self._waiting = self.part + 1, self._waiting - 1
            self._history.appendleft(code)
            self._given, self._score, self._is_cleared = time.monotonic(), score, False

    def clear(self) -> None:
        """Withdraw the latest verdict, so that it cannot be taken for the next part's."""
        with self._lock:
            self._is_cleared = True

    def read(self) -> Reading:
        """The counter and the verdicts, all of the same instant."""
        with self._lock:
            age, code = time.monotonic() - self._given, self._history[0]
            is_stale = age > self._hold or self._waiting > 0
            if self._is_cleared or (code == Code.PASS and is_stale):
                code = Code.NONE
            return Reading(self.part, code, self._score, age, self._waiting, list(self._history))

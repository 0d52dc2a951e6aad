"""What the PLC is told. Only a fresh pass of the part at hand ever reads as a pass."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from aoi.pipeline.schema.rows import Verdict
from aoi.pipeline.station.plc.triggers import HISTORY, Trigger, TriggerLog, VerdictCode

_CODES: dict[Verdict, VerdictCode] = {
    "pass": VerdictCode.PASS,
    "fail": VerdictCode.FAIL,
}  # any other is ERROR


class SignalState(NamedTuple):
    """The signal at one instant."""

    part: int
    code: VerdictCode
    score: float | None
    age: float  # seconds since the last verdict
    waiting: int  # frames that have arrived, and have no verdict yet
    history: list[VerdictCode]  # of the part, of the one before it, and so on
    triggers: list[tuple[int, VerdictCode]]  # each trigger number with its verdict, newest first


@dataclass(frozen=True, eq=False)
class Ticket:
    """A frame's place among the other frames and the triggers, from its arrival to its verdict."""

    order: int
    at: float
    begun: float  # when its first byte came, at the earliest
    plain: Trigger | None  # the last write of 0 before it
    numbered: Trigger | None  # the last trigger number before it


class PartSignal:
    """The part counter and the latest verdicts. A verdict stands for `hold` seconds at most.

    After a restart, frames may still come whose triggers this process has not seen.
    """

    def __init__(
        self, part: int, hold: float, is_restart: bool, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.part, self._hold, self._clock, self._lock = part, hold, clock, threading.Lock()
        self._settled = clock() + hold if is_restart else -math.inf
        self._plain, self._numbered = (TriggerLog(hold, self._settled) for _ in range(2))
        self._history = deque([VerdictCode.NONE] * HISTORY, maxlen=HISTORY)
        self._waiting: dict[Ticket, None] = {}  # oldest first
        self._announced = 0
        self._newest: Ticket | None = None  # of the frames that have their verdict
        self._code, self._given = VerdictCode.NONE, -math.inf
        self._score: float | None = None

    def trigger(self, number: int | None = None) -> None:
        """Note that the PLC triggers the camera. A number may be written again and again."""
        with self._lock:
            latest = self._numbered.latest
            if number is None:
                self._plain.add(self._clock())
            elif number and not (latest and latest.number == number):
                self._numbered.add(self._clock(), number)
            else:
                return
            self._code = VerdictCode.NONE

    def announce(self, begun: float | None = None) -> Ticket:
        """Count a frame that has arrived. `begun` is when its first byte came; by default now."""
        with self._lock:
            self._announced, now = self._announced + 1, self._clock()
            begun = now if begun is None else begun
            triggers = self._plain.count_frame(begun), self._numbered.count_frame(begun)
            ticket = Ticket(self._announced, now, begun, *triggers)
            self._waiting[ticket] = None
            return ticket

    def give(
        self,
        ticket: Ticket,
        verdict: Verdict,
        score: float | None,
        is_late: bool,
        number: int | None = None,
    ) -> bool:
        """Count a part. `number` is the trigger that its frame names, if it names one.

        Returns False if the frame cannot be matched to any trigger for sure.
        """
        code = _late_if(is_late, _CODES.get(verdict, VerdictCode.ERROR))
        with self._lock:
            del self._waiting[ticket]
            is_named = number is not None and self._numbered.latest is not None
            numbered, is_sure = self._numbered_trigger(ticket, number if is_named else None)
            is_sure_plain = ticket.plain is None or ticket.plain.owns(ticket.begun)
            if numbered:
                numbered.answer(_late_if(not is_sure, code), is_named)
            if ticket.plain:
                ticket.plain.answer(code, False)
            if self._newest is None or ticket.order > self._newest.order:
                self._newest = ticket
            is_at_hand = (
                ticket is self._newest
                and (ticket.plain is self._plain.latest and is_sure_plain)
                and (numbered is self._numbered.latest and is_sure)
                # Else the PLC sends no triggers, or sent this frame's before the restart.
                and bool(numbered or ticket.plain or ticket.begun >= self._settled)
            )
            self._code = _late_if(not is_at_hand, code)
            self._history.appendleft(code)
            self.part, self._given, self._score = self.part + 1, self._clock(), score
            return is_sure and (is_sure_plain or numbered is not None)

    def read(self) -> SignalState:
        """The counter and the verdicts, all of the same instant."""
        with self._lock:
            age, code = self._clock() - self._given, self._code
            if code == VerdictCode.PASS and (age > self._hold or self._is_contested()):
                code = VerdictCode.NONE
            triggers = [(each.number, each.verdict) for each in self._numbered.recent]
            waiting, history = len(self._waiting), list(self._history)
            return SignalState(self.part, code, self._score, age, waiting, history, triggers)

    def _numbered_trigger(self, ticket: Ticket, number: int | None) -> tuple[Trigger | None, bool]:
        """The trigger that a frame names, or else follows, and False if that is in doubt."""
        if number is None:
            return ticket.numbered, ticket.numbered is None or ticket.numbered.owns(ticket.begun)
        numbered = self._numbered.find(number)
        return (
            numbered,
            numbered is not None and ticket.begun >= numbered.at and not numbered.is_reused,
        )

    def _is_contested(self) -> bool:
        """Whether a frame waits that may be of the part at hand. One that got stuck is not."""
        last = next(reversed(self._waiting), None)
        return bool(last and self._newest and last.at > self._newest.at - self._hold)


def _late_if(is_unsure: bool, code: VerdictCode) -> VerdictCode:
    return VerdictCode.LATE if is_unsure and code == VerdictCode.PASS else code

"""What the PLC is told. Only a fresh pass of the part at hand ever reads as a pass."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from aoi.pipeline.schema.rows import Verdict
from aoi.pipeline.station.plc.triggers import HISTORY, Trigger, TriggerLog, VerdictCode, joint_code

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
    waiting: int  # frames that have arrived, and whose parts have no verdict yet
    history: list[VerdictCode]  # of the part, of the one before it, and so on
    triggers: list[tuple[int, VerdictCode]]  # each trigger number with its verdict, newest first


@dataclass(frozen=True, eq=False)
class Ticket:
    """A frame's place among the other frames and the triggers, from its arrival to its verdict."""

    camera: str
    order: int
    at: float
    begun: float  # when its first byte came, at the earliest
    plain: Trigger | None  # the last write of 0 before it
    numbered: Trigger | None  # the last trigger number before it
    first_after: Trigger | None  # one of those two, if no other frame of its camera has followed it


class PartSignal:
    """The part counter and the latest verdicts. A verdict stands for `hold` seconds at most.

    Each camera's frames are matched to the triggers apart from the others'. After a restart, frames
    may still come whose triggers this process has not seen.
    """

    def __init__(
        self,
        part: int,
        hold: float,
        is_restart: bool,
        clock: Callable[[], float] = time.monotonic,
        cameras: Iterable[str] = ("",),
    ) -> None:
        self.part, self.hold, self.clock, self._lock = part, hold, clock, threading.Lock()
        self._settled = clock() + hold if is_restart else -math.inf
        self._plain = {camera: TriggerLog(hold, self._settled) for camera in cameras}
        self._numbered = {camera: TriggerLog(hold, self._settled) for camera in self._plain}
        self._history = deque([VerdictCode.NONE] * HISTORY, maxlen=HISTORY)
        self._waiting: dict[Ticket, None] = {}  # oldest first
        self._announced = self._triggered = self._last_number = 0
        self._newest: Ticket | None = None  # of the frames that have their verdict
        self._code, self._given = VerdictCode.NONE, -math.inf
        self._score: float | None = None

    def trigger(self, number: int | None = None, cameras: Collection[str] = ()) -> None:
        """Note that the PLC triggers these cameras, or all. A number may be written repeatedly."""
        with self._lock:
            if number in (0, self._last_number):
                return
            self._triggered, now = self._triggered + 1, self.clock()
            for camera, log in (self._numbered if number else self._plain).items():
                log.add(self._triggered, now, number or 0, not cameras or camera in cameras)
            self._last_number, self._code = number or self._last_number, VerdictCode.NONE

    def announce(self, begun: float | None = None, camera: str = "") -> Ticket:
        """Count a frame that has arrived. `begun` is when its first byte came; by default now."""
        with self._lock:
            self._announced, now = self._announced + 1, self.clock()
            begun = now if begun is None else begun
            plain, numbered = (
                logs[camera].count_frame(begun) for logs in (self._plain, self._numbered)
            )
            first = next((each for each in (numbered, plain) if each and each.frames == 1), None)
            ticket = Ticket(camera, self._announced, now, begun, plain, numbered, first)
            self._waiting[ticket] = None
            return ticket

    def trigger_of(self, ticket: Ticket, number: int | None) -> Trigger | None:
        """The trigger that a frame names, or else the one that it is the first to follow."""
        with self._lock:
            log = self._numbered[ticket.camera]
            return log.find(number) if number and log.latest else ticket.first_after

    def is_matched(self, ticket: Ticket, number: int | None) -> bool:
        """False if the PLC sends triggers, and a frame cannot be matched to any for sure."""
        with self._lock:
            return self._is_matched(ticket, number)

    def give(
        self,
        frames: Mapping[Ticket, int | None],
        verdict: Verdict,
        score: float | None,
        is_late: bool,
    ) -> bool:
        """Count a part. `frames` has the trigger number that each of its frames names, or None.

        Returns whether all of them are matched to their triggers.
        """
        code = _late_if(is_late, _CODES.get(verdict, VerdictCode.ERROR))
        with self._lock:
            is_matched = all(self._is_matched(*frame) for frame in frames.items())
            at_hand = [self._answer(ticket, number, code) for ticket, number in frames.items()]
            self._code = _late_if(not (all(at_hand) and self._newest in frames), code)
            self._history.appendleft(code)
            self.part, self._given, self._score = self.part + 1, self.clock(), score
            return is_matched

    def read(self) -> SignalState:
        """The counter and the verdicts, all of the same instant."""
        with self._lock:
            age, code = self.clock() - self._given, self._code
            if code == VerdictCode.PASS and (age > self.hold or self._is_contested()):
                code = VerdictCode.NONE
            by_trigger = zip(*(log.recent for log in self._numbered.values()))
            triggers = [(each[0].number, joint_code(each)) for each in by_trigger]
            waiting, history = len(self._waiting), list(self._history)
            return SignalState(self.part, code, self._score, age, waiting, history, triggers)

    def _answer(self, ticket: Ticket, number: int | None, code: VerdictCode) -> bool:
        """Give a frame's triggers its part's code. Returns whether they are surely the latest."""
        del self._waiting[ticket]
        numbered, is_sure = self._numbered_trigger(ticket, number)
        is_sure_plain = ticket.plain is None or ticket.plain.owns(ticket.begun)
        if numbered:
            numbered.answer(_late_if(not is_sure, code), number is not None)
        if ticket.plain:
            ticket.plain.answer(code, False)
        if self._newest is None or ticket.order > self._newest.order:
            self._newest = ticket
        return (
            (ticket.plain is self._plain[ticket.camera].latest and is_sure_plain)
            and (numbered is self._numbered[ticket.camera].latest and is_sure)
            # Else the PLC sends no triggers, or sent this frame's before the restart.
            and bool(numbered or ticket.plain or ticket.begun >= self._settled)
        )

    def _is_matched(self, ticket: Ticket, number: int | None) -> bool:
        numbered, is_sure = self._numbered_trigger(ticket, number)
        return is_sure and bool(numbered or not ticket.plain or ticket.plain.owns(ticket.begun))

    def _numbered_trigger(self, ticket: Ticket, number: int | None) -> tuple[Trigger | None, bool]:
        """The trigger that a frame names, or else follows, and False if that is in doubt."""
        log = self._numbered[ticket.camera]
        if number is None or log.latest is None:
            return ticket.numbered, ticket.numbered is None or ticket.numbered.owns(ticket.begun)
        numbered = log.find(number)
        return (
            numbered,
            numbered is not None and ticket.begun >= numbered.at and not numbered.is_reused,
        )

    def _is_contested(self) -> bool:
        """Whether a frame waits that may be of the part at hand. One that got stuck is not."""
        last = next(reversed(self._waiting), None)
        return bool(last and self._newest and last.at > self._newest.at - self.hold)


def _late_if(is_unsure: bool, code: VerdictCode) -> VerdictCode:
    return VerdictCode.LATE if is_unsure and code == VerdictCode.PASS else code

"""The PLC's latest triggers, and whether a frame is sure to belong to one of them.

A frame that does not name its trigger is matched by order. That holds only while each trigger gets
one frame before the next: after one that got none, the next frame may be the late one.
"""

import math
import re
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from enum import IntEnum

HISTORY = 32  # verdicts, and triggers
HIGHEST_NUMBER = 2**16 - 1
_NUMBER_IN_NAME = re.compile(r"(?<![a-z])trigger-([0-9]+)[^/\\]*$")


class VerdictCode(IntEnum):
    """A verdict as a register holds it. Every code but PASS means reject."""

    NONE = 0
    PASS = 1
    FAIL = 2
    ERROR = 3
    LATE = 4  # it passed, but may be another part's frame, or the part may have gone by


@dataclass
class Trigger:
    """One part, as the PLC announced it, and what one camera has sent for it."""

    index: int  # counts all triggers, and is the same for each camera
    number: int
    at: float  # by the signal's clock
    is_out_of_step: bool  # whether an earlier trigger's frame may still come
    is_reused: bool  # whether an earlier trigger of this number still lacks its verdict
    is_used: bool  # whether its recipe asks this camera for a frame
    frames: int = 0  # that arrived between it and the next trigger
    has_older_frame: bool = False  # whether one of those had begun before it
    code: VerdictCode = VerdictCode.NONE
    is_named: bool = False  # whether `code` is of a frame that carried `number`
    is_superseded: bool = False  # whether the PLC has since given its number to another part

    @property
    def verdict(self) -> VerdictCode:
        """What the PLC reads: `code`, unless that is a pass which may be another part's."""
        if self.code != VerdictCode.PASS:
            return self.code
        if self.is_superseded:
            return VerdictCode.LATE
        return VerdictCode.NONE if self.frames > 1 and not self.is_named else self.code

    def owns(self, begun: float) -> bool:
        """Whether a frame that arrived after it, and began at that time, is sure to be its own."""
        # Only its first verdict is in doubt: a PLC that has stopped triggering takes the others.
        return begun >= self.at and not (self.is_out_of_step and not self.code)

    def answer(self, code: VerdictCode, is_named: bool) -> None:
        """Take a frame's verdict. A second one makes it `error`."""
        self.code, self.is_named = VerdictCode.ERROR if self.code else code, is_named


class TriggerLog:
    """`recent` has the newest trigger first. A camera has `hold` seconds to get back in step.

    After a restart, it is out of step for the first trigger, and until `unsure_until`.
    """

    def __init__(self, hold: float, unsure_until: float = -math.inf) -> None:
        self.recent: deque[Trigger] = deque(maxlen=HISTORY)
        self._hold, self._unsure_until = hold, unsure_until
        self._has_slipped = False  # since the last trigger for which the camera was used
        self._is_first = unsure_until > -math.inf

    @property
    def latest(self) -> Trigger | None:
        """None if the PLC has sent no trigger since the start."""
        return self.recent[0] if self.recent else None

    def add(self, index: int, now: float, number: int, is_used: bool) -> None:
        """Note a trigger."""
        if last := self.latest:
            self._has_slipped |= last.frames != int(last.is_used) or last.has_older_frame
        if self._has_slipped:
            self._unsure_until = now + self._hold
        is_out_of_step = now < self._unsure_until or self._is_first
        if is_used:
            self._has_slipped = self._is_first = False
        same_number = [each for each in self.recent if each.number == number]
        for earlier in same_number:
            earlier.is_superseded = True
        is_reused = any(each.is_used and not each.code for each in same_number)
        self.recent.appendleft(Trigger(index, number, now, is_out_of_step, is_reused, is_used))

    def count_frame(self, begun: float) -> Trigger | None:
        """Note that a frame has arrived, and return the trigger that it follows."""
        if self.latest:
            self.latest.frames += 1
            self.latest.has_older_frame |= begun < self.latest.at
        return self.latest

    def find(self, number: int) -> Trigger | None:
        """The newest trigger of this number."""
        return next((each for each in self.recent if each.number == number), None)


def joint_code(by_camera: Iterable[Trigger]) -> VerdictCode:
    """What the PLC reads for one trigger. A part answers it for all of its cameras at once."""
    codes = {each.verdict for each in by_camera if each.code}
    worst_first = VerdictCode.ERROR, VerdictCode.FAIL, VerdictCode.LATE, VerdictCode.NONE
    otherwise = VerdictCode.PASS if codes else VerdictCode.NONE
    return next((code for code in worst_first if code in codes), otherwise)


def trigger_in(name: str) -> int | None:
    """The trigger number in a file's name, such as trigger-17.jpg or cam1_trigger-00017_a.bmp."""
    return int(found[1]) if (found := _NUMBER_IN_NAME.search(name)) else None

"""Gathers the cameras' frames into parts, and gives each part the verdict of its worst frame.

Frames are of one part if they have one trigger; with no trigger, one serial number; and with
neither, one name. A part keeps the job that was live when it began.
"""

import math
import statistics
import threading
from collections import OrderedDict, defaultdict, deque
from collections.abc import Hashable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from aoi.pipeline.inference.result import Result
from aoi.pipeline.station.frames import Frame
from aoi.pipeline.station.identity import stem_of
from aoi.pipeline.station.judged import JudgedFrame, JudgedPart
from aoi.pipeline.station.plc.part_signal import PartSignal, Ticket
from aoi.pipeline.station.plc.triggers import HISTORY, Trigger
from aoi.pipeline.station.recipes import Job, RecipeBook

MISSING = "no frame came"
_WORST_FIRST = "fail", "error", "counted", "pass"
_LEAST_WAIT = (
    0.25  # seconds that a part matched by name waits for its frames, however fast the line
)
_INTERVALS = 9  # between a camera's latest frames, whose median is the line's cycle


@dataclass(eq=False)
class OpenPart:
    """A part from its first frame to its verdict."""

    key: Hashable
    job: Job
    cameras: tuple[str, ...]  # that must each give one frame
    due: float  # when it stops waiting for them, by the signal's clock
    tickets: dict[Ticket, int | None] = field(default_factory=dict)  # with the trigger they name
    judged: list[JudgedFrame] = field(default_factory=list)
    is_closed: bool = False  # whether no further frame can join it
    outcome: "Future[JudgedPart]" = field(default_factory=Future)


class Admission(NamedTuple):
    """A frame in its part. With a `refusal`, it is not inspected and gets the verdict `error`."""

    frame: Frame
    ticket: Ticket
    part: OpenPart
    refusal: str | None


class PartTracker:
    """`admit` each frame as it arrives, `add` its result, and `conclude` the parts in `ready`.

    With `in_order`, as for a PLC that may go by order, no part overtakes one with a serial number.
    """

    def __init__(self, signal: PartSignal, book: RecipeBook, in_order: bool = True) -> None:
        self._in_order = in_order
        self._signal, self._book, self._lock = signal, book, threading.Lock()
        self._open: OrderedDict[Hashable, OpenPart] = OrderedDict()
        self._ready: deque[OpenPart] = deque()
        self._closed_triggers: deque[Hashable] = deque(maxlen=2 * HISTORY)
        self._arrivals = defaultdict[str, deque[float]](lambda: deque(maxlen=_INTERVALS + 1))

    def admit(self, frame: Frame, ticket: Ticket) -> Admission:
        """Put a frame into the part that it shows, which may be a new one."""
        trigger = self._signal.trigger_of(ticket, frame.trigger)
        key = _key_of(frame, trigger)
        with self._lock:
            self._close_due(ticket.at)
            part = self._open.get(key)
            if part and not trigger and frame.camera in (each.camera for each in part.tickets):
                self._close(part)  # this is the next part of that name
            part = self._open.get(key) or self._new_part(key, frame, ticket, trigger)
            self._arrivals[ticket.camera].append(ticket.at)
            refusal = self._refusal(frame, part)
            if frame.camera not in part.cameras:  # it must not take the place of a frame
                part = OpenPart(object(), part.job, (), -math.inf)
            elif len(part.cameras) > 1 and key in self._closed_triggers:
                refusal, part.cameras = "came after its part's verdict, or is a second frame", ()
            part.tickets[ticket] = frame.trigger
            self._open[part.key] = part
            if {each.camera for each in part.tickets} >= set(part.cameras):
                self._close_overtaken(part)
                self._close(part)
            return Admission(frame, ticket, part, refusal)

    def add(self, part: OpenPart, judged: JudgedFrame) -> None:
        """Note the result of one of a part's frames."""
        with self._lock:
            part.judged.append(judged)
            self._note_if_ready(part)

    def close_due(self, now: float) -> None:
        """Stop waiting for the frames that should have come by `now`."""
        with self._lock:
            self._close_due(now)

    def ready(self) -> Iterator[OpenPart]:
        """Take each part that is closed, and whose frames are all judged. One thread at a time."""
        while self._ready:
            yield self._ready.popleft()

    def conclude(self, part: OpenPart) -> JudgedPart:
        """A ready part's verdict, under the signal's next number."""
        frames = part.judged + [
            JudgedFrame(Frame(None, why, camera=camera), Result(None, "error", None, reason=why))
            for camera, why in self._objections(part)
        ]
        frames.sort(key=lambda each: _WORST_FIRST.index(each.result.verdict))
        serial, lot = (
            next(filter(None, [*(getattr(each.frame, key) for each in frames), *read]), None)
            for key in ("serial", "lot")
            for read in [[each.read.get(key) for each in frames]]
        )
        number = self._signal.part + 1
        return JudgedPart(number, frames, part.job.recipe or None, serial, lot or part.job.lot)

    def _objections(self, part: OpenPart) -> Iterator[tuple[str, str]]:
        """What rejects a part though its frames may pass, each with its camera or with ""."""
        if len(part.cameras) < 2:
            return
        for camera in part.cameras:
            tickets = [each for each in part.tickets if each.camera == camera]
            if len(tickets) != 1:
                yield camera, "several frames came" if tickets else MISSING
            elif not self._is_sure(part, tickets[0]):
                yield camera, "its frame may be of another part"
        given = {each.frame.serial for each in part.judged}
        for serials in (given, {each.read.get("serial") for each in part.judged}):
            if len(known := sorted(filter(None, serials))) > 1:
                yield "", f"its frames have different serial numbers: {', '.join(known)}"

    def _is_sure(self, part: OpenPart, ticket: Ticket) -> bool:
        """Whether a frame is surely of `part`. Once the PLC triggers, a name is no proof."""
        number, trigger = part.tickets[ticket], ticket.first_after
        if isinstance(part.key, str) and (ticket.numbered or ticket.plain):
            return False
        is_doubled = number is None and trigger is not None and trigger.frames > 1
        return self._signal.is_matched(ticket, number) and not is_doubled

    def _new_part(
        self, key: Hashable, frame: Frame, ticket: Ticket, trigger: Trigger | None
    ) -> OpenPart:
        job, wait = self._job_for(frame, ticket, trigger), self._signal.hold
        arrivals = self._arrivals[ticket.camera]
        if isinstance(key, str) and len(arrivals) > 1 and math.isfinite(ticket.begun):
            # Cameras that count for themselves give one name to two parts once one misses a frame.
            cycle = statistics.median(b - a for a, b in zip(arrivals, list(arrivals)[1:]))
            wait = min(max(cycle / 2, _LEAST_WAIT), wait)
        recipe = self._book.recipe_of(job)
        return OpenPart(key, job, tuple(recipe.models) if recipe else (), ticket.at + wait)

    def _job_for(self, frame: Frame, ticket: Ticket, trigger: Trigger | None) -> Job:
        begun = frame.begun or ticket.at
        job = self._book.job_at(begun if math.isfinite(begun) else ticket.at)
        if trigger:
            job, later = self._book.job_at(trigger.at), job
            is_old = frame.trigger is None and ticket.at - trigger.at > self._signal.hold
            if is_old and job != later:  # the PLC may have stopped triggering
                return Job(later.recipe, problem="the recipe was changed after its trigger")
        is_other = frame.recipe in self._book.recipes and frame.recipe != job.recipe
        if not is_other or (trigger and job.by == "plc"):
            return job
        return self._book.select("request", frame.recipe)

    def _refusal(self, frame: Frame, part: OpenPart) -> str | None:
        job = part.job
        if frame.recipe is not None and frame.recipe not in self._book.recipes:
            return f"the recipe {frame.recipe} is unknown"
        if job.problem:
            return job.problem
        if frame.recipe not in (None, job.recipe):
            return f"it names the recipe {frame.recipe}, but its part has the recipe {job.recipe}"
        if frame.camera not in part.cameras:
            return f"the recipe {job.recipe} does not use this camera"
        return None

    def _close_due(self, now: float) -> None:
        for part in [part for part in self._open.values() if part.due < now]:
            self._close(part)

    def _close_overtaken(self, complete: OpenPart) -> None:
        """A camera keeps its order, so an earlier part's frame is missing, and its verdict is due.

        A part that names its trigger waits on, since its verdict does not depend on its place.
        """
        earlier = takewhile(lambda part: part is not complete, self._open.values())
        for part in list(earlier) if len(complete.cameras) > 1 else ():
            may_be_overtaken = isinstance(part.key, tuple) and not self._in_order
            if not (may_be_overtaken or any(part.tickets.values())):
                self._close(part)

    def _close(self, part: OpenPart) -> None:
        del self._open[part.key]
        if isinstance(part.key, int):
            self._closed_triggers.append(part.key)
        part.is_closed = True
        self._note_if_ready(part)

    def _note_if_ready(self, part: OpenPart) -> None:
        if part.is_closed and len(part.judged) == len(part.tickets):
            self._ready.append(part)


def _key_of(frame: Frame, trigger: Trigger | None) -> Hashable:
    """What the frames of one part have in common. An int is a trigger, and a str a name."""
    if trigger:
        return trigger.index
    if frame.trigger or frame.serial:
        return frame.trigger, None if frame.trigger else frame.serial
    return stem_of(frame).casefold().replace(frame.camera.casefold(), "")

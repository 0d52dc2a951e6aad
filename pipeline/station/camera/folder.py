"""Follows a camera's folder, and decides when each of its files is read."""

import math
import posixpath
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from watchdog import events

from aoi.pipeline.station.alarms import Alarms
from aoi.pipeline.station.camera.folder_changes import (
    MOST_NOTICES,
    NEW_LINK,
    FileEvent,
    FolderChanges,
    Stamp,
    is_frame,
)
from aoi.pipeline.station.camera.frame_capture import SETTLED, FrameCapture, ReadCause
from aoi.pipeline.station.frames import printable
from aoi.pipeline.station.stalls import StallDetector

# All in seconds.
_TICK = 0.1  # between checks of all that waits
_EVENTS_FIRST = 0.02  # before a file is read unannounced, as its events may be on their way
_ROOM_EVERY = 0.002  # between checks for room, while files from before the start wait
_STILL_OPEN = 60.0  # without a change, after which a file is read though it was never closed
_FORGET_AFTER = 60.0  # in which a file that has gone may come back, as when a share drops out
_QUICK_FOR = 60.0  # of quick listings after one has found a frame that was not announced
# The least pause between listings, and in a large folder its multiple of a listing's time.
_QUICK_PAUSE, _SLOW_PAUSE = (0.1, 3), (2.0, 100)

_OLD_AT_A_TIME = 256  # files from before the start that may be held at once
_TEMPORARY = ("", ".tmp", ".temp", ".part", ".partial", ".filepart")


@dataclass
class _PendingRead:
    """A reading of a file that is due soon."""

    due: float
    arrived: float
    begun: float
    creations: int = 0  # that the system itself announced
    created: bool = False
    touched: bool = False


class CameraFolder:
    """Gives `capture` each change of `folder`. `has_room` says whether old files may be taken."""

    def __init__(
        self,
        folder: Path,
        changes: FolderChanges,
        capture: FrameCapture,
        alarms: Alarms,
        has_room: Callable[[], bool],
    ) -> None:
        self._folder, self._changes, self._capture = folder, changes, capture
        self._alarms, self._has_room = alarms, has_room
        self._open: dict[str, float] = {}  # when each file that is not closed was last written to
        self._begun: dict[str, float] = {}  # when each file that is not read was first written to
        self._pending: OrderedDict[str, _PendingRead] = OrderedDict()
        self._absent: dict[str, float] = {}  # since when each taken file has been missing
        self._told_suffixes = set(_TEMPORARY)
        self._stalls = StallDetector()  # of this loop, as while the backlog is full
        self._gets_events, self._quick_until = False, -math.inf
        self._listed = self._next_listing = self._next_tick = time.monotonic()
        self._started = time.time_ns()

        frames = self._frames_in(changes.list_files().files)
        for name in capture.captured.keys() - frames.keys():
            del capture.captured[name]
        self._old = OrderedDict(self._unknown(frames))
        self.skipped = len(frames) - len(self._old)  # as the journal lists them

    def run(self, stop: Callable[[], bool]) -> None:
        """Follow the folder until `stop` is true. What was announced by then is still read."""
        while not stop():
            change = self._changes.next(self._wait())
            self._stalls.beat()
            now = time.monotonic()
            if change:
                self._note(change)
            else:
                self._read_unannounced()
            if now >= self._next_tick and (not change or now - change.received < _TICK):
                self._tick()
        ended = time.monotonic()
        while (change := self._changes.next(_EVENTS_FIRST)) and change.received < ended + _TICK:
            self._note(change)
        self._capture.release_lost()

    def _wait(self) -> float:
        if self._may_take_old():
            return 0
        due = next(iter(self._pending.values())).due if self._pending else self._next_tick
        wait = max(min(due, self._next_tick) - time.monotonic(), 0)
        return min(wait, _ROOM_EVERY) if self._old else wait

    def _may_take_old(self) -> bool:
        return bool(self._old) and len(self._capture.held) < _OLD_AT_A_TIME and self._has_room()

    def _note(self, change: FileEvent) -> None:
        name, kind = change.name, change.kind
        self._gets_events = True
        if kind == events.EVENT_TYPE_MODIFIED and self._changes.announces_closing:
            self._begun.setdefault(name, change.received)
        elif kind == events.EVENT_TYPE_CREATED and not is_frame(name):  # it may be renamed to one
            self._begun[name] = change.received
        if kind == events.EVENT_TYPE_EVENTS_LOST:
            self._capture.miss("", "may have lost frames: they came faster than they were read")
            self._open.clear()
            self._next_listing = 0
        elif kind == NEW_LINK:
            self._next_listing = 0
        elif change.source is not None:
            self._note_move(change, change.source)
        elif not is_frame(name):
            return
        elif kind == events.EVENT_TYPE_MODIFIED and self._changes.announces_closing:
            if name not in self._open:
                self._capture.reopened(name, change.received)
            self._pending.pop(name, None)
            self._open[name] = change.received
        elif kind == events.EVENT_TYPE_CLOSED and self._open.pop(name, None) is not None:
            self._read_finished(change)
        else:
            pending = self._read_soon(name, change.received)
            pending.created |= kind == events.EVENT_TYPE_CREATED
            pending.creations += kind == events.EVENT_TYPE_CREATED and not change.is_synthetic
            pending.touched |= kind == events.EVENT_TYPE_ATTRIB

    def _note_move(self, change: FileEvent, source: str) -> None:
        self._pending.pop(source, None)
        self._old.pop(source, None)
        if source in self._begun:
            self._begun[change.name] = self._begun.pop(source)
        if (written := self._open.pop(source, None)) is not None:
            self._open[change.name] = written
        elif self._capture.rename(source, change.name):
            if is_frame(change.name):
                self._read_soon(change.name, change.received).touched = True
        elif is_frame(change.name) or is_frame(source):
            self._read_finished(change)

    def _read_finished(self, change: FileEvent) -> None:
        self._pending.pop(change.name, None)
        self._account_for_old(change.name)
        begun = self._begun.pop(change.name, change.received)
        if change.then == "moved":  # it is read under its next name
            self._begun[change.name] = begun
            self._capture.captured.pop(change.name, None)
        elif change.then == "rewritten":
            self._capture.skip(change.name)
        else:
            cause = ReadCause(self._earliest(change.received), closed=True, begun=begun)
            self._capture.read(change.name, cause, lambda: self._changes.was_overtaken(change))

    def _read_unannounced(self) -> None:
        if self._pending and next(iter(self._pending.values())).due <= time.monotonic():
            name, pending = self._pending.popitem(last=False)
            if name not in self._open:
                self._account_for_old(name, unless_unchanged=True)
                for _ in range(pending.creations - 1):
                    self._capture.miss(name)
                how = {"created": pending.created, "touched": pending.touched}
                cause = ReadCause(
                    pending.arrived, begun=self._begun.pop(name, pending.begun), **how
                )
                change = self._changes.unannounced(name)
                self._capture.read(name, cause, lambda: self._changes.was_overtaken(change))
        elif self._may_take_old():
            name = next(iter(self._old))
            self._account_for_old(name, unless_unchanged=True)
            if name not in self._open:
                self._capture.read(name, ReadCause(-math.inf, is_old=True, begun=-math.inf))

    def _account_for_old(self, name: str, unless_unchanged: bool = False) -> None:
        """A frame from before the start is missed if its file changes before its turn."""
        if (listed := self._old.pop(name, None)) is None:
            return
        now = self._capture.stamp(name) if unless_unchanged else None
        was_finished = listed.changed < self._started - SETTLED * 1e9
        if was_finished and (now is None or now[:2] != listed[:2]):
            self._capture.miss(name)

    def _read_soon(self, name: str, arrived: float) -> _PendingRead:
        now = time.monotonic()
        pending = _PendingRead(now + _EVENTS_FIRST, self._earliest(arrived), now)
        return self._pending.setdefault(name, pending)

    def _earliest(self, received: float) -> float:
        """When a frame may have arrived, if this process has just been held up."""
        return received - self._stalls.delay_of(received)

    def _tick(self) -> None:
        now = time.monotonic()
        for name in [name for name, written in self._open.items() if now - written > _STILL_OPEN]:
            self._read_soon(name, self._open.pop(name))
        self._begun = {  # without files that were deleted, or never become frames
            name: begun
            for name, begun in self._begun.items()
            if now - begun < _STILL_OPEN or name in self._open or name in self._pending
        }
        self._capture.release_due(self._open.__contains__)
        if self._changes.is_replaced() or now >= self._next_listing:
            self._list()
        self._next_tick = time.monotonic() + _TICK

    def _list(self) -> None:
        start = time.monotonic()
        try:
            listing = self._changes.list_files()
        except OSError as error:
            self._alarms.set("folder", f"{printable(str(self._folder))}: {error.strerror}")
            self._next_listing = start
            return
        frames = self._frames_in(listing.files)
        is_replaced = listing.is_replaced or "folder" in self._alarms.on
        self._alarms.set("folder", None)
        for name, stamp in self._unknown(frames):
            if name in self._open or name in self._pending or self._old.get(name) == stamp:
                continue
            if is_replaced:  # there is no telling how long it has been there
                self._old[name] = stamp
            else:
                self._read_soon(name, self._listed)
                if name not in self._capture.captured or stamp.is_as_written:
                    self._quick_until = start + _QUICK_FOR
        gone = self._capture.captured.keys() - frames.keys()
        self._absent = {name: self._absent.get(name, start) for name in gone}
        for name in [name for name in gone if start - self._absent[name] > _FORGET_AFTER]:
            del self._capture.captured[name]
        is_quick = not self._gets_events or start < self._quick_until
        least, multiple = _QUICK_PAUSE if is_quick else _SLOW_PAUSE
        self._listed = start
        self._next_listing = start + max(least, (1 + multiple) * (time.monotonic() - start))

    def _unknown(self, frames: dict[str, Stamp]) -> list[tuple[str, Stamp]]:
        """The versions that have not been read, oldest first."""
        unknown = (each for each in frames.items() if not self._capture.is_known(*each))
        return sorted(unknown, key=lambda each: (each[1].written, each[0]))

    def _frames_in(self, listed: dict[str, Stamp]) -> dict[str, Stamp]:
        frames = {name: stamp for name, stamp in listed.items() if is_frame(name)}
        for name in listed.keys() - frames.keys():
            suffix = posixpath.splitext(name)[1].lower()
            if suffix not in self._told_suffixes and len(self._told_suffixes) < MOST_NOTICES:
                self._told_suffixes.add(suffix)
                self._alarms.say(
                    f"Files such as {printable(name)} are no images, and get no verdict."
                )
        return frames

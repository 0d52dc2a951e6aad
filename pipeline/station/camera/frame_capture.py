"""Turns each version of each of a camera's files into exactly one frame.

A file is copied whenever it may have changed. The copy is then the frame that was taken already,
a new frame, or an unfinished one. That is held until it grows, is overwritten, or stays as it is.
"""

import os
import stat
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import BinaryIO

from aoi.pipeline.catalog.local_time import time_in
from aoi.pipeline.station.camera.file_complete import decodes, has_end_marker, has_grown_into
from aoi.pipeline.station.camera.folder_changes import Stamp
from aoi.pipeline.station.frames import Frame, Snapshot
from aoi.pipeline.station.plc.triggers import trigger_in

OVERWRITTEN = "was overwritten before it could be read"
_GONE = "was moved or deleted before it could be read"
# Seconds without a change, after which a file is taken as it is.
SETTLED = 1.0  # one that decodes, but that nobody was seen to close
PATIENCE = 3.0  # one that does not decode: its writer may come back
_RENAME_KNOWN = 0.7  # one that has gone: by then its new name has been announced, if it has one
_AT_REST = 0.05  # one that is unfinished: it was left so, and was not caught while being rewritten
_COPY_ATTEMPTS = 3


@dataclass(slots=True)
class CapturedVersion:
    """The version of a file that last became a frame."""

    stamp: Stamp
    digest: str | None
    closed: bool = True  # whether its writer's closing it has been accounted for
    in_pieces: bool = False  # whether its writer opened it several times
    reported: bool = False  # whether its verdict has been printed


@dataclass(frozen=True)
class ReadCause:
    """Why a file is read: its writer `closed` it, it was `created`, or it was only `touched`."""

    arrived: float  # at the earliest, by `time.monotonic`
    closed: bool = False
    created: bool = False
    touched: bool = False
    is_old: bool = False  # whether it was there at the start
    begun: float = field(default_factory=time.monotonic)  # when its first byte was seen


@dataclass
class _Copy:
    content: Snapshot | str  # or the reason why there is none
    stamp: Stamp | None
    cause: ReadCause
    since: float
    may_grow: bool = False
    in_pieces: bool = False
    skipped: int = 0  # later closings whose versions were not read


Deliver = Callable[[str, Frame, CapturedVersion | None], None]


class FrameCapture:
    """Copies the files of `folder` with `copy_file`, and delivers each new version as a frame.

    `deliver` gets the file's name, the frame, and its new entry in `captured`, if it has one.
    With `in_order`, no frame overtakes an unfinished one, and a closed file counts as finished.
    """

    def __init__(
        self,
        folder: Path,
        copy_file: Callable[[BinaryIO], Snapshot],
        captured: dict[str, CapturedVersion],
        deliver: Deliver,
        in_order: bool,
    ) -> None:
        self.captured, self.held = captured, dict[str, _Copy]()
        self._folder, self._copy_file, self._deliver, self._in_order = (
            folder,
            copy_file,
            deliver,
            in_order,
        )

    def is_known(self, name: str, stamp: Stamp) -> bool:
        """Whether this version of a file has been read."""
        known = self.held.get(name) or self.captured.get(name)
        if known is None or known.stamp is None:
            return False
        # A journal does not have the time of change, which a backup or a restore alters.
        return known.stamp == (stamp if known.stamp.changed else stamp._replace(changed=0))

    def read(
        self, name: str, cause: ReadCause, was_overtaken: Callable[[], bool] = lambda: False
    ) -> None:
        """Copy a file now, and deliver it if it is a new and finished frame.

        `was_overtaken` says whether the copy is of a later version than the one that was sighted.
        """
        copy = self._copy(name, cause)
        if isinstance(copy.content, Snapshot) and was_overtaken():
            if cause.closed:  # else no version is missed: each one's closing is yet to be told
                self.skip(name)
            return
        if earlier := self.held.pop(name, None):
            self._supersede(name, earlier, copy)
        if isinstance(copy.content, str):
            if copy.stamp or cause.closed or cause.created:
                self.held[name] = copy
        elif not self._is_captured(name, copy):
            is_whole = has_end_marker(copy.content)
            if is_whole or (cause.closed and (self._in_order or decodes(copy.content))):
                self._release(name, copy)
            else:
                # Under a name that is used again, this may be the start of the next frame.
                copy.may_grow = name not in self.captured or copy.in_pieces
                self.held[name] = copy

    def miss(self, name: str, reason: str = OVERWRITTEN) -> None:
        """Deliver a frame whose bytes were never read."""
        self._deliver(name, Frame(self._path(name), reason, trigger=trigger_in(name)), None)

    def skip(self, name: str) -> None:
        """Account for a version that was closed, and changed again before it could be read."""
        if name in self.held:
            self.held[name].skipped += 1
        else:
            self.miss(name)

    def reopened(self, name: str, when: float) -> None:
        """Note that a writer is at work on a file again."""
        if (held := self.held.get(name)) and when - held.since >= _AT_REST:
            held.may_grow = True

    def rename(self, source: str, name: str) -> bool:
        """Follow a file to its new name. Returns whether it has been a frame under the old one."""
        is_unread = self.held.pop(source, None) is not None
        if (captured := self.captured.pop(source, None)) is None or is_unread:
            return False
        self.captured[name] = captured
        return True

    def release_due(self, is_open: Callable[[str], bool]) -> None:
        """Deliver the held copies that have waited long enough."""
        for name, copy in list(self.held.items()):
            waited = time.monotonic() - copy.since
            is_due = waited >= (SETTLED if copy.stamp else _RENAME_KNOWN)
            if not is_due or is_open(name) or name not in self.held:
                continue
            if copy.stamp and copy.stamp != self.stamp(name):
                self.read(name, ReadCause(time.monotonic()))
            elif isinstance(copy.content, str):
                if copy.stamp and waited < PATIENCE:  # on Windows, its writer may have locked it
                    self.read(name, copy.cause)
                else:
                    self._release(name, self.held.pop(name))
            elif waited >= PATIENCE or (waited < 2 * SETTLED and decodes(copy.content)):
                self._release(name, self.held.pop(name))

    def release_lost(self) -> None:
        """Deliver the held copies that the next start would not find in the folder."""
        while self.held:
            copy = self.held.pop(name := next(iter(self.held)))
            if copy.stamp is None or copy.stamp != self.stamp(name):
                self._release(name, copy)

    def _supersede(self, name: str, earlier: _Copy, copy: _Copy) -> None:
        """Drop `earlier` if `copy` is the same frame, and else deliver it."""
        old, new = earlier.content, copy.content
        was_closed = earlier.cause.closed
        if copy.stamp and copy.stamp == earlier.stamp and not (was_closed and copy.cause.closed):
            copy.since, copy.skipped = earlier.since, earlier.skipped
            copy.cause = earlier.cause if was_closed else copy.cause
            copy.cause = replace(copy.cause, begun=earlier.cause.begun)
            return
        if isinstance(old, str):  # unless it was closed, it was only locked or being written
            is_same = not was_closed and earlier.stamp is not None
        else:
            can_grow = not was_closed or (earlier.may_grow and old.size > 0)
            is_same = can_grow and isinstance(new, Snapshot) and has_grown_into(old, new)
        if not is_same:
            if isinstance(old, Snapshot) and not old.size:  # caught as the next frame began
                earlier.content = OVERWRITTEN
            self._release(name, earlier)
            return
        copy.cause = replace(copy.cause, begun=earlier.cause.begun)
        if was_closed:
            copy.in_pieces = True
        else:
            self._miss_skipped(name, earlier)

    def _is_captured(self, name: str, copy: _Copy) -> bool:
        """Whether a copy is of the frame that the file held before."""
        assert isinstance(copy.content, Snapshot) and copy.stamp
        last, cause = self.captured.get(name), copy.cause
        if last is None or last.digest != copy.content.digest:
            return False
        if copy.stamp == last.stamp:
            if cause.closed and last.closed and not last.in_pieces:
                self.miss(name)  # it was closed twice, and both readings gave the later version
            last.closed |= cause.closed
            return True
        is_rewritten = copy.stamp.is_as_written and not cause.touched
        is_later = copy.stamp.written - last.stamp.written > SETTLED * 1e9
        if cause.closed or cause.created or (is_rewritten and is_later):
            return False
        last.stamp = copy.stamp
        return True

    def _release(self, name: str, copy: _Copy) -> None:
        if self._in_order:
            for other in [other for other, held in self.held.items() if held.since < copy.since]:
                self._deliver_copy(other, self.held.pop(other))
        self._deliver_copy(name, copy)

    def _deliver_copy(self, name: str, copy: _Copy) -> None:
        captured, moment = None, datetime.now()
        if copy.stamp:
            digest = None if isinstance(copy.content, str) else copy.content.digest
            captured = CapturedVersion(copy.stamp, digest, copy.cause.closed, copy.in_pieces)
            self.captured[name] = captured
            if copy.cause.is_old and 0 < copy.stamp.written < time.time_ns():
                moment = datetime.fromtimestamp(copy.stamp.written / 1e9)
        path, cause = self._path(name), copy.cause
        if (named := time_in(path)) and named != time_in(str(self._folder)):
            moment = named  # a time in the watched folder's own name is not each frame's
        frame = Frame(path, copy.content, cause.arrived, moment)
        self._deliver(name, replace(frame, trigger=trigger_in(name), begun=cause.begun), captured)
        self._miss_skipped(name, copy)

    def _miss_skipped(self, name: str, copy: _Copy) -> None:
        for _ in range(copy.skipped):
            self.miss(name)

    def _copy(self, name: str, cause: ReadCause) -> _Copy:
        content: Snapshot | str
        stamp: Stamp | None
        try:
            content, stamp = self._snapshot(self._path(name))
        except OSError as error:
            stamp = self.stamp(name)
            content = f"cannot be copied to the store: {error.strerror}" if stamp else _GONE
        return _Copy(content, stamp, cause, time.monotonic())

    def _snapshot(self, path: str) -> tuple[Snapshot | str, Stamp]:
        """A copy during which the file did not change, so that it is no mix of two frames."""
        for _ in range(_COPY_ATTEMPTS):
            # Listings use `stat`, whose time of change is not that of `fstat` on Windows.
            stamp = Stamp.of(status := os.stat(path))
            if not stat.S_ISREG(status.st_mode):  # a pipe would block for ever
                return "is not a regular file", stamp
            with open(path, "rb") as file:
                opened = Stamp.of(os.fstat(file.fileno()))
                if opened.size != stamp.size or Stamp.of(os.stat(path)) != stamp:
                    continue
                snapshot = self._copy_file(file)
                if opened == Stamp.of(os.fstat(file.fileno())):
                    return snapshot, stamp
        return "changed while it was read", stamp

    def stamp(self, name: str) -> Stamp | None:
        """The stamp that a file has now; None if it has gone."""
        try:
            return Stamp.of(os.stat(self._path(name)))
        except OSError:
            return None

    def _path(self, name: str) -> str:
        return str(self._folder / name)

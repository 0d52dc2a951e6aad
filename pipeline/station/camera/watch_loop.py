"""Inspects what a camera writes. Reading, judging and printing each have a thread of their own.

So neither a slow model nor a reader of the output who pauses makes the camera's files be missed.
"""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.station.camera.crashes import open_crash_guard
from aoi.pipeline.station.camera.folder import CameraFolder
from aoi.pipeline.station.camera.folder_changes import FolderChanges
from aoi.pipeline.station.camera.frame_capture import CapturedVersion, FrameCapture
from aoi.pipeline.station.camera.journal import Journal
from aoi.pipeline.station.frames import Frame, Snapshot
from aoi.pipeline.station.judged import JudgedFrame
from aoi.pipeline.station.parts import Admission
from aoi.pipeline.station.station import Station
from aoi.pipeline.system.errors import InputError

BACKLOG_BYTES = 1_000_000_000  # of copies on disk that wait for the model; but at least one copy
_BACKLOG_FRAMES = 50_000
_SHORT_BACKLOG = 8  # frames; only then are files from before the start taken
_UNPRINTED_LINES = 50_000
_WAKE_EVERY = 0.2  # seconds; on Windows, Ctrl-C does not interrupt a wait


class _Arrival(NamedTuple):
    name: str
    captured: CapturedVersion | None
    admission: Admission

    @property
    def size(self) -> int:
        content = self.admission.frame.content
        return content.size if isinstance(content, Snapshot) else 0


_Reported = tuple[str, CapturedVersion | None, "Future[JsonObject]"]


class _Backlog:
    """A queue of frames that is bounded in bytes. Iterating over it ends once it is closed."""

    def __init__(self) -> None:
        self.waiting: deque[_Arrival] = deque()
        self._bytes, self._is_closed, self._changed = 0, False, threading.Condition()

    def put(self, arrival: _Arrival) -> None:
        with self._changed:
            self.waiting.append(arrival)
            self._bytes += arrival.size
            self._changed.notify_all()
            self._changed.wait_for(lambda: self._is_closed or not self._is_full())

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[_Arrival]:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.waiting or self._is_closed)
                if not self.waiting:
                    return
                self._bytes -= self.waiting[0].size
                arrival = self.waiting.popleft()
                self._changed.notify_all()
            yield arrival

    def _is_full(self) -> bool:
        return self._bytes > BACKLOG_BYTES or len(self.waiting) > _BACKLOG_FRAMES


@contextmanager
def open_journal(path: Path, folder: Path) -> Iterator[Journal]:
    """The journal of `folder`, for this process alone. Raises InputError if either is unfit."""
    if not folder.is_dir():
        raise InputError(f"{folder} is not a folder")
    try:
        lock = FileLock(f"{path}.lock", timeout=0).acquire()
    except Timeout:
        raise InputError(
            f"{folder} is watched already; a second watcher needs its own --journal"
        ) from None
    with lock:
        yield Journal(path)


def follow(
    folder: Path,
    station: Station,
    journal: Journal,
    *,
    report: Callable[[JsonObject], None],
    stop: threading.Event,
    ready: Callable[[int], None],
    camera_name: str = "",
) -> None:
    """Judge each image that arrives in `folder`, and `report` its line, until `stop` is set.

    A line is reported once its part has its verdict. Frames that were read before the stop are
    still judged. `ready` is called once the folder is watched,
    with the number of its images that the journal lists.
    """
    backlog = _Backlog()
    judged: queue.Queue[_Reported] = queue.Queue(_UNPRINTED_LINES)
    alarms, crash_record = station.alarms.of(camera_name), f"inspecting {camera_name}".strip()

    def deliver(name: str, frame: Frame, captured: CapturedVersion | None) -> None:
        ticket = station.announce(frame.begun, camera_name)
        admission = station.admit(replace(frame, camera=camera_name), ticket)
        backlog.put(_Arrival(name, captured, admission))

    def take() -> None:
        with closing(backlog):
            camera.run(stop.is_set)

    def judge() -> None:
        with closing(backlog), open_crash_guard(station.store.folder / crash_record) as guard:
            for name, captured, admission in backlog:
                with guard.trying(admission.frame) as tried:
                    result = station.judge(admission._replace(frame=tried))
                judged.put((name, captured, _line_of(result, admission)))

    capture = FrameCapture(
        folder, station.copy, journal.captured, deliver, station.config.drives_plc
    )
    changes = FolderChanges(folder, station.store.folder, alarms.say)
    with closing(changes), ThreadPoolExecutor(2) as threads:
        camera = CameraFolder(
            folder, changes, capture, alarms, lambda: len(backlog.waiting) < _SHORT_BACKLOG
        )
        ready(camera.skipped)
        taking, judging = threads.submit(take), threads.submit(judge)
        lines = _until_done(judged, judging.done)
        try:
            for name, captured, line in lines:
                report(line.result())
                _note(journal, name, captured, station)
        finally:
            stop.set()
            deque(lines, maxlen=0)  # if the output has broken, the store still gets each verdict
        judging.result(), taking.result()
    journal.rewrite()


def _line_of(judged: JudgedFrame, admission: Admission) -> "Future[JsonObject]":
    """A frame's line, which unlike its part does not keep the copy of the frame on the disk."""
    line, waiting = Future[JsonObject](), [judged]
    admission.part.outcome.add_done_callback(
        lambda outcome: line.set_result(outcome.result().line_of(waiting.pop()))
    )
    return line


def _until_done(
    judged: "queue.Queue[_Reported]", is_done: Callable[[], bool]
) -> Iterator[_Reported]:
    while not (is_done() and judged.empty()):
        try:
            yield judged.get(timeout=_WAKE_EVERY)
        except queue.Empty:
            continue


def _note(journal: Journal, name: str, captured: CapturedVersion | None, station: Station) -> None:
    try:
        if captured:
            journal.note(name, captured)
    except OSError as error:
        station.alarms.set("disk", f"{journal.path} cannot be written: {error.strerror}")

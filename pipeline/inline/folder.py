"""Hands over each image that arrives in a folder, once, when it is whole."""

import heapq
import os
import queue
import time
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

from aoi.pipeline import files
from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES, OTHER_IMAGE_SUFFIXES, is_stray
from aoi.pipeline.errors import InputError

# Seconds without a change, after which a file is taken as it is.
_UNANNOUNCED = 1.0  # one that was just there, as at the start or on a network share
_UNREADABLE = 3.0  # one that is closed but will not decode: its writer may come back
_STILL_OPEN = 60.0  # one that its writer has not closed
_LIST_EVERY = 2.0  # seconds between listings, which find whatever the system did not announce
# In a large folder, the pause is at least this many times as long as a listing takes.
_PAUSE_WITH_EVENTS, _PAUSE_WITHOUT_EVENTS = 200, 4
_CHECK_STOP_EVERY = 0.1  # seconds
_EVENTS = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
]

Stamp = tuple[int, int] | None  # size and time of writing; None for a file that has gone


@dataclass(frozen=True)
class Arrival:
    """An image file that seems to be completely written."""

    path: str
    stamp: Stamp
    last_chance: bool  # whether waiting for it to become readable is of no more use


def stamp_of(path: str) -> Stamp:
    """A file's size and modification time, by which a change shows; None if it has gone."""
    try:
        size, written, _ = files.stamp(path)
    except OSError:
        return None
    return size, written


class CameraFolder(events.FileSystemEventHandler):
    """A watched folder. Iterating over it yields each image as it arrives.

    Call `settle` for each arrival that was inspected; any other is yielded again. A file that is
    rewritten under the same name is a new image. `inspected` lists those of an earlier run.
    """

    def __init__(
        self, folder: Path, stop: Callable[[], bool], inspected: Collection[tuple[str, Stamp]] = ()
    ) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder")
        self._folder, self._stop = folder, stop
        self.inspected = {
            path: stamp for path, stamp in dict(inspected).items() if stamp_of(path) == stamp
        }
        self._events: queue.SimpleQueue[events.FileSystemEvent] = queue.SimpleQueue()
        self._waiting: dict[str, tuple[float, Stamp, bool]] = {}  # when due, as what, last chance
        self._due: list[tuple[float, str]] = []
        self._observer, self._gets_events = Observer(), False
        self._closing_is_announced = type(self._observer).__name__ == "InotifyObserver"

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        """Queue a file system event. Watchdog calls this from its own thread."""
        self._gets_events = True
        self._events.put(event)

    def settle(self, arrival: Arrival) -> bool:
        """Mark an arrival as inspected. Returns False if the file changed while it was read."""
        if stamp_of(arrival.path) not in (arrival.stamp, None):
            return False
        self.inspected[arrival.path] = arrival.stamp
        self._waiting.pop(arrival.path, None)
        return True

    def __enter__(self) -> "CameraFolder":
        self._observer.schedule(self, str(self._folder), recursive=True, event_filter=_EVENTS)
        self._observer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._observer.stop()

    def __iter__(self) -> Iterator[Arrival]:
        next_listing = 0.0
        while not self._stop():
            if (start := time.monotonic()) >= next_listing:
                self._list_folder()
                # On a network share nothing is announced, and a verdict waits for the next listing.
                pause = _PAUSE_WITH_EVENTS if self._gets_events else _PAUSE_WITHOUT_EVENTS
                next_listing = start + max(_LIST_EVERY, pause * (time.monotonic() - start))
            until_due = self._due[0][0] - start if self._due else _CHECK_STOP_EVERY
            self._take_events(min(until_due, _CHECK_STOP_EVERY))
            if self._due and self._due[0][0] <= time.monotonic():
                due, path = heapq.heappop(self._due)
                when, stamp, last_chance = self._waiting.get(path, (None, None, False))
                if when != due:
                    continue
                if (now := stamp_of(path)) not in (stamp, None):
                    self._expect(path, _UNANNOUNCED)
                    continue
                self._expect(path, _UNREADABLE, last_chance=True)
                yield Arrival(path, now, last_chance or now is None)

    def _take_events(self, wait: float) -> None:
        try:
            event = self._events.get(timeout=max(wait, 0))
            while True:
                self._note(event)
                event = self._events.get_nowait()
        except queue.Empty:
            pass

    def _note(self, event: events.FileSystemEvent) -> None:
        source, path = os.fsdecode(event.src_path), os.fsdecode(event.dest_path or event.src_path)
        if source != path:
            self._waiting.pop(source, None)
            if source in self.inspected:
                self.inspected[path] = self.inspected.pop(source)
        if not self._is_new(path):
            return
        if event.event_type in (events.EVENT_TYPE_CLOSED, events.EVENT_TYPE_MOVED):
            self._expect(path, 0)
        elif event.event_type == events.EVENT_TYPE_MODIFIED and self._closing_is_announced:
            self._expect(path, _STILL_OPEN, last_chance=True)
        elif path not in self._waiting or not self._closing_is_announced:
            self._expect(path, _UNANNOUNCED)

    def _list_folder(self) -> None:
        # A folder that is tidied away during the walk is passed over; losing all of it is an error.
        os.listdir(self._folder)
        present = [f"{home}/{name}" for home, _, names in os.walk(self._folder) for name in names]
        unknown = (path for path in present if path not in self._waiting and self._is_new(path))
        for path in sorted(unknown, key=lambda path: (stamp_of(path) or (0, 0))[1]):
            self._expect(path, _UNANNOUNCED)
        if self._events.empty():  # or one of them may yet say where a file went
            self.inspected = {
                path: self.inspected[path] for path in present if path in self.inspected
            }

    def _is_new(self, path: str) -> bool:
        name = path.removeprefix(str(self._folder))
        # One of a kind that is not read gets the verdict `error`: silence could pass for `pass`.
        if not name.lower().endswith(IMAGE_SUFFIXES + OTHER_IMAGE_SUFFIXES) or is_stray(name):
            return False
        return path not in self.inspected or stamp_of(path) not in (self.inspected[path], None)

    def _expect(self, path: str, delay: float, last_chance: bool = False) -> None:
        due = time.monotonic() + delay
        self._waiting[path] = due, stamp_of(path), last_chance
        heapq.heappush(self._due, (due, path))

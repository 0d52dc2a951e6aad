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
_LOOK_AROUND = 2.0  # seconds between listings, which find whatever the system did not announce
_EVENTS = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileClosedEvent,
    events.FileMovedEvent,
]

Stamp = tuple[int, int] | None  # size and time of writing; None for a file that has gone


@dataclass(frozen=True)
class Arrival:
    path: str
    stamp: Stamp
    last_chance: bool  # whether waiting for it to become readable is of no more use


def stamp_of(path: str) -> Stamp:
    try:
        size, written, _ = files.stamp(path)
    except OSError:
        return None
    return size, written


class CameraFolder(events.FileSystemEventHandler):
    """Iterate, and call `settle` for each arrival that was judged. Any other comes again.

    A file that is written anew under the same name is a new image. `judged` are those of before.
    """

    def __init__(
        self, folder: Path, stop: Callable[[], bool], judged: Collection[tuple[str, Stamp]] = ()
    ) -> None:
        if not folder.is_dir():
            raise InputError(f"{folder} is not a folder")
        self._folder, self._stop = folder, stop
        self.judged = {
            path: stamp for path, stamp in dict(judged).items() if stamp_of(path) == stamp
        }
        self._events: queue.SimpleQueue[events.FileSystemEvent] = queue.SimpleQueue()
        self._waiting: dict[str, tuple[float, Stamp, bool]] = {}  # when due, as what, last chance
        self._due: list[tuple[float, str]] = []
        self._observer, self._has_heard = Observer(), False
        self._closing_is_announced = type(self._observer).__name__ == "InotifyObserver"

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._has_heard = True
        self._events.put(event)

    def settle(self, arrival: Arrival) -> bool:
        """False if the file changed while it was read, so that what was read does not count."""
        if stamp_of(arrival.path) not in (arrival.stamp, None):
            return False
        self.judged[arrival.path] = arrival.stamp
        self._waiting.pop(arrival.path, None)
        return True

    def __enter__(self) -> "CameraFolder":
        self._observer.schedule(self, str(self._folder), recursive=True, event_filter=_EVENTS)
        self._observer.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._observer.stop()

    def __iter__(self) -> Iterator[Arrival]:
        next_look = 0.0
        while not self._stop():
            if (start := time.monotonic()) >= next_look:
                self._look_around()
                # On a network share nothing is announced, and a verdict waits for the next listing.
                patience = 200 if self._has_heard else 4
                next_look = start + max(_LOOK_AROUND, patience * (time.monotonic() - start))
            self._take_events(min(self._due[0][0] - start, 0.1) if self._due else 0.1)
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
            if source in self.judged:
                self.judged[path] = self.judged.pop(source)
        if not self._is_new(path):
            return
        if event.event_type in (events.EVENT_TYPE_CLOSED, events.EVENT_TYPE_MOVED):
            self._expect(path, 0)
        elif event.event_type == events.EVENT_TYPE_MODIFIED and self._closing_is_announced:
            self._expect(path, _STILL_OPEN, last_chance=True)
        elif path not in self._waiting or not self._closing_is_announced:
            self._expect(path, _UNANNOUNCED)

    def _look_around(self) -> None:
        # A folder that is tidied away during the walk is passed over; losing all of it is an error.
        os.listdir(self._folder)
        present = [f"{home}/{name}" for home, _, names in os.walk(self._folder) for name in names]
        unknown = (path for path in present if path not in self._waiting and self._is_new(path))
        for path in sorted(unknown, key=lambda path: (stamp_of(path) or (0, 0))[1]):
            self._expect(path, _UNANNOUNCED)
        if self._events.empty():  # or one of them may yet say where a file went
            self.judged = {path: self.judged[path] for path in present if path in self.judged}

    def _is_new(self, path: str) -> bool:
        name = path.removeprefix(str(self._folder))
        # One of a kind that is not read gets the verdict `error`: silence could pass for `pass`.
        if not name.lower().endswith(IMAGE_SUFFIXES + OTHER_IMAGE_SUFFIXES) or is_stray(name):
            return False
        return path not in self.judged or stamp_of(path) not in (self.judged[path], None)

    def _expect(self, path: str, delay: float, last_chance: bool = False) -> None:
        due = time.monotonic() + delay
        self._waiting[path] = due, stamp_of(path), last_chance
        heapq.heappush(self._due, (due, path))

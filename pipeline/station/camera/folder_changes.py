"""Finds out what changes in a camera's folder: from the system's events, and by listing it."""

import os
import queue
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Literal, NamedTuple

from watchdog import events
from watchdog.observers import Observer
from watchdog.observers.api import ObservedWatch

from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES, OTHER_IMAGE_SUFFIXES, is_stray
from aoi.pipeline.station.frames import printable

# One of a kind that is not read gets the verdict `error`: silence could pass for `pass`.
_FRAME_SUFFIXES = (*IMAGE_SUFFIXES, *OTHER_IMAGE_SUFFIXES, ".jfif", ".jpe", ".dib", ".pnm", ".raw")
NEW_LINK = "new link"  # a kind of change: to a folder, which only a listing will follow
_UNANNOUNCED = "unannounced"
MOST_NOTICES = 20  # of what is passed over
_MOST_WAITING = 300_000  # changes, of about 300 bytes each
_LONGEST_LAG = 0.5  # seconds that an event is waited for
_GATHER_FOR = 0.02  # seconds for which Windows' events are held back; by default 1
_EVENTS = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileAttribEvent,
    events.FileClosedEvent,
    events.FileClosedNoWriteEvent,
    events.FileMovedEvent,
    events.DirDeletedEvent,
    events.EventsLostEvent,
]


class Stamp(NamedTuple):
    """A file's size, and its times of writing and of any change in ns. A rewrite changes it."""

    size: int
    written: int
    changed: int

    @property
    def is_as_written(self) -> bool:
        """False if its date has been set back. On Windows, `changed` is when the file was made."""
        return self.written >= self.changed

    @classmethod
    def of(cls, status: os.stat_result) -> "Stamp":
        """The stamp in the result of `stat`."""
        return cls(status.st_size, status.st_mtime_ns, status.st_ctime_ns)


class FolderListing(NamedTuple):
    """The files by name, and whether another folder has taken the place of a watched one."""

    files: dict[str, Stamp]
    is_replaced: bool


@dataclass(slots=True)
class FileEvent:
    """One event. `kind` is watchdog's, and names are paths within the folder, with `/`."""

    kind: str
    name: str
    source: str | None = None  # the earlier name of a file that was moved
    is_synthetic: bool = False  # made by watchdog for a file in a new folder, perhaps as a repeat
    received: float = field(default_factory=time.monotonic)
    # What is known to have happened to the file next. It is filled in while this change waits.
    then: Literal["rewritten", "moved"] | None = None


def is_frame(name: str) -> bool:
    """Whether a file of this name must get a verdict."""
    return name.lower().endswith(_FRAME_SUFFIXES) and not is_stray(name)


def name_within(path: PurePath, root: PurePath, prefix: str = "") -> str:
    """One spelling for a file, whichever separators the system's event used."""
    return prefix + path.relative_to(root).as_posix()


class FolderChanges:
    """Watches `folder` and the folders that it links to, but for the files below `ignored`."""

    def __init__(self, folder: Path, ignored: Path, say: Callable[[str], None]) -> None:
        self._folder, self._ignored, self._say = folder, ignored.resolve(), say
        self._observer = Observer(timeout=_GATHER_FOR)
        self.announces_closing = type(self._observer).__name__ == "InotifyObserver"
        self._changes: queue.SimpleQueue[FileEvent] = queue.SimpleQueue()
        self._latest: dict[str, FileEvent] = {}  # of those that wait, by name
        self._current: FileEvent | None = None  # the one that `next` gave last
        self._lock, self._has_dropped = threading.Condition(), False
        self._watches: dict[str, tuple[object, ObservedWatch | None]] = {}  # by prefix of names
        self._skipped: set[str] = set()
        self._observer.start()

    def close(self) -> None:
        """Stop watching."""
        self._observer.stop()

    def next(self, wait: float) -> FileEvent | None:
        """The oldest change that waits; None if there is none within `wait` seconds."""
        with self._lock:
            if self._current and self._is_latest(self._current):
                del self._latest[self._current.name]
        try:
            self._current = self._changes.get(timeout=wait)
        except queue.Empty:
            self._current = None
        return self._current

    def unannounced(self, name: str) -> FileEvent:
        """A change that stands for reading a file though no closing of it has been announced."""
        with self._lock:
            self._current = change = FileEvent(_UNANNOUNCED, name)
            if self._latest.setdefault(name, change) is not change:
                change.then = "rewritten"
        return change

    def was_overtaken(self, change: FileEvent) -> bool:
        """Whether the file that was just read for `change` had been written again by then.

        Events lag behind the files. But they keep their order, and the reading causes one too, so
        all that went before it is known once that has come.
        """
        is_watched = any(watch for _, watch in self._watches.values())
        gives_events = self.announces_closing and is_watched
        gives_events &= not os.path.islink(self._folder / change.name)
        with self._lock:
            if gives_events:
                self._lock.wait_for(lambda: not self._is_latest(change), _LONGEST_LAG)
            return change.then == "rewritten"

    def _is_latest(self, change: FileEvent) -> bool:
        return self._latest.get(change.name) is change

    def is_replaced(self) -> bool:
        """Whether the folder, or one that it links to, is no longer the one that is watched."""
        watched = list(self._watches.items())
        return any(
            _identity(self._folder / prefix) != identity for prefix, (identity, _) in watched
        )

    def list_files(self) -> FolderListing:
        """Every file that is not hidden. It also renews the watches. Raises OSError if all is gone.

        A folder within that is tidied away meanwhile is passed over.
        """
        was_replaced = False
        for prefix, (identity, watch) in list(self._watches.items()):
            if _identity(self._folder / prefix) != identity:
                was_replaced = True
                del self._watches[prefix]
                if watch:
                    self._observer.unschedule(watch)
        root = self._folder.resolve()
        self._watch("", root)
        files = dict(self._walk(root, "", [root]))
        return FolderListing(files, was_replaced or self.is_replaced())

    def _walk(self, folder: Path, prefix: str, known: list[Path]) -> Iterator[tuple[str, Stamp]]:
        """`known` has the folders that are walked under another name, and gains those of links."""
        for entry in list(os.scandir(folder)):
            if is_stray(entry.name):
                continue
            name = prefix + entry.name
            target = Path(os.path.realpath(entry.path)) if entry.is_symlink() else None
            if target and any(map(target.is_relative_to, known)):
                continue
            try:
                if not entry.is_dir():
                    yield name, Stamp.of(os.stat(entry.path))
                elif target and any(other.is_relative_to(target) for other in known):
                    self._skip(name, "it leads to a folder that holds a watched one")
                elif (inner := target or Path(entry.path)) != self._ignored:
                    if target:
                        known.append(target)
                        self._watch(f"{name}/", target)
                    yield from self._walk(inner, f"{name}/", known)
            except OSError as error:
                if target or not isinstance(error, FileNotFoundError):
                    self._skip(name, str(error.strerror))

    def _skip(self, name: str, cause: str) -> None:
        if name not in self._skipped and len(self._skipped) < MOST_NOTICES:
            self._skipped.add(name)
            self._say(f"{printable(name)} is not watched: {cause}.")

    def _watch(self, prefix: str, root: Path) -> None:
        if prefix in self._watches or (identity := _identity(root)) is None:
            return
        handler = _Handler(lambda event: self._receive(event, prefix, root))
        try:
            watch = self._observer.schedule(
                handler, str(root), recursive=True, event_filter=_EVENTS
            )
        except (OSError, queue.Empty) as error:  # the second if a Windows share is slow to open
            watch, cause = None, getattr(error, "strerror", "it is slow to open")
            self._say(f"{root} gives no events ({cause}), so it is listed instead.")
        self._watches[prefix] = identity, watch

    def _receive(self, event: events.FileSystemEvent, prefix: str, root: Path) -> None:
        """Watchdog calls this from its own thread."""
        source, path = (Path(os.fsdecode(p)) for p in (event.src_path, event.dest_path))
        kind, is_move = event.event_type, event.event_type == events.EVENT_TYPE_MOVED
        path = path if is_move else source
        if kind == events.EVENT_TYPE_DELETED:
            # A new folder of that name may get the same inode, and so look unchanged.
            if path == root and (watched := self._watches.get(prefix)):
                self._watches[prefix] = "deleted", watched[1]
            return
        if path.is_relative_to(self._ignored):
            return
        if kind == events.EVENT_TYPE_CLOSED_NO_WRITE:
            self._note_reading(name_within(path, root, prefix))
            return
        if kind in (events.EVENT_TYPE_CREATED, events.EVENT_TYPE_MOVED) and os.path.islink(path):
            if os.path.isdir(path):
                kind = NEW_LINK
            elif Path(os.path.realpath(path)).is_relative_to(root):
                return  # such as `latest.jpg`, which is judged under its own name
        change = FileEvent(kind, name_within(path, root, prefix), is_synthetic=event.is_synthetic)
        change.source = name_within(source, root, prefix) if is_move else None
        if self._changes.qsize() >= _MOST_WAITING:
            if not self._has_dropped:
                self._changes.put(FileEvent(events.EVENT_TYPE_EVENTS_LOST, ""))
            self._has_dropped = True
            return
        with self._lock:
            self._has_dropped = False
            if change.source and (earlier := self._latest.pop(change.source, None)):
                earlier.then = "moved"
            overwrites = is_move or (kind == events.EVENT_TYPE_MODIFIED and self.announces_closing)
            if earlier := self._latest.get(change.name):
                is_awaited = kind == events.EVENT_TYPE_CLOSED and earlier.kind == _UNANNOUNCED
                if overwrites or is_awaited:
                    self._latest.pop(change.name).then = "rewritten"
            if is_move or kind == events.EVENT_TYPE_CLOSED:
                self._latest.setdefault(change.name, change)
            self._lock.notify()
        self._changes.put(change)

    def _note_reading(self, name: str) -> None:
        with self._lock:
            if self._current and self._latest.get(name) is self._current:
                del self._latest[name]
                self._lock.notify()


class _Handler(events.FileSystemEventHandler):
    def __init__(self, receive: Callable[[events.FileSystemEvent], None]) -> None:
        self._receive = receive

    def on_any_event(self, event: events.FileSystemEvent) -> None:
        self._receive(event)


def _identity(folder: Path) -> tuple[Path, int, int] | None:
    try:
        status = folder.stat()
        return folder.resolve(), status.st_dev, status.st_ino
    except OSError:
        return None

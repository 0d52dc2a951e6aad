"""The line's verdicts and some of its pictures, in one folder, within a disk budget.

Verdicts are rows of an SQLite database with a write-ahead log. Each is committed before it is
given out, so a killed process loses none.
"""

import json
import shutil
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from filelock import FileLock, Timeout

from aoi.pipeline.catalog.sampling_columns import KeptFor
from aoi.pipeline.inference.result import Result
from aoi.pipeline.schema.rows import JsonObject, Verdict
from aoi.pipeline.station.frames import Frame, Inbox, Snapshot
from aoi.pipeline.station.store import database as sql
from aoi.pipeline.station.store.database import DATABASE, IS_REJECT, PAGE
from aoi.pipeline.station.store.kept_files import KeptFiles
from aoi.pipeline.station.store.part_counter import PartCounter, open_counter
from aoi.pipeline.system.errors import InputError

TREND_MINUTES = 60
_PICTURE_SHARE, _ROW_SHARE, _LOG_SHARE = 0.7, 0.2, 0.03  # of the budget
_LEFT_FREE = 1_000_000_000  # bytes of the disk, or a tenth of a small one
_LONGEST_LOG = 8_000_000  # bytes; the database holds as much room in advance
_ROWS_AT_A_TIME = 200  # that are deleted, or written late
_MOST_UNWRITTEN = 100_000  # verdicts that wait in memory for the disk
_VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
_SELECT = "SELECT part, taken, line, digest, kept_for, picture, template, mark FROM verdicts"

_Unwritten = tuple[tuple[object, ...], Verdict, int]  # a row, its verdict and its minute
Mark = Literal["true", "false"]  # what the operator says of a reject


@dataclass(frozen=True)
class Record:
    """One part's verdict. `picture` and `template` are the kept files, if there are any."""

    part: int
    taken: datetime
    line: JsonObject
    digest: str | None = None  # of the image's file
    kept_for: KeptFor | None = None
    picture: Path | None = None
    template: Path | None = None
    mark: Mark | None = None


class Shift(NamedTuple):
    """The verdicts since a time, in seconds from 1970."""

    since: float
    counts: dict[Verdict, int]


class VerdictStore:
    """A store that is open for writing. Get one from `open_store`. Threads may share it."""

    def __init__(
        self, folder: Path, database: sqlite3.Connection, counter: PartCounter, budget: int
    ) -> None:
        self.folder, self.inbox, self._counter = folder, Inbox(folder / "inbox"), counter
        self._database, self._budget, self._lock = database, budget, threading.Lock()
        self._unwritten: deque[_Unwritten] = deque(maxlen=_MOST_UNWRITTEN)
        last = database.execute("SELECT coalesce(max(part), 0) FROM verdicts").fetchone()[0]
        kept = "FROM verdicts WHERE picture IS NOT NULL"
        self._files = KeptFiles(folder, database.execute(f"SELECT picture, template {kept}"), last)
        self.recovered = len(self._files.recovered)  # pictures whose verdicts were lost
        counter.last = self.last_part = max(counter.last, last, *self._files.recovered)
        self.is_restart = counter.was_used or last > 0
        self._bytes = dict(database.execute(f"SELECT kept_for, sum(bytes) {kept} GROUP BY 1"))
        self._trimmed_to = self._unchecked = 0
        self._make_room(budget * _PICTURE_SHARE)
        self._reserved = _log_bytes(budget)
        sql.reserve(database, folder, self._reserved)

    def add(
        self,
        part: int,
        frame: Frame,
        result: Result,
        kept_for: KeptFor | None,
        template: Path | None,
    ) -> None:
        """Store a verdict and, with `kept_for`, its picture. If that fails, the verdict is kept.

        A verdict that cannot be written raises an error, and is written with a later one.
        """
        text, verdict = json.dumps(result.to_dict()), result.verdict
        snapshot = frame.content if isinstance(frame.content, Snapshot) else None
        row = part, frame.taken.isoformat(), verdict, text, snapshot and snapshot.digest
        with self._lock:
            self._unwritten.append((row, verdict, int(time.time() // 60)))
            try:
                self._counter.use(part)
            finally:
                self._write_rows(_ROWS_AT_A_TIME)
            if self._unwritten:
                raise InputError(f"{len(self._unwritten):,} verdicts are still to be written")
            self._unchecked += len(text)
            if self._unchecked > min(self._budget * _LOG_SHARE / 2, PAGE * _ROWS_AT_A_TIME):
                self._trim_rows(part)
                if sql.used_and_free_bytes(self._database)[1] < self._reserved / 2:
                    sql.reserve(self._database, self.folder, self._reserved)
            if kept_for and snapshot:
                self._keep(part, snapshot, len(text), kept_for, template)

    def flush(self) -> None:
        """Write the verdicts that could not be written in their time."""
        with self._lock:
            self._write_rows(_MOST_UNWRITTEN)

    def record(self, part: int) -> Record | None:
        """One part's verdict; None if it is not in the store."""
        return next(iter(self._records("WHERE part = ?", part)), None)

    def last(self) -> Record | None:
        """The latest verdict."""
        return next(iter(self._records("ORDER BY part DESC LIMIT 1")), None)

    def last_digests(self) -> set[str]:
        """The hashes of the latest frame's file, and of the latest one that was no `error`."""
        query = "SELECT digest FROM verdicts WHERE {} ORDER BY part DESC LIMIT 1"
        conditions = "digest IS NOT NULL", "verdict != 'error'"
        return {row[0] for each in conditions for row in self._query(query.format(each))}

    def rejects(self, count: int) -> list[Record]:
        """The latest verdicts that are `fail` or `error`, newest first."""
        return self._records(f"WHERE {IS_REJECT} ORDER BY part DESC LIMIT ?", count)

    def mark(self, part: int, mark: Mark | None) -> bool:
        """Note what the operator says of a reject. Returns False if there is no such reject."""
        change = f"UPDATE verdicts SET mark = ? WHERE part = ? AND {IS_REJECT}"
        return self._change(change, mark, part) > 0

    def shift(self) -> Shift:
        """The counts since the store was made, or since `start_shift`."""
        ((since, *counts),) = self._query(f"SELECT since, {', '.join(_VERDICTS)} FROM shift")
        return Shift(since, dict(zip(_VERDICTS, counts)))

    def start_shift(self) -> None:
        """Count from 0 again. Parts keep their numbers."""
        zeros = ", ".join(f"{verdict} = 0" for verdict in _VERDICTS)
        self._change(f"UPDATE shift SET since = ?, {zeros}", time.time())

    def trend(self) -> list[tuple[int, int]]:
        """The parts and the rejects of each of the last TREND_MINUTES minutes, oldest first."""
        first = int(time.time() // 60) - TREND_MINUTES + 1
        rows = self._query("SELECT * FROM minutes WHERE minute >= ?", first)
        counts = {minute: (parts, rejects) for minute, parts, rejects in rows}
        return [counts.get(first + offset, (0, 0)) for offset in range(TREND_MINUTES)]

    def note(self, key: str) -> str | None:
        """A text that `set_note` has stored."""
        return next(
            (row[0] for row in self._query("SELECT value FROM notes WHERE key = ?", key)), None
        )

    def set_note(self, key: str, value: str) -> None:
        """Store a text that must outlast a restart."""
        self._change("INSERT OR REPLACE INTO notes VALUES (?, ?)", key, value)

    def _write_rows(self, most: int) -> None:
        for _ in range(min(most, len(self._unwritten))):
            row, verdict, minute = self._unwritten[0]
            with self._database as database:
                database.execute(
                    "INSERT INTO verdicts (part, taken, verdict, line, digest) VALUES (?,?,?,?,?)",
                    row,
                )
                database.execute(f"UPDATE shift SET {verdict} = {verdict} + 1")
                if verdict != "counted":  # which is neither a good part nor a reject
                    database.execute(
                        "INSERT INTO minutes VALUES (?, 1, ?) ON CONFLICT DO UPDATE "
                        "SET parts = parts + 1, rejects = rejects + excluded.rejects",
                        (minute, verdict != "pass"),
                    )
            self._unwritten.popleft()

    def _keep(
        self, part: int, snapshot: Snapshot, row_size: int, kept_for: KeptFor, template: Path | None
    ) -> None:
        size = snapshot.size + PAGE + row_size
        # Frames cannot be taken at all on a full disk, so pictures leave some of it free.
        disk, used = shutil.disk_usage(self.folder), sum(self._bytes.values())
        spare = disk.free - min(_LEFT_FREE, disk.total // 10)
        room = min(self._budget * _PICTURE_SHARE, used + self._files.template_bytes + spare)
        if size > room:
            raise InputError(f"--budget or the disk has no room for {size / 1e6:,.1f} MB")
        self._make_room(room - size)
        kept_template = (
            self._files.add_template(template) if template and template.exists() else None
        )
        picture = self._files.add_picture(part, snapshot)
        with self._database as database:
            database.execute(
                "UPDATE verdicts SET kept_for = ?, picture = ?, template = ?, bytes = ? "
                "WHERE part = ?",
                (kept_for, picture, kept_template, size, part),
            )
        self._bytes[kept_for] = self._bytes.get(kept_for, 0) + size
        self._make_room(room)  # for a new template

    def _make_room(self, room: float) -> None:
        """Shrink the pictures to `room` bytes: the oldest of the largest kind, and marked last."""
        while (used := sum(self._bytes.values())) and used + self._files.template_bytes > room:
            kind = max(self._bytes, key=self._bytes.__getitem__)
            with self._database as database:
                part, picture, template, freed = database.execute(
                    "SELECT part, picture, template, bytes FROM verdicts WHERE picture IS NOT NULL "
                    "AND kept_for = ? ORDER BY mark IS NOT NULL, part LIMIT 1",
                    (kind,),
                ).fetchone()
                database.execute(
                    "UPDATE verdicts SET picture = NULL, template = NULL WHERE part = ?", (part,)
                )
                if part <= self._trimmed_to:
                    database.execute("DELETE FROM verdicts WHERE part = ?", (part,))
                user = database.execute("SELECT 1 FROM verdicts WHERE template = ?", (template,))
                unused = None if user.fetchone() else template
            self._bytes[kind] -= freed
            self._files.remove(picture, unused)

    def _trim_rows(self, newest: int) -> None:
        """Delete the oldest verdicts that have no picture, while the database is too large."""
        self._unchecked = 0
        with self._database as database:
            database.execute(
                "DELETE FROM minutes WHERE minute < ?", (time.time() // 60 - TREND_MINUTES,)
            )
            while sql.used_and_free_bytes(database)[0] > self._budget * _ROW_SHARE:
                (first,) = database.execute(
                    "SELECT min(part) FROM verdicts WHERE part > ?", (self._trimmed_to,)
                ).fetchone()
                if first >= newest - _ROWS_AT_A_TIME // 10:
                    break
                self._trimmed_to = min(first + _ROWS_AT_A_TIME, (first + newest) // 2)
                database.execute(
                    "DELETE FROM verdicts WHERE part BETWEEN ? AND ? AND picture IS NULL",
                    (first, self._trimmed_to),
                )

    def _records(self, clause: str, *values: int) -> list[Record]:
        return [_record(self.folder, row) for row in self._query(f"{_SELECT} {clause}", *values)]

    def _query(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    def _change(self, statement: str, *values: object) -> int:
        with self._lock, self._database as database:
            return database.execute(statement, values).rowcount


@contextmanager
def open_store(folder: Path, budget: int) -> Iterator[VerdictStore]:
    """Open or make the store in `folder`, for this process alone. `budget` is in bytes."""
    folder.mkdir(parents=True, exist_ok=True)
    harmless = "lock", "lost+found"
    if not (folder / DATABASE).exists() and any(
        path.name not in harmless for path in folder.iterdir()
    ):
        raise InputError(
            f"{folder} holds other files but no {DATABASE}; name a new or empty folder with --store"
        )
    try:
        lock = FileLock(folder / "lock", timeout=0).acquire()
    except Timeout:
        raise InputError(f"{folder} is in use; a second line needs its own --store") from None
    with lock, sql.connect(folder) as database:
        with sql.reading(folder):
            sql.upgrade(database, _log_bytes(budget))
        with open_counter(folder) as counter:
            with sql.reading(folder):
                store = VerdictStore(folder, database, counter, budget)
            try:
                yield store
            finally:
                with suppress(sqlite3.Error):  # the alarm `disk` has said so
                    store.flush()


def kept_records(folder: Path) -> list[Record]:
    """Every verdict that has its picture or a mark, oldest first. The line may be running."""
    if not (folder / DATABASE).is_file():
        raise InputError(
            f"{folder} is no line's store: it has no {DATABASE}. A line prints its store's folder "
            "when it starts. For a plain folder of images, use `aoi add`"
        )
    with sql.reading(folder), sql.connect(folder) as database:
        query = f"{_SELECT} WHERE picture IS NOT NULL OR mark IS NOT NULL ORDER BY part"
        rows = database.execute(query) if sql.format_of(database) else ()
        return [_record(folder, row) for row in rows]


def _log_bytes(budget: int) -> int:
    return min(int(budget * _LOG_SHARE), _LONGEST_LOG)


def _record(folder: Path, row: sqlite3.Row) -> Record:
    part, taken, line, digest, kept_for, picture, template, mark = row
    paths = (name and folder / name for name in (picture, template))
    return Record(
        part,
        datetime.fromisoformat(taken),
        json.loads(line),
        digest,
        kept_for,
        next(paths),
        next(paths),
        mark,
    )

"""The line's verdicts and some of its pictures, in one folder, within a disk budget.

Verdicts are rows of an SQLite database with a write-ahead log. Each is committed before it is
given out, so a killed process loses none.
"""

import json
import shutil
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock, Timeout

from aoi.pipeline.catalog.chosen import KeptFor
from aoi.pipeline.errors import InputError
from aoi.pipeline.inline.frames import Frame, Inbox, Snapshot
from aoi.pipeline.inline.kept_files import KeptFiles
from aoi.pipeline.rows import JsonObject, Verdict

DATABASE, FORMAT = "verdicts.sqlite", 1
TREND_MINUTES = 60
_PICTURE_SHARE, _ROW_SHARE, _LOG_SHARE = 0.7, 0.2, 0.03  # of the budget
_LEFT_FREE = 1_000_000_000  # bytes of the disk, or a tenth of a small one
_PAGE = 4096  # bytes; also what a file takes on disk at the least
_LONGEST_LOG = 1000  # pages
_ROWS_AT_A_TIME = 200  # that are deleted
_SCHEMA = f"""
BEGIN;
CREATE TABLE verdicts (
    part INTEGER PRIMARY KEY, taken TEXT NOT NULL, verdict TEXT NOT NULL, line TEXT NOT NULL,
    digest TEXT, kept_for TEXT, picture TEXT, template TEXT, mark TEXT, bytes INTEGER);
CREATE INDEX rejects ON verdicts (part) WHERE verdict != 'pass';
CREATE INDEX kept ON verdicts (kept_for, mark IS NOT NULL, part) WHERE picture IS NOT NULL;
CREATE INDEX templates ON verdicts (template) WHERE template IS NOT NULL;
CREATE TABLE minutes (minute INTEGER PRIMARY KEY, parts INTEGER, rejects INTEGER);
CREATE TABLE shift (since REAL, pass INTEGER, fail INTEGER, error INTEGER);
CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT);
INSERT INTO shift VALUES (strftime('%s'), 0, 0, 0);
PRAGMA user_version = {FORMAT};
COMMIT;
"""
_SELECT = "SELECT part, taken, line, digest, kept_for, picture, template, mark FROM verdicts"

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

    def __init__(self, folder: Path, database: sqlite3.Connection, budget: int) -> None:
        self.folder, self.inbox = folder, Inbox(folder / "inbox")
        self._database, self._budget, self._lock = database, budget, threading.Lock()
        log_pages = max(min(int(budget * _LOG_SHARE) // _PAGE, _LONGEST_LOG), 1)
        database.execute("PRAGMA journal_mode = WAL")
        database.execute("PRAGMA synchronous = NORMAL")
        database.execute(f"PRAGMA wal_autocheckpoint = {log_pages}")
        database.execute(f"PRAGMA journal_size_limit = {log_pages * _PAGE}")
        kept = "FROM verdicts WHERE picture IS NOT NULL"
        self._files = KeptFiles(folder, database.execute(f"SELECT picture, template {kept}"))
        self._bytes = dict(database.execute(f"SELECT kept_for, sum(bytes) {kept} GROUP BY 1"))
        self._trimmed_to = self._unchecked = 0
        self._make_room(budget * _PICTURE_SHARE)

    def add(
        self,
        part: int,
        frame: Frame,
        line: JsonObject,
        kept_for: KeptFor | None,
        template: Path | None,
    ) -> None:
        """Store a verdict and, with `kept_for`, its picture. If that fails, the verdict is kept."""
        text, verdict = json.dumps(line), line["verdict"]
        snapshot = frame.content if isinstance(frame.content, Snapshot) else None
        row = part, frame.taken.isoformat(), verdict, text, snapshot and snapshot.digest
        with self._lock:
            with self._database as database:
                database.execute(
                    "INSERT INTO verdicts (part, taken, verdict, line, digest) VALUES (?,?,?,?,?)",
                    row,
                )
                database.execute(f"UPDATE shift SET {verdict} = {verdict} + 1")
                database.execute(
                    "INSERT INTO minutes VALUES (?, 1, ?) ON CONFLICT DO UPDATE "
                    "SET parts = parts + 1, rejects = rejects + excluded.rejects",
                    (int(time.time() // 60), verdict != "pass"),
                )
            self._unchecked += len(text)
            if self._unchecked > min(self._budget * _LOG_SHARE / 2, _PAGE * _ROWS_AT_A_TIME):
                self._trim_rows(part)
            if kept_for and snapshot:
                self._keep(part, snapshot, len(text), kept_for, template)

    def record(self, part: int) -> Record | None:
        """One part's verdict; None if it is not in the store."""
        return next(iter(self._records("WHERE part = ?", part)), None)

    def last(self) -> Record | None:
        """The latest verdict."""
        return next(iter(self._records("ORDER BY part DESC LIMIT 1")), None)

    def rejects(self, count: int) -> list[Record]:
        """The latest verdicts that are not `pass`, newest first."""
        return self._records("WHERE verdict != 'pass' ORDER BY part DESC LIMIT ?", count)

    def mark(self, part: int, mark: Mark | None) -> bool:
        """Note what the operator says of a reject. Returns False if there is no such reject."""
        change = "UPDATE verdicts SET mark = ? WHERE part = ? AND verdict != 'pass'"
        return self._change(change, mark, part) > 0

    def shift(self) -> Shift:
        """The counts since the store was made, or since `start_shift`."""
        ((since, passed, failed, errors),) = self._query("SELECT * FROM shift")
        return Shift(since, {"pass": passed, "fail": failed, "error": errors})

    def start_shift(self) -> None:
        """Count from 0 again. Parts keep their numbers."""
        self._change("UPDATE shift SET since = ?, pass = 0, fail = 0, error = 0", time.time())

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

    def _keep(
        self, part: int, snapshot: Snapshot, row_size: int, kept_for: KeptFor, template: Path | None
    ) -> None:
        size = snapshot.size + _PAGE + row_size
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
            while self._database_bytes() > self._budget * _ROW_SHARE:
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

    def _database_bytes(self) -> int:
        used = "SELECT page_count - freelist_count FROM pragma_page_count, pragma_freelist_count"
        return self._database.execute(used).fetchone()[0] * _PAGE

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
    own = "lock", "lost+found"
    if not (folder / DATABASE).exists() and any(path.name not in own for path in folder.iterdir()):
        raise InputError(f"{folder} holds other files; name a new or empty folder with --store")
    try:
        lock = FileLock(folder / "lock", timeout=0).acquire()
    except Timeout:
        raise InputError(f"{folder} is in use; a second line needs its own --store") from None
    with lock, closing(sqlite3.connect(folder / DATABASE, check_same_thread=False)) as database:
        with _reading(folder):
            if not _has_tables(database, folder):
                database.executescript(_SCHEMA)
            store = VerdictStore(folder, database, budget)
        yield store


def kept_records(folder: Path) -> list[Record]:
    """Every verdict that has its picture, oldest first. The line may be running."""
    if not (folder / DATABASE).is_file():
        raise InputError(
            f"{folder} is no line's store: it has no {DATABASE}. A line prints its store's folder "
            "when it starts. For a plain folder of images, use `aoi add`"
        )
    with _reading(folder), closing(sqlite3.connect(folder / DATABASE)) as database:
        query = f"{_SELECT} WHERE picture IS NOT NULL ORDER BY part"
        rows = database.execute(query) if _has_tables(database, folder) else ()
        return [_record(folder, row) for row in rows]


@contextmanager
def _reading(folder: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise InputError(f"{folder / DATABASE} cannot be opened: {error}") from None


def _has_tables(database: sqlite3.Connection, folder: Path) -> bool:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise InputError(f"{folder} was written by a newer aoi; upgrade it")
    return bool(version)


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

"""The line's verdicts and some of its pictures, in one folder, within a disk budget.

Verdicts are rows of an SQLite database with a write-ahead log. Each is committed before it is
given out, so a killed process loses none.
"""

import json
import math
import shutil
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from filelock import FileLock, Timeout

from aoi.pipeline.catalog.sampling_columns import KeptFor
from aoi.pipeline.schema.rows import REJECTS, JsonObject, Verdict
from aoi.pipeline.station.causes import cause_of, kind_of
from aoi.pipeline.station.frames import Inbox, Snapshot
from aoi.pipeline.station.judged import JudgedFrame, JudgedPart
from aoi.pipeline.station.recipes import Job
from aoi.pipeline.station.store import database as sql
from aoi.pipeline.station.store.database import DATABASE, IS_REJECT, PAGE
from aoi.pipeline.station.store.history import find_changes
from aoi.pipeline.station.store.kept_files import KeptFiles
from aoi.pipeline.station.store.part_counter import PartCounter, open_counter
from aoi.pipeline.system.errors import InputError

TREND_MINUTES = 60
JOURNALS = "journals"  # a folder of the store
# Of the budget. The database's share holds its rows, its log and as much room in advance.
_PICTURE_SHARE, _DATABASE_SHARE, _LOG_SHARE = 0.7, 0.29, 0.04
_LEFT_FREE = 1_000_000_000  # bytes of the disk, or a tenth of a small one
_LONGEST_LOG = 8_000_000  # bytes; the database holds as much room in advance
_ROWS_AT_A_TIME = 200  # that are deleted, or written late
_MOST_UNWRITTEN = 100_000  # verdicts that wait in memory for the disk
_VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
_BYTES_PER_TALLY = 20_000  # of the budget, for each hour's counts or change of job that is kept
_ARCHIVE_AHEAD = 0.1  # the share of the verdicts that is archived before it must go
_RECENT_PARTS = 1000  # in which a camera's last frame is looked for
_SELECT = "SELECT part, taken, line, digest, kept_for, picture, template, mark FROM verdicts"
# The mark is of the part, and says nothing of a frame that passed.
_SELECT_FRAMES = f"""
    SELECT part, f.taken, f.line, f.digest, kept_for, f.picture, f.template,
    iif(f.{IS_REJECT}, mark, NULL) FROM frames AS f JOIN verdicts USING (part)"""
_ALL_FRAMES = """(
    SELECT part, verdict, digest, camera, picture, template FROM verdicts UNION ALL
    SELECT part, verdict, digest, camera, picture, template FROM frames)"""

Mark = Literal["true", "false"]  # what the operator says of a reject


@dataclass(frozen=True)
class Record:
    """One frame's verdict. `picture` and `template` are the kept files, if there are any."""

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
        self,
        folder: Path,
        database: sqlite3.Connection,
        counter: PartCounter,
        budget: int,
        is_archived: bool,
    ) -> None:
        self.folder, self.inbox, self._counter = folder, Inbox(folder / "inbox"), counter
        self._database, self._budget, self._lock = database, budget, threading.Lock()
        self._unwritten: deque[Callable[[], object]] = deque(maxlen=_MOST_UNWRITTEN)
        last = database.execute("SELECT coalesce(max(part), 0) FROM verdicts").fetchone()[0]
        kept = f"SELECT picture, template FROM {_ALL_FRAMES} WHERE picture IS NOT NULL"
        self._files = KeptFiles(folder, database.execute(kept), last)
        self.recovered = len(self._files.recovered)  # pictures whose verdicts were lost
        counter.last = self.last_part = max(counter.last, last, *self._files.recovered)
        self.is_restart = counter.was_used or last > 0
        sizes = "SELECT kept_for, sum(bytes) FROM verdicts WHERE bytes IS NOT NULL GROUP BY 1"
        self._bytes = dict(database.execute(sizes))
        self._since = self.shift().since
        self._archived_to = int(self.note("archived to") or 0) if is_archived else math.inf
        self._trimmed_to = self._unchecked = 0
        self._make_room(budget * _PICTURE_SHARE)
        self._reserved = _log_bytes(budget)
        self._row_bytes = budget * _DATABASE_SHARE - 2 * self._reserved
        sql.reserve(database, folder, self._reserved)

    def add(self, part: JudgedPart) -> None:
        """Store a verdict and, with `kept_for`, its pictures. If that fails, the verdict is kept.

        A verdict that cannot be written raises an error, and is written with a later one.
        """
        rows = _rows_of(part)
        size = sum(len(row["line"]) for row in rows)
        with self._lock:
            self._unwritten.append(partial(self._insert, rows, datetime.now(), self._since))
            try:
                self._counter.use(part.number)
            finally:
                self._write_rows(_ROWS_AT_A_TIME)
            if self._unwritten:
                raise InputError(f"{len(self._unwritten):,} verdicts are still to be written")
            self._unchecked += size
            if self._unchecked > min(self._budget * _LOG_SHARE / 2, PAGE * _ROWS_AT_A_TIME):
                self._trim_rows(part.number)
                if sql.used_and_free_bytes(self._database)[1] < self._reserved / 2:
                    sql.reserve(self._database, self.folder, self._reserved)
            if part.kept_for:
                self._keep(part, part.kept_for, size)

    def add_change(self, after_part: int, job: Job) -> None:
        """Record that `job` is live. If it cannot be written, it waits as a verdict does."""
        now = datetime.now().astimezone().isoformat(timespec="milliseconds")
        row = now, after_part, job.by, job.recipe, job.lot, json.dumps(job.expect), job.problem
        insert = "INSERT INTO changes VALUES (?,?,?,?,?,?,?)"
        with self._lock:
            self._unwritten.append(partial(self._database.execute, insert, row))
            self._write_rows(_ROWS_AT_A_TIME)

    def last_job(self) -> Job | None:
        """The one that was live when the store was last in use."""
        with self._lock:
            changes = find_changes(self._database, 1)
        return next((Job(each["recipe"], each["lot"], each["expect"]) for each in changes), None)

    def flush(self) -> None:
        """Write the verdicts that could not be written in their time."""
        with self._lock:
            self._write_rows(_MOST_UNWRITTEN)

    def record(self, part: int) -> Record | None:
        """A part's worst frame, which has its verdict; None if it is not in the store."""
        return next(iter(self.frames(part)), None)

    def frames(self, part: int) -> list[Record]:
        """All of a part's frames, worst first."""
        queries = f"{_SELECT} WHERE part = ?", f"{_SELECT_FRAMES} WHERE part = ? ORDER BY nth"
        return [_record(self.folder, row) for query in queries for row in self._query(query, part)]

    def last(self) -> Record | None:
        """The latest verdict."""
        rows = self._query(f"{_SELECT} ORDER BY part DESC LIMIT 1")
        return _record(self.folder, rows[0]) if rows else None

    def last_digests(self, camera: str) -> set[str]:
        """The hashes of a camera's latest file, and of its latest one that was no `error`."""
        query = (
            f"SELECT digest FROM {_ALL_FRAMES} WHERE camera IS ? AND {{}} AND part > "
            f"(SELECT max(part) FROM verdicts) - {_RECENT_PARTS} ORDER BY part DESC LIMIT 1"
        )
        queries = map(query.format, ("digest IS NOT NULL", "verdict != 'error'"))
        return {row[0] for each in queries for row in self._query(each, camera or None)}

    def rejects(self, count: int) -> list[Record]:
        """The latest verdicts that are `fail` or `error`, newest first."""
        rows = self._query(f"{_SELECT} WHERE {IS_REJECT} ORDER BY part DESC LIMIT ?", count)
        return [_record(self.folder, row) for row in rows]

    def mark(self, part: int, mark: Mark | None) -> bool:
        """Note what the operator says of a reject. Returns False if there is no such reject."""
        with self._lock, self._database as database:
            query = f"SELECT tally, mark FROM verdicts WHERE part = ? AND {IS_REJECT}"
            if (found := database.execute(query, (part,)).fetchone()) is None:
                return False
            database.execute("UPDATE verdicts SET mark = ? WHERE part = ?", (mark, part))
            database.execute(
                "UPDATE tallies SET marked_true = marked_true + ?, marked_false = marked_false + ? "
                "WHERE rowid = ?",
                (*((mark == each) - (found[1] == each) for each in get_args(Mark)), found[0]),
            )
            return True

    def shift(self) -> Shift:
        """The counts since the store was made, or since `start_shift`."""
        ((since, *counts),) = self._query(f"SELECT since, {', '.join(_VERDICTS)} FROM shift")
        return Shift(since, dict(zip(_VERDICTS, counts)))

    def start_shift(self, since: float | None = None) -> None:
        """Count from 0 again, since that time or now. The history keeps the old shift's counts."""
        zeros = ", ".join(f"{verdict} = 0" for verdict in _VERDICTS)
        since = since or time.time()
        self._change(f"UPDATE shift SET since = ?, {zeros}", since)
        self._since = since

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

    def due_for_archive(self) -> range:
        """The numbers of the parts that will be deleted soon, and are not archived yet."""
        with self._lock:
            used = sql.used_and_free_bytes(self._database)[0]
            if (excess := 1 + _ARCHIVE_AHEAD - self._row_bytes / used) <= 0:
                return range(0)
            first, oldest, last = self._database.execute(
                "SELECT (SELECT min(part) FROM verdicts WHERE part > ?), "
                "(SELECT min(part) FROM verdicts WHERE part > ?), (SELECT max(part) FROM verdicts)",
                (self._archived_to, self._trimmed_to),
            ).fetchone()
        if first is None or first > oldest + excess * (last - oldest):
            return range(0)
        return range(first, min(first + math.ceil(_ARCHIVE_AHEAD * (last - oldest + 1)), last + 1))

    def note_archived(self, part: int) -> None:
        """Let the budget push out the verdicts up to this one."""
        self.set_note("archived to", str(part))
        self._archived_to = part

    def _write_rows(self, most: int) -> None:
        for _ in range(min(most, len(self._unwritten))):
            with self._database:
                self._unwritten[0]()
            self._unwritten.popleft()

    def _insert(self, rows: list[JsonObject], now: datetime, shift: float) -> None:
        execute, (worst, *others), verdict = self._database.execute, rows, rows[0]["verdict"]
        ((tally,),) = execute(
            f"INSERT INTO tallies (hour, shift, lot, recipe, {verdict}) VALUES (?,?,?,?,1) "
            f"ON CONFLICT DO UPDATE SET {verdict} = {verdict} + 1 RETURNING rowid",
            (sql.hour_of(now), shift, worst["lot"] or "", worst["recipe"] or ""),
        )
        for table, row in [
            ("verdicts", worst | {"tally": tally}),
            *(("frames", r) for r in others),
        ]:
            places = ",".join("?" * len(row))
            execute(f"INSERT INTO {table} ({','.join(row)}) VALUES ({places})", [*row.values()])
        execute(f"UPDATE shift SET {verdict} = {verdict} + 1")
        if verdict != "counted":  # which is neither a good part nor a reject
            execute(
                "INSERT INTO minutes VALUES (?, 1, ?) ON CONFLICT DO UPDATE "
                "SET parts = parts + 1, rejects = rejects + excluded.rejects",
                (int(now.timestamp() // 60), verdict != "pass"),
            )

    def _keep(self, part: JudgedPart, kept_for: KeptFor, row_size: int) -> None:
        frames = [
            (nth, each.frame.content, each.template)
            for nth, each in enumerate(part.frames)
            if isinstance(each.frame.content, Snapshot)
        ]
        if not frames:
            return
        size = row_size + sum(snapshot.size + PAGE for _, snapshot, _ in frames)
        # Frames cannot be taken at all on a full disk, so pictures leave some of it free.
        disk, used = shutil.disk_usage(self.folder), sum(self._bytes.values())
        spare = disk.free - min(_LEFT_FREE, disk.total // 10)
        room = min(self._budget * _PICTURE_SHARE, used + self._files.template_bytes + spare)
        if size > room:
            raise InputError(f"--budget or the disk has no room for {size / 1e6:,.1f} MB")
        self._make_room(room - size)
        with self._database as database:
            for nth, snapshot, template in frames:
                kept = (
                    self._files.add_template(template) if template and template.exists() else None
                )
                picture = self._files.add_picture(part.number, nth, snapshot)
                table, row = ("frames", f"AND nth = {nth}") if nth else ("verdicts", "")
                change = f"UPDATE {table} SET picture = ?, template = ? WHERE part = ? {row}"
                database.execute(change, (picture, kept, part.number))
            change = "UPDATE verdicts SET kept_for = ?, bytes = ? WHERE part = ?"
            database.execute(change, (kept_for, size, part.number))
        self._bytes[kept_for] = self._bytes.get(kept_for, 0) + size
        self._make_room(room)  # for a new template

    def _make_room(self, room: float) -> None:
        """Shrink the pictures to `room` bytes: the oldest of the largest kind, and marked last."""
        while (used := sum(self._bytes.values())) and used + self._files.template_bytes > room:
            kind = max(self._bytes, key=self._bytes.__getitem__)
            with self._database as database:
                part, freed = database.execute(
                    "SELECT part, bytes FROM verdicts WHERE bytes IS NOT NULL AND kept_for = ? "
                    "ORDER BY mark IS NOT NULL, part LIMIT 1",
                    (kind,),
                ).fetchone()
                query = (
                    f"SELECT picture, template FROM {_ALL_FRAMES} WHERE part = ? AND picture > ''"
                )
                kept = database.execute(query, (part,)).fetchall()
                for table, also in ("verdicts", ", bytes = NULL"), ("frames", ""):
                    change = f"UPDATE {table} SET picture = NULL, template = NULL{also}"
                    change = f"DELETE FROM {table}" if part <= self._trimmed_to else change
                    database.execute(f"{change} WHERE part = ?", (part,))
            self._bytes[kind] -= freed
            for picture, template in kept:
                user = database.execute(
                    f"SELECT 1 FROM {_ALL_FRAMES} WHERE template = ?", [template]
                )
                self._files.remove(picture, None if user.fetchone() else template)

    def _trim_rows(self, newest: int) -> None:
        """Delete the oldest verdicts that have no picture, while the database is too large."""
        self._unchecked = 0
        with self._database as database:
            database.execute(
                "DELETE FROM minutes WHERE minute < ?", (time.time() // 60 - TREND_MINUTES,)
            )
            for table in ("tallies", "changes"):
                database.execute(
                    f"DELETE FROM {table} WHERE rowid <= (SELECT max(rowid) FROM {table}) - ?",
                    (self._budget // _BYTES_PER_TALLY,),
                )
            while sql.used_and_free_bytes(database)[0] > self._row_bytes:
                (first,) = database.execute(
                    "SELECT min(part) FROM verdicts WHERE part > ?", (self._trimmed_to,)
                ).fetchone()
                if first >= newest - _ROWS_AT_A_TIME // 10 or first > self._archived_to:
                    break
                end = min(first + _ROWS_AT_A_TIME, (first + newest) // 2, self._archived_to)
                self._trimmed_to = int(end)
                old = "SELECT part FROM verdicts WHERE part BETWEEN ? AND ? AND bytes IS NULL"
                for table in ("frames", "verdicts"):
                    database.execute(f"DELETE FROM {table} WHERE part IN ({old})", (first, end))

    def _query(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._database.execute(query, values).fetchall()

    def _change(self, statement: str, *values: object) -> int:
        with self._lock, self._database as database:
            return database.execute(statement, values).rowcount


@contextmanager
def open_store(folder: Path, budget: int, is_archived: bool = False) -> Iterator[VerdictStore]:
    """Open or make the store in `folder`, for this process alone. `budget` is in bytes.

    If it `is_archived`, no verdict is deleted before `note_archived` allows it.
    """
    folder.mkdir(parents=True, exist_ok=True)
    harmless = "lock", "lost+found", JOURNALS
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
                store = VerdictStore(folder, database, counter, budget, is_archived)
            try:
                yield store
            finally:
                with suppress(sqlite3.Error):  # the alarm `disk` has said so
                    store.flush()


def kept_records(folder: Path, is_running: bool = False) -> list[Record]:
    """Every frame that has its picture or a mark, oldest first. The line may be running."""
    queries = (
        f"{_SELECT} WHERE picture IS NOT NULL OR mark IS NOT NULL",
        f"{_SELECT_FRAMES} WHERE f.picture IS NOT NULL OR mark IS NOT NULL",
    )
    with sql.connect_to_read(folder, is_running) as database:
        rows = database.execute(f"{' UNION ALL '.join(queries)} ORDER BY 1")
        return [_record(folder, row) for row in rows]


def _rows_of(part: JudgedPart) -> list[JsonObject]:
    """The part's row for the table `verdicts`, and those for `frames`."""
    lines = [part.line_of(each) for each in part.frames]
    worst, *others = (_row_of(part.number, *pair) for pair in zip(part.frames, lines))
    worst |= {"serial": part.serial, "lot": part.lot, "recipe": part.recipe}
    worst["time"] = round(datetime.fromisoformat(lines[0]["time"]).timestamp() * 1000)
    if part.verdict in REJECTS:
        worst |= {"cause": cause_of(lines), "kind": kind_of(lines[0])}
    if others:
        by_camera = sorted((each.frame.camera, each.result.model or "") for each in part.frames)
        worst["models"] = ", ".join(dict.fromkeys(model for _, model in by_camera if model))
    return [worst, *(row | {"nth": nth} for nth, row in enumerate(others, 1))]


def _row_of(part: int, judged: JudgedFrame, line: JsonObject) -> JsonObject:
    frame = judged.frame
    return {
        "part": part,
        "taken": frame.taken.isoformat(),
        "verdict": judged.result.verdict,
        "line": json.dumps(line),
        "digest": frame.content.digest if isinstance(frame.content, Snapshot) else None,
        "camera": frame.camera or None,
    }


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

"""The SQLite file of a verdict store: its tables, their upgrade, and the room that it holds."""

import json
import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from aoi.pipeline.station.causes import cause_of, kind_of
from aoi.pipeline.station.store.part_counter import COUNTER
from aoi.pipeline.system.errors import InputError

DATABASE = "verdicts.sqlite"
PAGE = 4096  # bytes; also what a file takes on disk at the least
_LEAST_FREE = 16 * PAGE  # with less, SQLite says only that there was an I/O error
IS_REJECT = "verdict IN ('fail', 'error')"
# Each script leads to the next format, starting from an empty file.
_UPGRADES = (
    """
    CREATE TABLE verdicts (
        part INTEGER PRIMARY KEY, taken TEXT NOT NULL, verdict TEXT NOT NULL, line TEXT NOT NULL,
        digest TEXT, kept_for TEXT, picture TEXT, template TEXT, mark TEXT, bytes INTEGER);
    CREATE INDEX kept ON verdicts (kept_for, mark IS NOT NULL, part) WHERE picture IS NOT NULL;
    CREATE INDEX templates ON verdicts (template) WHERE template IS NOT NULL;
    CREATE TABLE minutes (minute INTEGER PRIMARY KEY, parts INTEGER, rejects INTEGER);
    CREATE TABLE shift (since REAL, pass INTEGER, fail INTEGER, error INTEGER);
    CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT);
    INSERT INTO shift VALUES (strftime('%s'), 0, 0, 0);
    """,
    f"""
    ALTER TABLE shift ADD counted INTEGER DEFAULT 0;
    DROP INDEX IF EXISTS rejects;
    CREATE INDEX rejects ON verdicts (part) WHERE {IS_REJECT};
    """,
    # `verdicts` has each part with its worst frame, and `frames` has its others. `time` is in ms
    # from 1970, `kind` is the cause for a Pareto chart, and `bytes` is of all its kept pictures.
    f"""
    ALTER TABLE verdicts ADD time INTEGER; ALTER TABLE verdicts ADD tally INTEGER;
    ALTER TABLE verdicts ADD serial TEXT COLLATE NOCASE; ALTER TABLE verdicts ADD lot TEXT;
    ALTER TABLE verdicts ADD recipe TEXT; ALTER TABLE verdicts ADD camera TEXT;
    ALTER TABLE verdicts ADD cause TEXT; ALTER TABLE verdicts ADD kind TEXT;
    ALTER TABLE verdicts ADD models TEXT;
    CREATE TABLE frames (
        part INTEGER, nth INTEGER, taken TEXT, verdict TEXT, line TEXT, digest TEXT, camera TEXT,
        picture TEXT, template TEXT, PRIMARY KEY (part, nth));
    CREATE TABLE changes (
        time TEXT, after_part INTEGER, by TEXT, recipe TEXT, lot TEXT, expect TEXT, problem TEXT);
    CREATE TABLE tallies (
        hour INTEGER, shift REAL, lot TEXT, recipe TEXT, pass DEFAULT 0, fail DEFAULT 0,
        error DEFAULT 0, counted DEFAULT 0, marked_true DEFAULT 0, marked_false DEFAULT 0,
        UNIQUE (hour, shift, lot, recipe));
    DROP INDEX kept; DROP INDEX rejects;
    CREATE TEMP TABLE old (part INTEGER PRIMARY KEY, time, hour, shift);
    INSERT INTO old SELECT part, of_line(line, 'time'), of_line(line, 'hour'),
        iif(of_line(line, 'time') >= since * 1000, since, 0) FROM verdicts, shift;
    INSERT INTO tallies SELECT hour, shift, '', '', sum(verdict = 'pass'), sum(verdict = 'fail'),
        sum(verdict = 'error'), sum(verdict = 'counted'), sum(mark IS 'true'), sum(mark IS 'false')
        FROM old JOIN verdicts USING (part) GROUP BY 1, 2 ORDER BY 1, 2;
    UPDATE verdicts SET bytes = iif(picture IS NULL, NULL, bytes),
        cause = iif({IS_REJECT}, of_line(line, 'cause'), NULL),
        kind = iif({IS_REJECT}, of_line(line, 'kind'), NULL),
        (time, tally) = (SELECT time, tallies.rowid FROM old JOIN tallies USING (hour, shift)
            WHERE old.part = verdicts.part);
    DROP TABLE old;
    CREATE INDEX kept ON verdicts (kept_for, mark IS NOT NULL, part) WHERE bytes IS NOT NULL;
    CREATE INDEX rejects ON verdicts (part, verdict, time, lot, recipe, kind, mark)
        WHERE {IS_REJECT};
    CREATE INDEX serials ON verdicts (serial) WHERE serial IS NOT NULL;
    CREATE INDEX frame_templates ON frames (template) WHERE template IS NOT NULL;
    """,
)
FORMAT = len(_UPGRADES)


@contextmanager
def connect(folder: Path) -> Iterator[sqlite3.Connection]:
    """The database in `folder`. Raises InputError if it was emptied, or is of a newer format."""
    with closing(_open(folder, "rwc")) as database:
        with reading(folder):
            _check_format(database, folder)
        yield database


@contextmanager
def connect_to_read(folder: Path, is_running: bool = False) -> Iterator[sqlite3.Connection]:
    """The database of a store that may be in use, read-only or of an older format.

    Nothing in it is changed. Unless the store `is_running` in this process, it may be read from a
    temporary copy.
    """
    if not (folder / DATABASE).is_file():
        raise InputError(
            f"{folder} is no line's store: it has no {DATABASE}. A line prints its store's folder "
            "when it starts. For a plain folder of images, use `aoi add`"
        )
    with reading(folder), ExitStack() as stack:

        def scratch() -> Path:
            return Path(stack.enter_context(tempfile.TemporaryDirectory()))

        database = stack.enter_context(closing(_open(folder, "ro")))
        try:
            format_of(database)
        except sqlite3.OperationalError:  # to read the log, SQLite must write a file beside it
            if is_running:
                raise
            copy = scratch()
            for name in (DATABASE, f"{DATABASE}-wal"):
                if (folder / name).exists():
                    shutil.copyfile(folder / name, copy / name)
            database = stack.enter_context(closing(_open(copy, "rw")))
        if _check_format(database, folder) < FORMAT:
            old, database = database, stack.enter_context(closing(_open(scratch(), "rwc")))
            old.backup(database)
            _migrate(database)
        yield database


def _open(folder: Path, mode: str) -> sqlite3.Connection:
    path = folder / DATABASE
    # Before SQLite sees it, which takes one byte for none, and would delete the log.
    if _was_in_use(folder) and path.stat().st_size <= 1:
        raise InputError(
            f"{path} is empty, though the store has been in use. Nothing was deleted. Put back a "
            "copy of that file, or move the folder away to start a new store"
        )
    # With an empty host, also for a Windows share, whose own URI SQLite refuses.
    uri = "file:///" + quote(os.fsencode(path.absolute().as_posix().removeprefix("/")), "/:")
    return sqlite3.connect(f"{uri}?mode={mode}", uri=True, check_same_thread=False)


def _check_format(database: sqlite3.Connection, folder: Path) -> int:
    if (number := format_of(database)) > FORMAT:
        raise InputError(f"{folder} was written by a newer aoi; upgrade it")
    return number


@contextmanager
def reading(folder: Path) -> Iterator[None]:
    """Turn SQLite's errors into an InputError that names the file."""
    try:
        yield
    except sqlite3.Error as error:
        cause = "its disk is full" if shutil.disk_usage(folder).free < _LEAST_FREE else error
        raise InputError(f"{folder / DATABASE} cannot be opened: {cause}") from None


def format_of(database: sqlite3.Connection) -> int:
    """0 for a file that has no tables yet."""
    return database.execute("PRAGMA user_version").fetchone()[0]


def upgrade(database: sqlite3.Connection, log_bytes: int) -> None:
    """Bring the tables to FORMAT, and start a write-ahead log that stays within `log_bytes`."""
    if 0 < format_of(database) < FORMAT:
        _migrate(database)
        with suppress(sqlite3.OperationalError):  # it needs room for a copy
            database.execute("VACUUM")  # rows that have grown leave their pages half empty
    _migrate(database)
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = NORMAL")
    database.execute(f"PRAGMA wal_autocheckpoint = {max(log_bytes // PAGE // 2, 1)}")
    database.execute(f"PRAGMA journal_size_limit = {log_bytes}")


def hour_of(moment: datetime) -> int:
    """The start of a moment's hour on the local clock, in seconds from 1970."""
    return int(moment.replace(minute=0, second=0, microsecond=0).timestamp())


def used_and_free_bytes(database: sqlite3.Connection) -> tuple[int, int]:
    """How much of the file holds rows, and how much is room for more."""
    query = "SELECT page_count, freelist_count FROM pragma_page_count, pragma_freelist_count"
    pages, free = database.execute(query).fetchone()
    return (pages - free) * PAGE, free * PAGE


def reserve(database: sqlite3.Connection, folder: Path, size: int) -> None:
    """Grow the file and its log by writing `size` bytes and deleting them; fewer on a full disk.

    Neither file gives that room back, so later rows need none from the disk.
    """
    if size := min(size, shutil.disk_usage(folder).free // 3):
        with database:
            database.execute("INSERT OR REPLACE INTO notes VALUES ('room', zeroblob(?))", (size,))
        with database:
            database.execute("DELETE FROM notes WHERE key = 'room'")


def _migrate(database: sqlite3.Connection) -> None:
    if scripts := "".join(_UPGRADES[format_of(database) :]):
        database.create_function("of_line", 2, lambda text, key: _columns_of(text)[key])
        database.executescript(f"BEGIN; {scripts} PRAGMA user_version = {FORMAT}; COMMIT;")


@lru_cache(1)
def _columns_of(text: str) -> dict[str, int | str]:
    """What format 3 keeps in columns of their own, of the line that an earlier one stored."""
    line = json.loads(text)
    moment = datetime.fromisoformat(line["time"])
    times = {"time": round(moment.timestamp() * 1000), "hour": hour_of(moment)}
    return {**times, "cause": cause_of([line]), "kind": kind_of(line)}


def _was_in_use(folder: Path) -> bool:
    traces = COUNTER, "pictures", f"{DATABASE}-wal"
    return any((folder / name).exists() for name in traces)

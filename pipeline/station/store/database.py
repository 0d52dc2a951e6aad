"""The SQLite file of a verdict store: its tables, their upgrade, and the room that it holds."""

import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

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
)
FORMAT = len(_UPGRADES)


@contextmanager
def connect(folder: Path) -> Iterator[sqlite3.Connection]:
    """The database in `folder`. Raises InputError if it was emptied, or is of a newer format."""
    path = folder / DATABASE
    # Before SQLite sees it, which takes one byte for none, and would delete the log.
    if _was_in_use(folder) and path.stat().st_size <= 1:
        raise InputError(
            f"{path} is empty, though the store has been in use. Nothing was deleted. Put back a "
            "copy of that file, or move the folder away to start a new store"
        )
    with closing(sqlite3.connect(path, check_same_thread=False)) as database:
        with reading(folder):
            if format_of(database) > FORMAT:
                raise InputError(f"{folder} was written by a newer aoi; upgrade it")
        yield database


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
    if scripts := "".join(_UPGRADES[format_of(database) :]):
        database.executescript(f"BEGIN; {scripts} PRAGMA user_version = {FORMAT}; COMMIT;")
    database.execute("PRAGMA journal_mode = WAL")
    database.execute("PRAGMA synchronous = NORMAL")
    database.execute(f"PRAGMA wal_autocheckpoint = {max(log_bytes // PAGE // 2, 1)}")
    database.execute(f"PRAGMA journal_size_limit = {log_bytes}")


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


def _was_in_use(folder: Path) -> bool:
    traces = COUNTER, "pictures", f"{DATABASE}-wal"
    return any((folder / name).exists() for name in traces)

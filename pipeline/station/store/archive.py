"""Copies a store's oldest verdicts to another folder, before the budget pushes them out."""

import json
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from aoi.pipeline.station.alarms import Alarms
from aoi.pipeline.station.store.database import connect_to_read
from aoi.pipeline.station.store.export import Rows, change_rows, write_table
from aoi.pipeline.station.store.history import (
    CHANGE_COLUMNS,
    COLUMNS,
    PartFilter,
    find_changes,
    part_pages,
)
from aoi.pipeline.station.store.verdicts import VerdictStore
from aoi.pipeline.system.errors import InputError


def archive_oldest(store: VerdictStore, folder: Path, alarms: Alarms) -> None:
    """Archive what is due. If that fails, an alarm says so, and the store deletes none of it."""
    try:
        while parts := store.due_for_archive():
            if not folder.is_dir():  # it may be a share's mount point, so it is not made anew
                raise InputError("it is not there")
            with connect_to_read(store.folder, is_running=True) as database:
                _write(database, folder, parts)
            store.note_archived(parts[-1])
    except (OSError, sqlite3.Error, InputError) as error:
        cause = f"{folder} cannot be written, so the store outgrows its budget: {error}"
        alarms.set("archive", cause)
    else:
        alarms.set("archive", None)


def _write(database: sqlite3.Connection, folder: Path, parts: range) -> None:
    first = "SELECT time FROM verdicts WHERE part >= ? ORDER BY part LIMIT 1"
    moment = datetime.fromtimestamp(database.execute(first, [parts[0]]).fetchone()[0] / 1000)
    name = f"{moment:%Y%m%d-%H%M%S}-parts-{parts[0]}-{parts[-1]}"
    tables: dict[Path, tuple[Sequence[str], Iterable[Rows]]] = {}
    tables[folder / f"{name}.csv"] = (*COLUMNS, "frames"), _with_frames(database, parts)
    if changes := [each for each in find_changes(database) if each["after_part"] + 1 in parts]:
        tables[folder / "changes" / f"{name}.csv"] = CHANGE_COLUMNS, [change_rows(changes)]
    for path, (columns, pages) in tables.items():
        write_table(path, columns, pages)
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def _with_frames(database: sqlite3.Connection, parts: range) -> Iterator[Rows]:
    """Each part's row, and a JSON list of its frames' lines."""
    query = " UNION ALL ".join(
        f"SELECT part, line FROM {table} WHERE part BETWEEN ?1 AND ?2"
        for table in ("verdicts", "frames")
    )
    for page in part_pages(database, PartFilter(), parts[0], parts[-1]):
        lines = defaultdict(list)
        for part, line in database.execute(query, [page[0][0], page[-1][0]]).fetchall():
            lines[part].append(json.loads(line))
        yield [(*row, json.dumps(lines[row[0]])) for row in page]

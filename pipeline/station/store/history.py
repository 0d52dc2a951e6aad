"""Searches and sums up a store's verdicts, on a connection of its own, so that no part waits."""

import json
import re
import sqlite3
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from datetime import datetime, time, timedelta
from typing import Literal, Self

from aoi.pipeline.catalog.local_time import local_time
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.station.store.database import IS_REJECT, hour_of
from aoi.pipeline.system.errors import InputError

COLUMNS = "part", "time", "serial", "lot", "recipe", "verdict", "cause", "model", "mark"
CHANGE_COLUMNS = "time", "after_part", "by", "recipe", "lot", "expect", "problem"
VERDICT_FILTERS = "pass", "fail", "error", "counted", "reject"
Grouping = Literal["hour", "shift", "lot", "recipe"]

_SELECT = (
    "SELECT part, json_extract(line, '$.time'), serial, lot, recipe, verdict, cause, "
    "coalesce(models, json_extract(line, '$.model')), mark FROM verdicts"
)
_COUNTS = "pass", "fail", "error", "counted", "marked_true", "marked_false"
_PAGE = 1000  # rows that one transaction reads, so that a slow reader does not hold the log
_MOST_GROUPS, _MOST_KINDS = 200, 12
_MAPPED_REJECTS, _MAPPED_CALLS, _MOST_MAPS = 1000, 20, 4  # the latest; of a frame; cameras


@dataclass(frozen=True)
class PartFilter:
    """Which parts. `serial` may end in `*`, `cause` is any piece of it, and `until` is excluded."""

    part: int | None = None
    serial: str | None = None
    lot: str | None = None
    recipe: str | None = None
    verdict: str | None = None
    cause: str | None = None
    since: datetime | None = None
    until: datetime | None = None

    @classmethod
    def parse(cls, texts: Mapping[str, str | None]) -> Self:
        """From texts as a user types them. A bare date as `until` includes its whole day."""
        given = {key: text.strip() for key, text in texts.items() if text and text.strip()}
        if unknown := given.keys() - {each.name for each in fields(cls)}:
            raise InputError(f"there is no filter {min(unknown)}")
        if not re.fullmatch("[0-9]{1,18}", part := given.pop("part", "0")):
            raise InputError(f"{part!r} is not a part's number")
        if given.get("verdict", "pass") not in VERDICT_FILTERS:
            raise InputError(f"the verdict is one of {', '.join(VERDICT_FILTERS)}")
        since, until = (
            _moment(given.pop(key, None), n) for n, key in enumerate(["since", "until"])
        )
        number = int(part) if (texts.get("part") or "").strip() else None
        return cls(part=number, since=since, until=until, **given)

    def where(self) -> tuple[str, list[object]]:
        """The condition in SQL, and its values."""
        serial, is_prefix = (self.serial or "").removesuffix("*"), (self.serial or "").endswith("*")
        is_reject = self.cause or self.verdict in ("reject", "fail", "error")
        conditions = {
            "part = ?": self.part,
            "serial >= ?" if is_prefix else "serial = ?": self.serial and serial,
            "serial < ?": serial + chr(0x10FFFF) if is_prefix else None,
            "lot = ?": self.lot,
            "recipe = ?": self.recipe,
            "verdict = ?": None if self.verdict == "reject" else self.verdict,
            "instr(lower(cause || ' ' || kind), lower(?))": self.cause,
            "time >= ?": self.since and self.since.timestamp() * 1000,
            "time < ?": self.until and self.until.timestamp() * 1000,
        }
        given = {condition: value for condition, value in conditions.items() if value is not None}
        return " AND ".join([IS_REJECT if is_reject else "1", *given]), list(given.values())


def find_parts(
    database: sqlite3.Connection, wanted: PartFilter, most: int, before: int | None = None
) -> list[JsonObject]:
    """The latest parts that match, newest first, with the keys COLUMNS."""
    where, values = wanted.where()
    # The numbers first, so that only the rows that are returned are read and sorted.
    numbers = f"SELECT part FROM verdicts WHERE {where} AND part < ? ORDER BY part DESC LIMIT ?"
    query = f"{_SELECT} WHERE part IN ({numbers}) ORDER BY part DESC"
    rows = database.execute(query, [*values, before or 2**63 - 1, most])
    return [dict(zip(COLUMNS, row)) for row in rows]


def part_pages(
    database: sqlite3.Connection, wanted: PartFilter, first: int = 1, last: int = 2**63 - 1
) -> Iterator[list[tuple[object, ...]]]:
    """All parts that match by now, oldest first, as lists of rows of COLUMNS."""
    where, values = wanted.where()
    ends = f"SELECT min(part), max(part) FROM verdicts WHERE {where} AND part BETWEEN ? AND ?"
    first, last = database.execute(ends, [*values, first, last]).fetchone()
    # In the order of the parts: another index would be searched anew for each page.
    query = f"{_SELECT} NOT INDEXED WHERE {where} AND part BETWEEN ? AND ? ORDER BY part LIMIT ?"
    while first and (rows := database.execute(query, [*values, first, last, _PAGE]).fetchall()):
        yield rows
        first = rows[-1][0] + 1


def find_changes(database: sqlite3.Connection, most: int = -1) -> list[JsonObject]:
    """The latest changes of recipe, lot or expected text, newest first, with CHANGE_COLUMNS."""
    query = f"SELECT {', '.join(CHANGE_COLUMNS)} FROM changes ORDER BY rowid DESC LIMIT ?"
    changes = [dict(zip(CHANGE_COLUMNS, row)) for row in database.execute(query, [most])]
    return [each | {"expect": json.loads(each["expect"])} for each in changes]


def summarise(database: sqlite3.Connection, wanted: PartFilter, by: Grouping) -> JsonObject:
    """The yield, the causes and the places of the rejects. It takes a lot, a recipe and a period.

    The counts are kept by the hour, so the period is widened to whole hours.
    """
    since, until = wanted.since, wanted.until and wanted.until + timedelta(hours=1, microseconds=-1)
    start, end = (moment and hour_of(moment) for moment in (since, until))
    conditions = {"lot = ?": wanted.lot, "recipe = ?": wanted.recipe}
    given = {k: v for k, v in (conditions | {"hour >= ?": start, "hour < ?": end}).items() if v}
    sums = ", ".join(f"coalesce(sum({name}), 0)" for name in _COUNTS)
    source = f"FROM tallies WHERE {' AND '.join(['1', *given])}"
    groups = (
        f"SELECT {by}, {sums} {source} GROUP BY 1 ORDER BY max(rowid) DESC LIMIT {_MOST_GROUPS}"
    )
    values = list(given.values())
    since, until = (datetime.fromtimestamp(hour) if hour else None for hour in (start, end))
    rejects = replace(wanted, part=None, serial=None, cause=None, verdict="reject")
    rejects = replace(rejects, since=since, until=until)
    return {
        "total": dict(zip(_COUNTS, database.execute(f"SELECT {sums} {source}", values).fetchone())),
        "groups": [dict(zip(("key", *_COUNTS), row)) for row in database.execute(groups, values)],
        "causes": _pareto(database, rejects),
        "maps": _maps(database, replace(rejects, cause=wanted.cause)),
    }


def _pareto(database: sqlite3.Connection, rejects: PartFilter) -> list[JsonObject]:
    where, values = rejects.where()
    query = (
        "SELECT kind, count(*), sum(mark IS 'false') FROM verdicts INDEXED BY rejects "
        f"WHERE {where} GROUP BY 1 ORDER BY 2 DESC, 1"
    )
    rows = database.execute(query, values).fetchall()
    if rest := rows[_MOST_KINDS:]:
        rows[_MOST_KINDS:] = [(None, sum(row[1] for row in rest), sum(row[2] for row in rest))]
    return [dict(zip(("cause", "rejects", "marked_false"), row)) for row in rows]


def _maps(database: sqlite3.Connection, rejects: PartFilter) -> list[JsonObject]:
    """For each recipe and camera, the centres of the latest rejects' calls, and a part to show."""
    where, values = rejects.where()
    parts = f"SELECT part FROM verdicts INDEXED BY rejects WHERE {where} ORDER BY part DESC LIMIT ?"
    frames = (
        f"SELECT part, camera, line, picture FROM {table} WHERE part IN latest"
        for table in ("verdicts", "frames")
    )
    query = f"WITH latest AS ({parts}) {' UNION ALL '.join(frames)} ORDER BY part DESC"
    maps: dict[tuple[str, str], JsonObject] = {}
    for part, camera, text, picture in database.execute(
        query, [*values, _MAPPED_REJECTS]
    ).fetchall():
        line = json.loads(text)
        if line["verdict"] == "fail" and line["detections"]:
            names = {"recipe": line.get("recipe", ""), "camera": camera or ""}
            empty: JsonObject = names | {"part": None, "points": []}
            shown = maps.setdefault((names["recipe"], names["camera"]), empty)
            shown["part"] = shown["part"] or (picture and part)
            boxes = (call["box"] for call in line["detections"][:_MAPPED_CALLS])
            shown["points"] += [[(x1 + x2) / 2, (y1 + y2) / 2] for x1, y1, x2, y2 in boxes]
    return list(maps.values())[:_MOST_MAPS]


def _moment(text: str | None, days_later: int) -> datetime | None:
    if text is None:
        return None
    moment = local_time(text)
    if len(text) > len("2027-01-05"):
        return moment
    return datetime.combine(moment.date() + timedelta(days_later), time())

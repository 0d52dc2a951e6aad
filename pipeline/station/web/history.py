"""The routes that search, sum up and export a station's store. Each has its own connection."""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import asdict, fields
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Query, Request
from fastapi.responses import FileResponse, StreamingResponse

from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.station.store import history
from aoi.pipeline.station.store.database import connect_to_read
from aoi.pipeline.station.store.export import Rows, csv_pieces
from aoi.pipeline.station.store.history import COLUMNS, Grouping, PartFilter
from aoi.pipeline.station.store.verdicts import kept_records
from aoi.pipeline.system.errors import InputError

_MOST_FOUND = 1000  # parts in one answer
_OTHER_PARAMETERS = "most", "before", "by"
_FILTERS = {
    "parameters": [
        {"name": each.name, "in": "query", "schema": {"type": "string"}}
        for each in fields(PartFilter)
    ]
}


async def _filter_of(request: Request) -> PartFilter:
    query = request.query_params
    try:
        return PartFilter.parse({key: query[key] for key in query if key not in _OTHER_PARAMETERS})
    except InputError as error:
        raise HTTPException(400, str(error)) from None


Wanted = Annotated[PartFilter, Depends(_filter_of)]


def history_routes(store: Path) -> APIRouter:
    """The routes for the store in this folder."""
    router = APIRouter(tags=["history"])

    def connect() -> AbstractContextManager[sqlite3.Connection]:
        return connect_to_read(store, is_running=True)

    def pages(wanted: PartFilter) -> Iterator[Rows]:
        with connect() as database:
            yield from history.part_pages(database, wanted)

    @router.get("/history", openapi_extra=_FILTERS)
    def find(
        wanted: Wanted,
        most: Annotated[int, Query(ge=1, le=_MOST_FOUND)] = 100,
        before: Annotated[int | None, Query(ge=1, lt=2**63)] = None,
    ) -> list[JsonObject]:
        """The latest parts that match, newest first. `before` is a part's number, for the next."""
        with connect() as database:
            return history.find_parts(database, wanted, most, before)

    @router.get("/history.csv", response_class=StreamingResponse, openapi_extra=_FILTERS)
    def export(wanted: Wanted) -> StreamingResponse:
        """All parts that match, oldest first, as `aoi history` writes them."""
        headers = {"Content-Disposition": 'attachment; filename="history.csv"'}
        return StreamingResponse(csv_pieces(COLUMNS, pages(wanted)), 200, headers, "text/csv")

    @router.get("/history.jsonl", response_class=StreamingResponse, openapi_extra=_FILTERS)
    def export_exactly(wanted: Wanted) -> StreamingResponse:
        """The same rows, with no guard for spreadsheets: a list on each line, and `[]` last."""

        def lines() -> Iterator[str]:
            yield from (json.dumps(page) + "\n" for page in pages(wanted))
            yield "[]\n"

        return StreamingResponse(lines(), media_type="application/jsonl")

    @router.get("/summary", openapi_extra=_FILTERS)
    def summary(wanted: Wanted, by: Grouping = "hour") -> JsonObject:
        """The yield and the marks, grouped `by`, and the causes and the places of the rejects."""
        with connect() as database:
            return history.summarise(database, wanted, by)

    @router.get("/changes")
    def changes(most: Annotated[int | None, Query(ge=1, lt=2**63)] = None) -> list[JsonObject]:
        """Each change of recipe, lot or expected text, newest first."""
        with connect() as database:
            return history.find_changes(database, most or -1)

    @router.get("/kept")
    def kept() -> list[JsonObject]:
        """The frames that have their picture or a mark, for `aoi collect`."""
        listed, members = [], dict[Path | None, list[Path]]({None: []})
        for record in kept_records(store, is_running=True):
            if record.template and record.template not in members:
                home = record.template.parent  # which also holds a Gerber layer's drills
                members[record.template] = [p for p in home.rglob("*") if p.is_file()]
            paths = {"picture": record.picture, "template": record.template}
            own = filter(None, [record.picture, *members[record.template]])
            names = {
                key: path and path.relative_to(store).as_posix() for key, path in paths.items()
            }
            held = {"files": [path.relative_to(store).as_posix() for path in own]}
            listed.append(asdict(record) | names | held)
        return listed

    @router.get("/kept/{name:path}", response_class=FileResponse)
    def kept_file(name: str) -> FileResponse:
        """One of the `files` that `/kept` lists."""
        home, *rest = name.split("/")
        is_plain = all(part not in ("", "..") and not {*part} & {*"\\\0"} for part in rest)
        path = store / name  # the first step is fixed, so no name leads to another drive or host
        if not (home in ("pictures", "templates") and is_plain and os.path.isfile(path)):
            raise HTTPException(404, f"{name} is not in the store")
        return FileResponse(path, media_type="application/octet-stream")

    return router

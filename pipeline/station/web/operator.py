"""What the operator's page asks of a station: its state, pictures, and the marking of rejects."""

import threading
import time
from collections import Counter, OrderedDict
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import fastapi
import numpy as np
from fastapi import APIRouter, Body, HTTPException, Query, Response
from pydantic import BaseModel, Field, FiniteFloat

from aoi.pipeline.schema.rows import JsonObject, Verdict
from aoi.pipeline.station.frames import Snapshot
from aoi.pipeline.station.pictures import Viewer, as_jpeg
from aoi.pipeline.station.station import JudgedFrame, Station
from aoi.pipeline.station.store.verdicts import Mark, Record
from aoi.pipeline.station.web.monitoring import Health, health_of
from aoi.pipeline.system.errors import InputError

_REJECTS_SHOWN = 6
_LEAST_STALE_AFTER = 5.0  # seconds, in which a person can read a verdict
_FRAMES_PINNED = 8  # that pages were told of, and may yet ask the picture of
_VIEWERS = 3  # the latest frame, the last reject, and one that was opened
_NO_STORE = {"Cache-Control": "no-store"}  # another store has other parts of the same numbers

PartNumber = Annotated[int, fastapi.Path(ge=1, lt=2**63)]


class PartSummary(BaseModel):
    """One part's verdict, with its cause in words."""

    part: int
    verdict: Verdict
    image: str | None
    time: str
    cause: str
    mark: Mark | None


class PartDetail(PartSummary):
    """A part with its JSON line."""

    line: JsonObject
    size: tuple[int, int] | None = Field(description="In pixels; null if there is no picture")
    has_template: bool
    has_heat_map: bool


class State(Health):
    """All that the operator's page shows, but for pictures."""

    line: str
    region: list[int] | None
    can_pass: bool = Field(description="False if the model only counts")
    since: float = Field(description="When `counts` were last set to 0, in seconds from 1970")
    counts: dict[Verdict, int]
    trend: list[tuple[int, int]] = Field(description="Parts and rejects by minute, oldest first")
    last: PartSummary | None
    is_stale: bool = Field(description="Whether `last` is too old to be of the part at hand")
    is_late: bool = Field(description="Whether it waited so long that its part may have gone by")
    rejects: list[PartSummary]


def cause_of(line: JsonObject) -> str:
    """A JSON line's reason, its detections counted by class, and its text and barcodes."""
    counts = Counter(found["label"] for found in line["detections"])
    found = ", ".join(label if n == 1 else f"{n} × {label}" for label, n in counts.most_common())
    text = f"reads {' | '.join(line['text'])}" if line.get("text") else None
    barcodes = [f"{each['format']} {each['text']}" for each in line.get("barcodes", ())]
    return "; ".join(filter(None, [line.get("reason"), found, text, *barcodes]))


class _Parts:
    """Finds a part in the store, or among the latest frames, whose pictures may not be kept."""

    def __init__(self, station: Station) -> None:
        self._station, self._lock = station, threading.Lock()
        self._pinned: OrderedDict[int, JudgedFrame] = OrderedDict()
        self._viewers: OrderedDict[int, tuple[Viewer, JudgedFrame | None]] = OrderedDict()

    def pin(self, judged: JudgedFrame) -> None:
        with self._lock:
            self._pinned[judged.part] = judged
            while len(self._pinned) > _FRAMES_PINNED:
                self._pinned.popitem(last=False)

    def record(self, part: int) -> tuple[Record, JudgedFrame | None]:
        stored, judged = self._station.store.record(part), self._pinned.get(part)
        if judged and not (stored and stored.picture):
            content = judged.frame.content
            picture = Path(content.path) if isinstance(content, Snapshot) else None
            mark, taken = stored.mark if stored else None, judged.frame.taken
            stored = Record(
                part, taken, judged.result.to_dict(), None, None, picture, judged.template, mark
            )
        if stored is None:
            raise HTTPException(404, f"part {part} is not in the store")
        return stored, judged

    def viewer(self, part: int) -> Viewer:
        record, judged = self.record(part)
        if record.picture is None:
            raise InputError(f"the picture of part {part} was not kept")
        model = self._station.models.current
        with self._lock:
            # `judged` keeps the frame's copy from being deleted.
            entry = self._viewers.pop(part, None)
            entry = entry or (Viewer(record.picture, record.template, model), judged)
            self._viewers[part] = entry
            while len(self._viewers) > _VIEWERS:
                self._viewers.popitem(last=False)
        return entry[0]


def operator_routes(station: Station, line_name: str) -> APIRouter:
    """The routes. `line_name` is the page's heading."""
    router, parts, store = APIRouter(tags=["operator"]), _Parts(station), station.store

    def heat_map_of(record: Record) -> Callable[[Path], np.ndarray] | None:
        model = station.models.current
        return model.heat_map if record.picture and record.line["model"] == model.name else None

    @router.get("/state")
    def state() -> State:
        """The last verdict, the counts, the trend, the alarms and the latest rejects."""
        latest, shift = station.latest, store.shift()
        if latest:
            parts.pin(latest)
        stale_after = max(station.config.hold, _LEAST_STALE_AFTER)
        return State(
            **dict(health_of(station)),
            line=line_name,
            region=station.models.current.region,
            can_pass=station.models.current.can_pass,
            since=shift.since,
            counts=shift.counts,
            trend=store.trend(),
            last=latest and _summary(latest.part, latest.result.to_dict(), None),
            is_stale=not latest or time.monotonic() - latest.at > stale_after,
            is_late=bool(latest and latest.is_late),
            rejects=[_summary(r.part, r.line, r.mark) for r in store.rejects(_REJECTS_SHOWN)],
        )

    @router.get("/parts/{number}")
    def part(number: PartNumber) -> PartDetail:
        """One part's verdict."""
        record, size = parts.record(number)[0], None
        with suppress(InputError):
            size = parts.viewer(number).size
        summary = dict(_summary(number, record.line, record.mark))
        has = {"has_template": bool(record.template), "has_heat_map": bool(heat_map_of(record))}
        return PartDetail(**summary, **has, line=record.line, size=size)

    @router.get("/parts/{number}/heat-map", response_class=Response)
    def heat_map(number: PartNumber) -> Response:
        """Where a part differs from the good ones, as a JPEG, if its model draws that."""
        record, _pinned = parts.record(number)
        with suppress(InputError):
            if (draw := heat_map_of(record)) and record.picture:
                jpeg = as_jpeg(draw(record.picture)[..., ::-1])
                return Response(jpeg, media_type="image/jpeg", headers=_NO_STORE)
        raise HTTPException(404, f"part {number} has no heat map")

    @router.get("/parts/{number}/{side}.jpg", response_class=Response)
    def picture(
        number: PartNumber,
        side: Literal["picture", "template"],
        window: Annotated[list[FiniteFloat] | None, Query(min_length=4, max_length=4)] = None,
    ) -> Response:
        """A part's picture, or its template lying as it does. `window` is x1, y1, x2 and y2."""
        if side == "template" and not parts.record(number)[0].template:
            raise HTTPException(404, f"part {number} has no template")
        try:
            viewer = parts.viewer(number)
            draw: Callable[[list[float] | None], bytes] = getattr(viewer, side)
            return Response(draw(window), media_type="image/jpeg", headers=_NO_STORE)
        except InputError as error:
            raise HTTPException(404, str(error)) from None

    @router.put("/parts/{number}/mark", status_code=204)
    def mark(number: PartNumber, mark: Annotated[Mark | None, Body(embed=True)] = None) -> None:
        """Say whether a reject was `true` or `false`; null takes that back."""
        if not store.mark(number, mark):
            raise HTTPException(404, f"part {number} is no reject in the store")

    @router.post("/shift", status_code=204)
    def start_shift() -> None:
        """Set the page's counts to 0."""
        store.start_shift()

    return router


def _summary(part: int, line: JsonObject, mark: Mark | None) -> PartSummary:
    return PartSummary(
        part=part,
        verdict=line["verdict"],
        image=line["image"],
        time=line["time"],
        cause=cause_of(line),
        mark=mark,
    )

"""What the operator's page asks of a station: its state, pictures, marks and changes of job."""

import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import fastapi
import numpy as np
from cachetools import LRUCache
from fastapi import APIRouter, Body, HTTPException, Query, Response
from pydantic import BaseModel, ConfigDict, Field, FiniteFloat

from aoi.pipeline.schema.rows import REJECTS, JsonObject, Verdict
from aoi.pipeline.station.causes import cause_of, kind_of
from aoi.pipeline.station.frames import Snapshot
from aoi.pipeline.station.judged import JudgedPart
from aoi.pipeline.station.line_model import LineModel
from aoi.pipeline.station.pictures import Viewer, as_jpeg
from aoi.pipeline.station.settings import UNNAMED
from aoi.pipeline.station.station import Station
from aoi.pipeline.station.store.verdicts import Mark, Record
from aoi.pipeline.station.web.monitoring import Health, health_of
from aoi.pipeline.system.errors import InputError

_REJECTS_SHOWN = 6
_LEAST_STALE_AFTER = 5.0  # seconds, in which a person can read a verdict
_PARTS_PINNED = 8  # that pages were told of, and may yet ask the picture of
_PARTS_OPENED = 4  # that pages show on the whole screen, for as long as they like
_VIEWERS = 4  # the latest frame, the last reject, one that was opened, and the map's
_LONGEST_TEXT = 4096  # characters
_NO_STORE = {"Cache-Control": "no-store"}  # another store has other parts of the same numbers

PartNumber = Annotated[int, fastapi.Path(ge=1, lt=2**63)]
NthFrame = Annotated[int, Query(ge=0, description="Of the part's frames, worst first")]


class PartSummary(BaseModel):
    """One part's verdict, with its cause in words."""

    part: int
    verdict: Verdict
    image: str | None
    time: str
    cause: str
    mark: Mark | None
    serial: str | None
    kind: str | None = Field(description="A reject's cause in short")


class PartDetail(PartSummary):
    """A part, with the JSON line of one of its frames."""

    frame: int
    frames: list[tuple[str, Verdict]] = Field(description="Each one's camera and verdict")
    region: list[int] | None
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
    uptime: float = Field(description="Seconds since the station started")
    stale_after: float
    recipes: list[str]
    expect: str | dict[str, str] | None = Field(description="In place of the recipe's")


class JobChange(BaseModel):
    """What is left out stays as it is, but another recipe starts with no lot and its own text."""

    model_config = ConfigDict(
        extra="forbid", str_max_length=_LONGEST_TEXT, str_strip_whitespace=True
    )

    recipe: str | None = None
    lot: str | None = None
    expect: str | dict[str, str] | None = Field(None, description="One text, or one by camera")


class _Parts:
    """Finds a part in the store, or among the latest ones, whose pictures may not be kept."""

    def __init__(self, station: Station) -> None:
        self._station, self._lock = station, threading.Lock()
        self._pinned = LRUCache[int, JudgedPart](_PARTS_PINNED)
        self._opened = LRUCache[int, JudgedPart](_PARTS_OPENED)
        self._viewers = LRUCache[Path, tuple[Viewer, JudgedPart | None]](_VIEWERS)

    def pin(self, part: JudgedPart) -> None:
        with self._lock:
            self._pinned[part.number] = part

    def open(self, number: int) -> None:
        if part := self._in_memory(number):
            with self._lock:
                self._opened[number] = part

    def frames(self, number: int) -> list[Record]:
        stored, part = self._station.store.frames(number), self._in_memory(number)
        if part and not any(record.picture for record in stored):
            return _records_of(part, stored[0].mark if stored else None)
        if not stored:
            raise HTTPException(404, f"part {number} is not in the store")
        return stored

    def frame(self, number: int, nth: int) -> Record:
        if nth >= len(frames := self.frames(number)):
            raise HTTPException(404, f"part {number} has no frame {nth}")
        return frames[nth]

    def model_of(self, record: Record) -> LineModel | None:
        """The present model of a frame's recipe and camera, which need not be live."""
        recipe = self._station.book.recipes.get(record.line.get("recipe", ""))
        live = recipe.models.get(record.line.get("camera", "")) if recipe else None
        return live.current if live else None

    def viewer(self, record: Record) -> Viewer:
        if record.picture is None:
            raise InputError(f"the picture of part {record.part} was not kept")
        recipes = self._station.book.recipes.values()
        model = self.model_of(record) or next(m.current for r in recipes for m in r.models.values())
        part = self._in_memory(record.part)  # which keeps the frame's copy from being deleted
        with self._lock:
            if record.picture not in self._viewers:
                self._viewers[record.picture] = Viewer(record.picture, record.template, model), part
            return self._viewers[record.picture][0]

    def _in_memory(self, number: int) -> JudgedPart | None:
        with self._lock:
            return self._opened.get(number) or self._pinned.get(number)


def operator_routes(station: Station, line_name: str) -> APIRouter:
    """The routes. `line_name` is the page's heading."""
    router, parts, store = APIRouter(tags=["operator"]), _Parts(station), station.store

    def heat_map_of(record: Record) -> Callable[[Path], np.ndarray] | None:
        model = parts.model_of(record)
        is_same = model and record.picture and record.line["model"] == model.name
        return model.heat_map if model and is_same else None

    @router.get("/state")
    def state() -> State:
        """The last verdict, the counts, the trend, the alarms and the latest rejects."""
        latest, shift, models = station.latest, store.shift(), list(station.models.values())
        if latest:
            parts.pin(latest)
        stale_after = max(station.config.hold, _LEAST_STALE_AFTER)
        return State(
            **dict(health_of(station)),
            line=line_name,
            region=models[0].region if models else None,
            can_pass=all(model.can_pass for model in models),
            since=shift.since,
            counts=shift.counts,
            trend=store.trend(),
            last=latest and _summary(_records_of(latest, None)),
            is_stale=not latest or station.signal.read().age > stale_after,
            is_late=bool(latest and latest.is_late),
            rejects=[_summary(store.frames(r.part) or [r]) for r in store.rejects(_REJECTS_SHOWN)],
            uptime=time.monotonic() - station.started,
            stale_after=stale_after,
            recipes=[name for name in station.book.recipes if name],
            expect=dict(expect)
            if isinstance(expect := station.book.job.expect, Mapping)
            else expect,
        )

    @router.get("/parts/{number}")
    def part(number: PartNumber, frame: NthFrame = 0, keep: bool = False) -> PartDetail:
        """One part's verdict. With `keep`, a recent part's pictures stay while later ones pass."""
        if keep:
            parts.open(number)
        record, frames, size = parts.frame(number, frame), parts.frames(number), None
        with suppress(InputError):
            size = parts.viewer(record).size
        model = parts.model_of(record)
        return PartDetail(
            **dict(_summary(frames)),
            frame=frame,
            frames=[(each.line.get("camera", ""), each.line["verdict"]) for each in frames],
            region=model.region if model else None,
            line=record.line,
            size=size,
            has_template=bool(record.template),
            has_heat_map=bool(heat_map_of(record)),
        )

    @router.get("/parts/{number}/heat-map", response_class=Response)
    def heat_map(number: PartNumber, frame: NthFrame = 0) -> Response:
        """Where a part differs from the good ones, as a JPEG, if its model draws that."""
        record = parts.frame(number, frame)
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
        frame: NthFrame = 0,
    ) -> Response:
        """A part's picture, or its template lying as it does. `window` is x1, y1, x2 and y2."""
        record = parts.frame(number, frame)
        if side == "template" and not record.template:
            raise HTTPException(404, f"part {number} has no template")
        try:
            viewer = parts.viewer(record)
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
        """Set the page's counts to 0. The history keeps those of the old shift."""
        store.start_shift()

    @router.put("/job", responses={400: {"description": "No recipe is live now"}})
    def change_job(change: JobChange, by: Literal["request", "page"] = "request") -> JobChange:
        """Select the recipe, or set the lot or the expected text, from the next part on."""
        given = change.model_dump(exclude_unset=True)
        if not any(station.book.recipes) and given.pop("recipe", None):
            raise HTTPException(400, "this station has no recipes; see `aoi station`")
        if not any(station.book.recipes):
            given["recipe"] = UNNAMED
        job = station.book.select(by, **given)
        if job.problem:
            raise HTTPException(400, f"no part can pass: {job.problem}")
        return JobChange.model_validate({key: getattr(job, key) for key in JobChange.model_fields})

    @router.delete("/drift", status_code=204)
    def accept_drift() -> None:
        """Take the line as it is now for its own past, as after a change of lamp."""
        station.accept_drift()

    return router


def _records_of(part: JudgedPart, mark: Mark | None) -> list[Record]:
    return [
        Record(
            part.number,
            each.frame.taken,
            part.line_of(each),
            picture=Path(content.path) if isinstance(content, Snapshot) else None,
            template=each.template,
            mark=mark,
        )
        for each in part.frames
        for content in [each.frame.content]
    ]


def _summary(frames: Sequence[Record]) -> PartSummary:
    worst = frames[0]
    return PartSummary(
        part=worst.part,
        verdict=worst.line["verdict"],
        image=worst.line["image"],
        time=worst.line["time"],
        cause=cause_of([each.line for each in frames]),
        mark=worst.mark,
        serial=worst.line.get("serial"),
        kind=kind_of(worst.line) if worst.line["verdict"] in REJECTS else None,
    )

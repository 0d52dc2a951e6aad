"""`POST /inspect`. A request that is refused is a part too, and gets the verdict `error`."""

import asyncio
import json
import re
import time
from collections import OrderedDict
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import AsyncExitStack, contextmanager
from dataclasses import dataclass
from datetime import datetime
from http import HTTPStatus
from typing import Literal, NamedTuple

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.exceptions import HTTPException as AnyHTTPException
from starlette.requests import ClientDisconnect

from aoi.pipeline.catalog.local_time import frame_time
from aoi.pipeline.schema.rows import JsonObject, Verdict
from aoi.pipeline.station.frames import CHUNK, Frame, Snapshot
from aoi.pipeline.station.parts import Admission
from aoi.pipeline.station.plc.part_signal import Ticket
from aoi.pipeline.station.plc.triggers import HIGHEST_NUMBER, trigger_in
from aoi.pipeline.station.station import Station
from aoi.pipeline.station.web.upload import Upload, read_upload
from aoi.pipeline.system.errors import InputError

PART_HEADER, KEY_HEADER = "Aoi-Part", "Idempotency-Key"
_RETRY_WITHIN = 60  # seconds from the first attempt
_LONGEST_NAME = 255  # characters


class Fields(BaseModel):
    """What a request says beside its image, in the form or in the query."""

    model_config = ConfigDict(extra="forbid")

    expect: str | None = Field(None, description="The text that a code must have; | parts lines")
    template: str | None = Field(None, description="The name of one of the server's templates")
    time: str | None = Field(None, description="When the image was taken, in ISO 8601")
    name: str | None = Field(None, description="The image's name, in place of the file's own")
    trigger: int | None = Field(
        None, ge=1, le=HIGHEST_NUMBER, description="The trigger number that the PLC wrote for it"
    )
    serial: str | None = Field(None, max_length=_LONGEST_NAME, description="Its serial number")
    lot: str | None = Field(None, max_length=_LONGEST_NAME, description="In place of the live lot")
    recipe: str | None = Field(None, max_length=_LONGEST_NAME, description="The recipe to select")
    camera: str | None = Field(None, description="The camera's name, if there are several")


class DetectionSchema(BaseModel):
    """One defect or part."""

    label: str
    score: float
    box: tuple[float, float, float, float] = Field(description="x1, y1, x2, y2 in pixels")


class DecodedBarcode(BaseModel):
    """One Data Matrix, QR code or linear barcode."""

    format: str
    text: str


class Line(BaseModel):
    """The line that `aoi inspect --json` prints. A task may add keys of its own."""

    model_config = ConfigDict(extra="allow")

    image: str | None
    verdict: Verdict = Field(description="Reject whatever is not `pass`")
    score: float | None
    detections: list[DetectionSchema]
    time: datetime
    model: str | None = Field(description="Null if no recipe is live")
    threshold: float | None
    reason: str | None = None
    template: str | None = None
    text: list[str] | None = None
    barcodes: list[DecodedBarcode] | None = None
    serial: str | None = None
    lot: str | None = None
    recipe: str | None = None
    camera: str | None = None
    part_verdict: Verdict | Literal["waiting"] | None = Field(
        None, description="With several cameras: reject the part unless this is `pass`"
    )


@dataclass(frozen=True)
class UploadRules:
    """What a server accepts."""

    most_bytes: int  # of a request
    most_waiting: int  # requests that are being received or inspected
    camera: str | None = ""  # of a request that names none; None if it must name one


_FORM = Fields.model_json_schema()
_QUERY = [{"name": name, "in": "query", "schema": s} for name, s in _FORM["properties"].items()]
_FORM["properties"]["image"] = {"type": "string", "format": "binary", "title": "Image"}
_REQUEST = {
    "requestBody": {
        "required": True,
        "content": {
            "multipart/form-data": {"schema": _FORM | {"required": ["image"]}},
            "application/octet-stream": {"schema": _FORM["properties"]["image"]},
        },
    },
    "parameters": [{"name": KEY_HEADER, "in": "header", "schema": {"type": "string"}}, *_QUERY],
}
_STATUSES = {
    200: "The verdict, also for an image that cannot be read",
    400: "The form is damaged or has a wrong field, or no recipe is live",
    408: "The upload stopped, or is too slow",
    413: "The request is too large",
    503: "Too many requests are waiting",
}


class _Answer(NamedTuple):
    part: int | None  # None while the part waits for another camera's frame
    line: JsonObject
    is_refused: bool


class _KeyedRequest(NamedTuple):
    """A request that had a key. `request` is its file's hash and its fields."""

    at: float
    request: tuple[str, Fields]
    answer: "asyncio.Future[_Answer]"


class _Inspection:
    """Answers the requests. All but `_judge` runs in the server's one thread."""

    def __init__(self, station: Station, uploads: UploadRules, inspectors: Executor) -> None:
        self._station, self._uploads, self._inspectors = station, uploads, inspectors
        self._waiting = 0
        self._attempts: OrderedDict[str, _KeyedRequest] = OrderedDict()  # by key, oldest first
        self._slow: set[Request] = set()

    async def answer(self, request: Request) -> Response:
        begun, key = time.monotonic(), request.headers.get(KEY_HEADER, "")
        earlier = self._attempt_with(key, begun)
        # A retry is no frame, and so must not withdraw the verdict that it asks for. With several
        # cameras, only the fields tell whose frame it is.
        is_known = len(self._station.config.cameras) == 1 and not earlier
        ticket = self._station.announce(begun) if is_known else None
        self._waiting += 1
        try:
            frame, fields = await self._receive(request, begun)
        except Exception as error:
            status, reason = _refusal_for(error)
            cameras = list(self._station.config.cameras)
            camera = cameras[0] if len(cameras) == 1 else ""
            refused = Frame(None, f"was refused: {reason}", begun, camera=camera)
            answered = await asyncio.to_thread(self._judge, self._admit(refused, ticket))
            return _response(answered, status)
        else:
            asked = (frame.content.digest, fields) if isinstance(frame.content, Snapshot) else None
            if earlier and earlier.request == asked:
                return _response(await asyncio.shield(earlier.answer))
            answer = asyncio.get_running_loop().run_in_executor(
                self._inspectors, self._judge, self._admit(frame, ticket)
            )
            if key and asked:
                self._attempts.pop(key, None)
                self._attempts[key] = _KeyedRequest(time.monotonic(), asked, answer)
            return _response(await asyncio.shield(answer))
        finally:
            self._waiting -= 1

    def _admit(self, frame: Frame, ticket: Ticket | None) -> Admission:
        ticket = ticket or self._station.announce(frame.arrived, frame.camera)
        return self._station.admit(frame, ticket)

    def _judge(self, admission: Admission) -> _Answer:
        judged, outcome = self._station.judge(admission), admission.part.outcome
        if outcome.done():
            part = outcome.result()
            return _Answer(part.number, part.line_of(judged), judged.is_refused)
        frame, job = judged.frame, admission.part.job
        serial = frame.serial or judged.read.get("serial")
        line = judged.line(job.recipe, serial, frame.lot or judged.read.get("lot") or job.lot)
        return _Answer(None, line | {"part_verdict": "waiting"}, judged.is_refused)

    def _camera_of(self, fields: Fields) -> str:
        cameras = self._station.config.cameras
        if (camera := fields.camera or self._uploads.camera) is not None and camera in cameras:
            return camera
        if not any(cameras):
            raise InputError("this station's one camera has no name; leave out the field camera")
        raise InputError(f"the field camera must be {' or '.join(cameras)}")

    def _attempt_with(self, key: str, now: float) -> _KeyedRequest | None:
        while self._attempts and next(iter(self._attempts.values())).at < now - _RETRY_WITHIN:
            self._attempts.popitem(last=False)
        return self._attempts.get(key)

    async def _receive(self, request: Request, begun: float) -> tuple[Frame, Fields]:
        if self._waiting > self._uploads.most_waiting:
            raise HTTPException(503, f"{self._uploads.most_waiting} images are waiting already")
        async with AsyncExitStack() as files:
            with self._alarm_if_slow(request):
                upload = await read_upload(request, self._uploads.most_bytes, files)
            fields = _fields_of(upload)
            path = fields.name or upload.name
            name = re.split(r"[/\\]", path)[-1][:_LONGEST_NAME]
            taken = frame_time(fields.time, path) or datetime.now()
            camera = self._camera_of(fields)
            content: Snapshot | str
            try:
                if upload.size <= CHUNK:  # which takes less time than a change of thread
                    content = self._station.copy(upload.file)
                else:
                    content = await asyncio.to_thread(self._station.copy, upload.file)
            except OSError as error:
                content = f"cannot be stored: {error.strerror}"
        frame = Frame(
            name or None,
            content,
            begun,
            taken,
            trigger=fields.trigger or trigger_in(name),
            camera=camera,
            template_name=fields.template,
            expect=fields.expect,
            serial=fields.serial,
            lot=fields.lot,
            recipe=fields.recipe,
        )
        return frame, fields

    @contextmanager
    def _alarm_if_slow(self, request: Request) -> Iterator[None]:
        alarms, hold = self._station.alarms, self._station.config.hold

        def raise_alarm() -> None:
            self._slow.add(request)
            sender = request.client.host if request.client else "a caller"
            alarms.set("upload", f"an image from {sender} takes over {hold:g} s to arrive")

        timer = asyncio.get_running_loop().call_later(hold, raise_alarm)
        try:
            yield
        finally:
            timer.cancel()
            self._slow.discard(request)
            if not self._slow:
                alarms.set("upload", None)


def inspection_routes(station: Station, uploads: UploadRules, inspectors: Executor) -> APIRouter:
    """The route. Images are inspected on `inspectors`, so that a refusal never waits for one."""
    router, inspection = APIRouter(), _Inspection(station, uploads, inspectors)

    @router.post(
        "/inspect",
        responses={code: {"model": Line, "description": text} for code, text in _STATUSES.items()},
        openapi_extra=_REQUEST,
    )
    async def inspect(request: Request) -> Response:
        """Inspect one image. The header Aoi-Part has the part's number.

        A retry has the Idempotency-Key of its first attempt, and gets that one's answer.
        """
        return await inspection.answer(request)

    return router


def _fields_of(upload: Upload) -> Fields:
    # An empty `expect` stays, and is refused: it must not switch the check of the text off.
    return Fields.model_validate(
        {key: value for key, value in upload.fields.items() if key == "expect" or value != ""}
    )


def _refusal_for(error: Exception) -> tuple[int, str]:
    if isinstance(error, AnyHTTPException):
        return error.status_code, error.detail
    if isinstance(error, ClientDisconnect):
        return HTTPStatus.REQUEST_TIMEOUT, "its upload stopped"
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        name, advice = first["loc"][0], re.sub(r"^\w+ should|, unable .*", "", first["msg"])
        if first["type"] == "extra_forbidden":
            known = ", ".join(Fields.model_fields)
            return HTTPStatus.BAD_REQUEST, f"there is no field {name}; the fields are {known}"
        return HTTPStatus.BAD_REQUEST, f"the field {name} must {advice.strip()}"
    if isinstance(error, OSError):
        return HTTPStatus.SERVICE_UNAVAILABLE, f"it cannot be stored: {error.strerror}"
    return HTTPStatus.BAD_REQUEST, str(error)


def _response(answer: _Answer, status: int = HTTPStatus.OK) -> Response:
    headers = {PART_HEADER: str(answer.part)} if answer.part else {}
    status = HTTPStatus.BAD_REQUEST if answer.is_refused else status
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        headers["Retry-After"] = "1"
    if status == HTTPStatus.REQUEST_TIMEOUT:
        headers["Connection"] = "close"
    return Response(json.dumps(answer.line) + "\n", status, headers, "application/json")

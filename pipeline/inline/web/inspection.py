"""`POST /inspect`. A request that is refused is a part too, and gets the verdict `error`."""

import asyncio
import json
import re
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from datetime import datetime
from http import HTTPStatus
from pathlib import Path
from typing import BinaryIO

from fastapi import APIRouter, HTTPException, Request, Response
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException as AnyHTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message

from aoi.pipeline.errors import InputError
from aoi.pipeline.inline.frames import Frame
from aoi.pipeline.inline.station import Judged, Station
from aoi.pipeline.rows import Verdict

PART_HEADER = "Aoi-Part"
_UPLOAD_PATIENCE = 10  # seconds without a byte
_LONGEST_FIELD = 4096  # bytes
_LONGEST_NAME = 255  # characters


class Fields(BaseModel):
    """The form's fields beside the file `image`."""

    model_config = ConfigDict(extra="forbid")

    expect: str | None = Field(None, description="The text that a code must have; | parts lines")
    template: str | None = Field(None, description="The name of one of the server's templates")
    time: datetime | None = Field(None, description="When the image was taken; by default now")


class Detection(BaseModel):
    """One defect or part."""

    label: str
    score: float
    box: tuple[float, float, float, float] = Field(description="x1, y1, x2, y2 in pixels")


class Line(BaseModel):
    """The line that `aoi inspect --json` prints. A task may add keys of its own."""

    model_config = ConfigDict(extra="allow")

    image: str | None
    verdict: Verdict = Field(description="Reject whatever is not `pass`")
    score: float | None
    detections: list[Detection]
    time: datetime
    model: str
    threshold: float
    reason: str | None = None
    template: str | None = None
    text: list[str] | None = None


@dataclass(frozen=True)
class Intake:
    """What a server accepts. `resolve` checks the fields, and gives the template that they name."""

    most_bytes: int  # of a request
    most_waiting: int  # requests that are being received or inspected
    resolve: Callable[[Fields], Path | None]


_FORM = Fields.model_json_schema()
_FORM["properties"]["image"] = {"type": "string", "format": "binary", "title": "Image"}
_BODY = {
    "required": True,
    "content": {"multipart/form-data": {"schema": _FORM | {"required": ["image"]}}},
}
_STATUSES = {
    200: "The verdict, also for an image that cannot be read",
    400: "The form is damaged, or has a wrong field",
    408: "The upload stopped",
    413: "The request is too large",
    503: "Too many requests are waiting",
}


def inspection_routes(station: Station, intake: Intake, inspectors: Executor) -> APIRouter:
    """The route. Images are inspected on `inspectors`, so that a refusal never waits for one."""
    router, waiting = APIRouter(), 0

    def copy_and_judge(frame: Frame, upload: BinaryIO) -> Judged:
        try:
            frame = replace(frame, content=station.copy(upload))
        except OSError as error:
            frame = replace(frame, content=f"cannot be stored: {error.strerror}")
        return station.judge(frame)

    @router.post(
        "/inspect",
        responses={code: {"model": Line, "description": text} for code, text in _STATUSES.items()},
        openapi_extra={"requestBody": _BODY},
    )
    async def inspect(request: Request) -> Response:
        """Inspect one image. The header Aoi-Part has the part's number."""
        nonlocal waiting
        loop, form = asyncio.get_running_loop(), FormData()
        station.announce()
        waiting += 1
        try:
            try:
                if waiting > intake.most_waiting:
                    raise HTTPException(503, f"{intake.most_waiting} images are waiting already")
                form = await _read_form(request, intake.most_bytes)
                frame, upload = _frame_of(form, intake)
            except Exception as error:
                status, reason = _refusal_for(error)
                refused = Frame(None, f"was refused: {reason}")
                return _response(await asyncio.to_thread(station.judge, refused), status)
            return _response(await loop.run_in_executor(inspectors, copy_and_judge, frame, upload))
        finally:
            waiting -= 1
            await form.close()

    return router


async def _read_form(request: Request, most_bytes: int) -> FormData:
    too_large = HTTPException(413, f"it is larger than {most_bytes / 1e6:g} MB; see --max-size")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    received = 0

    async def receive() -> Message:
        nonlocal received
        async with asyncio.timeout(_UPLOAD_PATIENCE):
            message = await request.receive()
        if (received := received + len(message.get("body", b""))) > most_bytes:
            raise too_large
        return message

    limited = Request(request.scope, receive)
    return await limited.form(max_files=1, max_fields=10, max_part_size=_LONGEST_FIELD)


def _frame_of(form: FormData, intake: Intake) -> tuple[Frame, BinaryIO]:
    if not isinstance(image := form.get("image"), UploadFile):
        raise InputError("send the image as the file `image` of a multipart form")
    if len(form.multi_items()) > len(form):
        raise InputError("a field is given twice")
    # An empty `expect` stays, and is refused: it must not switch the check of the text off.
    given = {key: value for key, value in form.items() if key == "expect" or value != ""}
    fields = Fields.model_validate({key: given[key] for key in given.keys() - {"image"}})
    name = re.split(r"[/\\]", image.filename or "")[-1][:_LONGEST_NAME]
    template, taken = intake.resolve(fields), fields.time or datetime.now()
    frame = Frame(name or None, "", taken=taken, expect=fields.expect, template=template)
    return replace(frame, may_be_retry=True), image.file


def _refusal_for(error: Exception) -> tuple[int, str]:
    if isinstance(error, AnyHTTPException):
        return error.status_code, error.detail
    if isinstance(error, TimeoutError | ClientDisconnect):
        return HTTPStatus.REQUEST_TIMEOUT, "its upload stopped"
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        return HTTPStatus.BAD_REQUEST, f"the field {first['loc'][0]}: {first['msg']}"
    if isinstance(error, OSError):
        return HTTPStatus.SERVICE_UNAVAILABLE, f"it cannot be stored: {error.strerror}"
    return HTTPStatus.BAD_REQUEST, str(error)


def _response(judged: Judged, status: int = HTTPStatus.OK) -> Response:
    headers = {PART_HEADER: str(judged.part)}
    if status == HTTPStatus.SERVICE_UNAVAILABLE:
        headers["Retry-After"] = "1"
    return Response(json.dumps(judged.line) + "\n", status, headers, "application/json")

"""Reads a request's image: its whole body, or the part `image` of a multipart form."""

import email.errors
import email.header
import email.message
import email.utils
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, suppress
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, NamedTuple, cast

from fastapi import HTTPException, Request
from python_multipart.multipart import parse_options_header
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartParser

from aoi.pipeline.system.errors import InputError

_LONGEST_FIELD = 4096  # bytes
_NO_IMAGES = ("application/x-www-form-urlencoded", "application/json")
_HOW = (
    "send the image as the file `image` of a multipart form, or as the body with a Content-Type "
    "such as image/png"
)


class Upload(NamedTuple):
    """An image, the name that its sender gave it or "", and the fields of the form and query."""

    file: BinaryIO
    size: int  # bytes
    name: str
    fields: dict[str, object]


class _FormParser(MultiPartParser):
    """Takes the part `image` for a file also if it has no file name."""

    def on_headers_finished(self) -> None:
        options = parse_options_header(self._current_part.content_disposition)[1]
        if options.get(b"name") == b"image" and b"filename" not in options:
            self._current_part.content_disposition = b'form-data; name="image"; filename=""'
        super().on_headers_finished()


async def read_upload(request: Request, most_bytes: int, files: AsyncExitStack) -> Upload:
    """Raises InputError or HTTPException if the request is unfit. `files` closes the image."""
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    body, items = _body_of(request, most_bytes), list[tuple[str, object]]()
    if kind == "multipart/form-data":
        parser = _FormParser(
            request.headers, body, max_files=1, max_fields=20, max_part_size=_LONGEST_FIELD
        )
        form = await parser.parse()
        files.push_async_callback(form.close)
        items += form.multi_items()
    elif kind not in _NO_IMAGES:
        file = SpooledTemporaryFile(MultiPartParser.spool_max_size)  # noqa: SIM115
        files.push(file)
        whole = UploadFile(cast(BinaryIO, file), size=0, headers=request.headers)
        async for chunk in body:
            await whole.write(chunk)
        await whole.seek(0)
        items += [("image", whole)]
    items += request.query_params.multi_items()
    if len(fields := dict(items)) < len(items):
        raise InputError("a field is given twice")
    if not isinstance(image := fields.pop("image", None), UploadFile):
        raise InputError(_HOW)
    return Upload(image.file, image.size or 0, _name_of(image), fields)


async def _body_of(request: Request, most_bytes: int) -> AsyncGenerator[bytes, None]:
    too_large = HTTPException(413, f"it is larger than {most_bytes / 1e6:g} MB; see --max-size")
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_large
    received = 0
    async for chunk in request.stream():
        if (received := received + len(chunk)) > most_bytes:
            raise too_large
        yield chunk


def _name_of(image: UploadFile) -> str:
    """Outside ASCII, .NET sends `filename*` (RFC 8187), and a MIME word (RFC 2047) beside it."""
    header = email.message.Message()
    header["Content-Disposition"] = image.headers.get("content-disposition", "")
    names = [v for k, v in header.get_params([], "Content-Disposition") or [] if k == "filename"]
    if extended := [name for name in names if isinstance(name, tuple)]:
        return email.utils.collapse_rfc2231_value(extended[0])
    name = next(iter(names), "")
    if name.startswith("=?") and name.endswith("?="):
        with suppress(LookupError, ValueError, email.errors.HeaderParseError):
            return str(email.header.make_header(email.header.decode_header(name)))
    # Starlette decodes the name by the form's charset, but cuts the folders off a Windows path.
    return name[: name.rfind("\\") + 1] + (image.filename or name).rpartition("\\")[2]

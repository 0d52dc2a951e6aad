"""Who may talk to a station: this machine's own programs, or whoever has the token."""

import base64
import binascii
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from aoi.pipeline.station.settings import TOKEN_VARIABLE
from aoi.pipeline.system.errors import InputError

_SHORTEST_TOKEN = 16  # characters


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach an address. No name is looked up."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def check_token(host: str, token: str | None) -> None:
    """Raise InputError if listening on `host` with this token would leave the line open."""
    if not is_loopback(host) and len(token or "") < _SHORTEST_TOKEN:
        raise InputError(
            f"other machines can reach {host or 'every address'}, so set {TOKEN_VARIABLE} to a "
            f"secret of at least {_SHORTEST_TOKEN} characters"
        )


class Access:
    """Middleware that refuses strangers, and web pages elsewhere that borrow a browser here."""

    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(Headers(scope=scope)) or self._app)(scope, receive, send)

    def _refusal(self, headers: Headers) -> JSONResponse | None:
        host = headers.get("host", "")
        if "origin" in headers and headers["origin"].partition("://")[2] != host:
            return JSONResponse({"detail": "requests from other sites' pages are refused"}, 403)
        if not self._token:
            # Another name for this machine would be a page elsewhere, by DNS rebinding.
            is_local = is_loopback(_name_in(host))
            return None if is_local else JSONResponse({"detail": "call it as 127.0.0.1"}, 403)
        if hmac.compare_digest(_token_in(headers.get("authorization", "")), self._token.encode()):
            return None
        detail = "send the header `Authorization: Bearer TOKEN`, or the token as the password"
        return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": 'Basic realm="aoi"'})


def _name_in(host: str) -> str:
    try:
        return urlsplit(f"//{host}").hostname or ""
    except ValueError:
        return ""


def _token_in(authorization: str) -> bytes:
    """A program sends a bearer token, and a browser a password."""
    scheme, _, value = authorization.encode("latin-1").partition(b" ")
    if scheme.lower() != b"basic":
        return value if scheme.lower() == b"bearer" else b""
    try:
        return base64.b64decode(value).partition(b":")[2]
    except binascii.Error:
        return b""

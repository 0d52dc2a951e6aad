"""Gives up on a request whose body comes too slowly, so that it cannot hold up the station."""

import asyncio
import math
import threading
import time
from contextlib import suppress

from fastapi import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

PATIENCE = 10.0  # seconds by which a body may fall behind `_SLOWEST`, or stand still
_SLOWEST = 100_000  # bytes a second
_SHUTDOWN_GRACE = 2.0  # seconds that a body has left when the station ends
_CHECK_EVERY = 0.1  # seconds


class UploadDeadline:
    """Middleware that makes the reading of a slow body raise status 408."""

    def __init__(self, app: ASGIApp, ending: threading.Event) -> None:
        self._app, self._ending = app, ending

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        due, shutdown_due, is_whole = time.monotonic() + PATIENCE, math.inf, False

        async def receive_in_time() -> Message:
            nonlocal due, shutdown_due, is_whole
            while not is_whole:
                now = time.monotonic()
                if self._ending.is_set():
                    shutdown_due = min(shutdown_due, now + _SHUTDOWN_GRACE)
                if now > shutdown_due:
                    raise HTTPException(408, "the station ended before its upload did")
                if now > due:
                    slowest = f"{_SLOWEST / 1000:g} kB/s"
                    raise HTTPException(408, f"its upload stopped, or is slower than {slowest}")
                with suppress(TimeoutError):
                    async with asyncio.timeout(_CHECK_EVERY):
                        message = await receive()
                    earned = len(message.get("body", b"")) / _SLOWEST
                    due = min(due + earned, time.monotonic() + PATIENCE)
                    is_whole = not message.get("more_body")
                    return message
            return await receive()

        await self._app(scope, receive_in_time, send)

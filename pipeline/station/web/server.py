"""Puts a station's routes together, and serves them from a thread."""

import asyncio
import mimetypes
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from fastapi.responses import FileResponse
from fastapi.staticfiles import StaticFiles

from aoi.pipeline.station.station import Station
from aoi.pipeline.station.web.access import Access, check_token
from aoi.pipeline.station.web.deadline import UploadDeadline
from aoi.pipeline.station.web.history import history_routes
from aoi.pipeline.station.web.inspection import UploadRules, inspection_routes
from aoi.pipeline.station.web.monitoring import monitoring_routes
from aoi.pipeline.station.web.operator import operator_routes
from aoi.pipeline.system.errors import InputError

_PAGE = Path(__file__).with_name("page")
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:"}
# Windows takes these from its registry, where other programs change them.
_MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".html": "text/html"}
_KEEP_ALIVE = 3600  # seconds, so that a caller's connection outlasts a pause of the line
_LAST_ANSWERS = 30  # seconds for which the end waits, as for a download that has stalled


def build_app(
    station: Station,
    line_name: str,
    token: str | None,
    uploads: tuple[UploadRules, Executor] | None,
) -> FastAPI:
    """The application. Without `uploads`, frames come from elsewhere, and none is taken here."""
    # FastAPI's own pages for the description load their scripts from the internet.
    app = FastAPI(title="aoi", version="1", docs_url=None, redoc_url=None)
    app.state.ending = threading.Event()
    app.add_middleware(UploadDeadline, ending=app.state.ending)
    app.add_middleware(Access, token=token)
    if uploads:
        app.include_router(inspection_routes(station, *uploads))
    app.include_router(monitoring_routes(station))
    app.include_router(operator_routes(station, line_name))
    app.include_router(history_routes(station.store.folder))
    for suffix, kind in _MEDIA_TYPES.items():
        mimetypes.add_type(kind, suffix)
    app.mount("/page", StaticFiles(directory=_PAGE))

    @app.get("/", include_in_schema=False)
    async def page() -> FileResponse:
        return FileResponse(_PAGE / "index.html", headers=_PAGE_HEADERS)

    return app


def listen(host: str, port: int, token: str | None) -> socket.socket:
    """A listening socket. Port 0 is any free one. Raises InputError if it needs a token."""
    check_token(host, token)
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(f"{host}, port {port}: {error.strerror}; see --host and --port") from None
    # Connections inherit this. Without it, an answer's body waits 40 ms behind its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def serving(app: FastAPI, listener: socket.socket) -> Iterator[str]:
    """Serve `app`, and yield its URL. At the end, requests that have begun are answered."""
    host, port = listener.getsockname()[:2]
    config = uvicorn.Config(
        app,
        log_level="error",
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        timeout_keep_alive=_KEEP_ALIVE,
        timeout_graceful_shutdown=_LAST_ANSWERS,
    )
    server = uvicorn.Server(config)

    def run() -> None:
        # With Windows' default loop, one reset connection closes the listening socket.
        with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
            runner.run(server.serve([listener]))

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield f"http://{f'[{host}]' if ':' in host else host}:{port}"
    finally:
        app.state.ending.set()
        server.should_exit = True
        thread.join()

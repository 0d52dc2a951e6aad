"""Serves FiftyOne's App from this process, behind a thin layer that sees every edit.

The page gets the scripts in app/, which send each edit at once over a WebSocket. Before the
server stops, it asks every open tab to send what it has left.
"""

import asyncio
import logging
import socket
import threading
from pathlib import Path
from typing import cast

import fiftyone as fo
import fiftyone.server.app
from fiftyone.core.state import StateDescription, build_color_scheme
from fiftyone.server.events.state import set_port, set_state
from hypercorn.asyncio import serve
from hypercorn.config import Config
from hypercorn.typing import ASGIFramework
from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles

from aoi.pipeline.review import setup
from aoi.pipeline.review.routes import CheckedOperator, CheckedTag
from aoi.pipeline.review.store import ReviewStore
from aoi.pipeline.review.tabs import Tabs

_INDEX = Path(fiftyone.server.app.__file__).with_name("static") / "index.html"
_SCRIPT = '<script type="module" src="/aoi/main.js"></script>'
_POLL = 0.05  # seconds


def serve_app(store: ReviewStore, listener: socket.socket, ended: threading.Event) -> None:
    """Serve the App on `listener` until `ended` is set and every tab has sent its last edit."""
    fo.config.singleton_cache = False  # as in FiftyOne's own server: samples are always read anew
    dataset, tabs = store.open(), Tabs(store)
    colours = build_color_scheme(None, dataset, fo.app_config)
    set_state(StateDescription(colours, dataset=dataset, view=setup.first_view(dataset)))
    set_port(listener.getsockname()[1])
    config = Config()
    config.bind, config.loglevel = [f"fd://{listener.detach()}"], "ERROR"
    logging.getLogger("asyncio").setLevel(logging.ERROR)  # it warns of every tab that was closed

    async def serve_until_ended() -> None:
        never = asyncio.Event().wait  # without a trigger, Hypercorn would handle Ctrl-C itself
        server = asyncio.create_task(
            serve(_application(store, tabs), config, shutdown_trigger=never)
        )
        while not ended.is_set() and not server.done():
            await asyncio.sleep(_POLL)
        if server.done():
            server.result()  # raises what stopped it
        await tabs.end()
        # The App's event stream never ends, so connections are cut and their errors silenced.
        asyncio.get_running_loop().set_exception_handler(lambda *_: None)

    asyncio.run(serve_until_ended())


def _application(store: ReviewStore, tabs: Tabs) -> ASGIFramework:
    routes = [
        WebSocketRoute("/aoi/edits", tabs.serve),
        Mount("/aoi", StaticFiles(directory=Path(__file__).with_name("app"))),
        Route("/", _page),
        Route("/datasets/{name}", _page),
        Route("/tag", CheckedTag),
        Route("/operators/execute", CheckedOperator),
        Route("/dataset/{dataset}/sample/{rest:path}", _refuse_patch, methods=["PATCH"]),
        Mount("/", fiftyone.server.app.app),
    ]
    app = Starlette(routes=routes, middleware=[Middleware(fiftyone.server.app.HeadersMiddleware)])
    app.state.store, app.state.tabs = store, tabs
    return cast(ASGIFramework, app)


async def _page(_: Request) -> Response:
    page = _INDEX.read_text(encoding="utf-8").replace("<script", f"{_SCRIPT}<script", 1)
    return HTMLResponse(page, headers={"Cache-Control": "no-store"})


async def _refuse_patch(_: Request) -> Response:
    """Refuse FiftyOne's own PATCH by list position, which only a page without our scripts sends."""
    return PlainTextResponse("Edits by position are not taken; reload the page.", 409)

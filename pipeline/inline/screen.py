"""The operator's page, served on loopback: the last image, its verdict, counts, and rejects."""

import base64
import json
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib import resources
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.errors import InputError
from aoi.pipeline.inline.result import InspectionResult
from aoi.pipeline.rows import JsonObject
from aoi.pipeline.scans.raster import read_raster

_REJECTS_SHOWN = 8


class _Frame(NamedTuple):
    about: JsonObject  # what the page is told: the result, with number, size and time
    pixels: np.ndarray | None  # a reduced copy; None if the image cannot be read


class Screen:
    """What the operator's page shows. `region` is the inspected x, y, width and height."""

    def __init__(self, region: list[int] | None) -> None:
        self._region, self._lock = region, threading.Lock()
        self._counts = Counter({"pass": 0, "fail": 0, "error": 0})
        self._last: deque[_Frame] = deque(maxlen=1)
        self._rejects: deque[_Frame] = deque(maxlen=_REJECTS_SHOWN)

    def show(self, path: str, result: InspectionResult) -> None:
        """Count a result and show its image. The pixels are kept, as the file may soon change."""
        try:
            image = read_raster(path)
            pixels, size = image.shrunk(image.overview_factor), image.size
        except InputError:
            pixels, size = None, None
        with self._lock:
            self._counts[result.verdict] += 1
            about = result.to_dict() | {
                "number": self._counts.total(),
                "size": size,
                "time": time.strftime("%X"),
            }
            self._last.append(_Frame(about, pixels))
            if result.verdict != "pass":
                self._rejects.appendleft(_Frame(about, pixels))

    def respond(self, path: str) -> tuple[str, bytes] | None:
        """The content type and body for a URL's path; None if there is no such page."""
        if path == "/":
            return "text/html; charset=utf-8", (
                resources.files(__package__) / "screen.html"
            ).read_bytes()
        with self._lock:
            counts, last, rejects = dict(self._counts), [*self._last], [*self._rejects]
        if path == "/state":
            # The last picture comes with its verdict: fetched apart, it would be of a later frame.
            shown = [about | {"picture": _as_url(pixels)} for about, pixels in last]
            state = {
                "counts": counts,
                "region": self._region,
                "last": shown,
                "rejects": [about for about, _ in rejects],
            }
            return "application/json", json.dumps(state).encode()
        for about, pixels in rejects:
            if path == f"/rejects/{about['number']}" and pixels is not None:
                return "image/jpeg", cv2.imencode(".jpg", pixels)[1].tobytes()
        return None


def _as_url(pixels: np.ndarray | None) -> str | None:
    if pixels is None:
        return None
    return "data:image/jpeg;base64," + base64.b64encode(cv2.imencode(".jpg", pixels)[1]).decode()


@contextmanager
def serve(screen: Screen, port: int) -> Iterator[str]:
    """Serve `screen` on 127.0.0.1 in a thread, and yield its URL. Port 0 is any free one."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            """Answer a request from this machine's own browser."""
            # Another name for this machine would be a web page elsewhere, reading the line.
            if self.headers.get("Host", "").partition(":")[0] not in ("127.0.0.1", "localhost"):
                return self.send_error(HTTPStatus.FORBIDDEN)
            if (found := screen.respond(self.path)) is None:
                return self.send_error(HTTPStatus.NOT_FOUND)
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", found[0])
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(found[1])
            return None

        def log_message(self, *_: object) -> None:
            """Keep requests out of the terminal."""
            pass

    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise InputError(f"port {port}: {error.strerror}; choose another with --port") from None
    with server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()

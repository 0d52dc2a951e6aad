"""Finds a MongoDB for FiftyOne, and runs it on loopback with its files inside the project.

FiftyOne's own launcher joins any server that the user has running, another project's included.
"""

import importlib.util
import json
import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import psutil

from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError

URI_VARIABLE = "FIFTYONE_DATABASE_URI"
_URI = "mongodb://127.0.0.1:{}"
_TIMEOUT = 90  # seconds
_HOW_TO_GET_ONE = (
    f"the review needs MongoDB. Put mongod on PATH, or set {URI_VARIABLE}. To install one:\n"
    f"micromamba create -y -p {Path(sys.prefix) / 'mongodb'} -c conda-forge mongodb"
)


def find_mongod() -> str | None:
    """FiftyOne's bundled server, else one on PATH, else the one that `./run` provides."""
    package = importlib.util.find_spec("fiftyone")
    roots = (package and package.submodule_search_locations) or []
    places = [
        *(str(Path(root) / "db" / "bin") for root in roots),
        None,
        f"{sys.prefix}/mongodb/bin",
    ]
    return next(filter(None, (shutil.which("mongod", path=place) for place in places)), None)


@contextmanager
def database(folder: Path, *, manage: bool) -> Iterator[str]:
    """The URI in FIFTYONE_DATABASE_URI, or else that of a server with its files in `folder`.

    With `manage`, that server is started (or adopted after a crash) and stopped again afterwards.
    Without, it must be running already.
    """
    if uri := os.environ.get(URI_VARIABLE):
        yield uri
        return
    folder = folder.resolve()
    running = _running(folder) or (_start(folder) if manage else None)
    if running is None:
        raise InputError("the review is just starting or ending; try again in a moment")
    server, port = running
    try:
        _wait_for(server, port, folder)
        yield _URI.format(port)
    finally:
        if manage and _is_up(server):
            server.terminate()
            deadline = time.monotonic() + _TIMEOUT
            while _is_up(server) and time.monotonic() < deadline:
                time.sleep(0.05)


def running_uri(folder: Path) -> str | None:
    """The URI of the server that runs on `folder` now, if one does."""
    running = _running(folder.resolve())
    return _URI.format(running[1]) if running else None


def free_port() -> int:
    """A loopback port that nothing listens on at this moment."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def _is_up(server: psutil.Process) -> bool:
    try:
        return server.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def _running(folder: Path) -> tuple[psutil.Process, int] | None:
    try:
        record = json.loads((folder / "server.json").read_bytes())
        server = psutil.Process(record["pid"])
        return (server, record["port"]) if str(folder / "data") in server.cmdline() else None
    except (OSError, ValueError, psutil.Error):
        return None


def _start(folder: Path) -> tuple[psutil.Process, int]:
    if not (mongod := find_mongod()):
        raise InputError(_HOW_TO_GET_ONE)
    (folder / "data").mkdir(parents=True, exist_ok=True)
    port = free_port()
    address = ["--bind_ip", "127.0.0.1", "--port", str(port), "--nounixsocket"]
    with open(folder / "mongod.log", "w") as log:
        # In a new process session, the server survives Ctrl-C, so that the edits can be saved.
        server = psutil.Popen(
            [mongod, "--dbpath", str(folder / "data"), *address],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    files.write_json(folder / "server.json", {"pid": server.pid, "port": port})
    return server, port


def _wait_for(server: psutil.Process, port: int, folder: Path) -> None:
    deadline = time.monotonic() + _TIMEOUT
    while time.monotonic() < deadline and _is_up(server):
        try:
            socket.create_connection(("127.0.0.1", port), timeout=1).close()
            return
        except OSError:
            time.sleep(0.05)
    raise InputError(f"MongoDB did not start; see {folder / 'mongod.log'}")

"""Starts a station with all that belongs to it, for `aoi inspect --watch` and `aoi serve`."""

import os
import queue
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from aoi.api.install import needing_full_install
from aoi.commands.line_options import LineOptions
from aoi.pipeline.station.alarms import Alarms
from aoi.pipeline.station.line_model import LineModel, Product
from aoi.pipeline.station.live_model import LiveModel
from aoi.pipeline.station.stalls import repeating
from aoi.pipeline.station.station import Station, StationConfig
from aoi.pipeline.station.store.kept_files import RECOVERED
from aoi.pipeline.station.store.verdicts import open_store

if TYPE_CHECKING:  # a watcher without the page does not load the web framework
    from aoi.pipeline.station.web.inspection import UploadRules

_CHECK_EVERY = 0.2  # seconds
_UNREAD_MESSAGES = 1000  # beyond these, messages that nobody reads are dropped
_FLUSH_TIMEOUT = 2.0  # seconds that the end waits for messages to be read


@contextmanager
def open_station(
    folder: Path, product: Product, options: LineOptions, default_store: Path
) -> Iterator[Station]:
    """A station that follows the model in `folder`, and serves the PLC if there is one."""
    config = StationConfig(
        options.hold, options.sample, options.allow_repeats, options.plc is not None
    )
    with ExitStack() as stack:
        say = stack.enter_context(_messages())
        alarms = Alarms(say)
        with needing_full_install(f"the model in {folder}"):
            models = LiveModel(
                folder, partial(LineModel, product=product), alarms, config.drives_plc
            )
        store = stack.enter_context(
            open_store(options.store or default_store, options.budget * 10**6)
        )
        say(f"{models.current.name} is live.")
        say(f"Verdicts and pictures are kept in {store.folder}, within {options.budget:,} MB.")
        if store.recovered:
            say(f"{store.recovered:,} pictures have lost their verdicts, and are in {RECOVERED}/.")
        station = Station(models, store, alarms, config)
        station.stalls.beat()
        for action in (models.check, station.stalls.beat):
            stack.enter_context(repeating(action, _CHECK_EVERY))
        if options.plc:
            from aoi.pipeline.station.plc.modbus import Registers, serve_plc

            registers = Registers(station.signal, alarms)
            say(f"Modbus TCP is at {stack.enter_context(serve_plc(registers, *options.plc))}")
        yield station


@contextmanager
def open_web(
    station: Station, options: LineOptions, uploads: "tuple[UploadRules, Executor] | None" = None
) -> Iterator[str]:
    """Serve the operator's page and, with `uploads`, inspection. Yields the URL."""
    from aoi.pipeline.station.web.access import TOKEN_VARIABLE
    from aoi.pipeline.station.web.server import build_app, listen, serving

    token = os.environ.get(TOKEN_VARIABLE, "").strip() or None
    app = build_app(station, options.name or socket.gethostname(), token, uploads)
    with listen(options.host, options.port, token) as listener, serving(app, listener) as url:
        station.alarms.say(f"The operator's screen is at {url}")
        yield url


@contextmanager
def _messages() -> Iterator[Callable[[str], None]]:
    """Yield a function that prints on stderr, with the time. It never waits for the terminal."""
    unread: queue.Queue[str | None] = queue.Queue(_UNREAD_MESSAGES)

    def say(message: str | None) -> None:
        with suppress(queue.Full):
            unread.put_nowait(message and f"{datetime.now():%Y-%m-%d %H:%M:%S} {message}")

    def print_all() -> None:
        for message in iter(unread.get, None):
            with suppress(OSError):
                print(message, file=sys.stderr, flush=True)

    printer = threading.Thread(target=print_all, daemon=True)
    printer.start()
    try:
        yield say
    finally:
        say(None)
        printer.join(_FLUSH_TIMEOUT)

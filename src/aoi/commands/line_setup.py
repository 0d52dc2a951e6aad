"""Runs a station from its settings, for `aoi station`, `aoi serve` and `aoi inspect --watch`."""

import itertools
import json
import math
import os
import queue
import socket
import sqlite3
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import click
import platformdirs

from aoi.api.install import needing_full_install
from aoi.commands.signals import asked_to_end
from aoi.pipeline.station.alarms import Alarms
from aoi.pipeline.station.camera.journal import Journal, default_journal
from aoi.pipeline.station.camera.watch_loop import follow, open_journal
from aoi.pipeline.station.identity import name_pattern
from aoi.pipeline.station.line_model import LineModel
from aoi.pipeline.station.live_model import LiveModel
from aoi.pipeline.station.recipes import Recipe
from aoi.pipeline.station.settings import TOKEN_VARIABLE, UNNAMED, StationSettings
from aoi.pipeline.station.stalls import repeating
from aoi.pipeline.station.station import Station, StationConfig
from aoi.pipeline.station.store.archive import archive_oldest
from aoi.pipeline.station.store.kept_files import RECOVERED
from aoi.pipeline.station.store.verdicts import JOURNALS, open_store
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError, counted
from aoi.pipeline.system.workers import cores

# All in seconds.
_CHECK_EVERY = 0.2  # also the longest wait, since on Windows Ctrl-C does not interrupt one
_TICK_EVERY, _ARCHIVE_EVERY = 0.05, 1.0
_LAST_FRAMES = 2.0  # that the end waits for a part's other frames
_FLUSH_TIMEOUT = 2.0  # that the end waits for messages to be read

_UNREAD_MESSAGES = 1000  # beyond these, messages that nobody reads are dropped


def check_station(settings: StationSettings) -> str:
    """Load every model, and say what the station would run. Raises InputError."""
    from aoi.pipeline.station.web.access import check_token

    check_token(settings.host, _token())
    lines = [
        f"{recipe.number} {recipe.name}: "
        + ", ".join(f"{camera} {live.current.name}" for camera, live in recipe.models.items())
        for recipe in _load_recipes(settings, Alarms(print))
    ]
    return "\n".join([*lines, "The settings are in order."])


def run_station(settings: StationSettings, stop: threading.Event | None = None) -> None:
    """Run until a signal comes, or until `stop` is set. Frames that were taken are still judged."""
    with ExitStack() as stack:
        say = stack.enter_context(_messages())
        journals = {
            name: stack.enter_context(
                open_journal(camera.journal or _journal_of(settings, name), camera.watch)
            )
            for name, camera in settings.cameras.items()
            if camera.watch
        }
        station = stack.enter_context(_open_station(settings, journals, Alarms(say)))
        url = stack.enter_context(_open_web(settings, station)) if settings.has_page else None
        stop = stop or asked_to_end()
        threads = stack.enter_context(ThreadPoolExecutor(max(len(journals), 1)))
        stack.callback(stop.set)
        watchers = [
            _watch(threads, station, name, camera.watch, journals[name], stop)
            for name, camera in settings.cameras.items()
            if camera.watch
        ]
        folders = [str(each.watch) for each in settings.cameras.values() if each.watch]
        doing = [f"Watching {' and '.join(folders)}."] if folders else []
        doing += [f"Send images to {url}/inspect."] if len(folders) < len(settings.cameras) else []
        say(" ".join([*doing, "Press Ctrl-C to end."]))
        while not stop.wait(_CHECK_EVERY):
            pass
        while wait(watchers, _LAST_FRAMES).not_done:
            station.tick(math.inf)
        for watcher in watchers:
            watcher.result()


@contextmanager
def _open_station(
    settings: StationSettings, journals: dict[str, Journal], alarms: Alarms
) -> Iterator[Station]:
    """A station that follows its models' folders, and serves the PLC if there is one."""
    recipes, say = _load_recipes(settings, alarms), alarms.say
    patterns = {
        name: name_pattern(camera.file_name) if camera.file_name else None
        for name, camera in settings.cameras.items()
    }
    config = StationConfig(
        settings.hold, settings.sample, settings.allow_repeats, settings.plc is not None, patterns
    )
    with ExitStack() as stack:
        folder, budget = settings.store or _usual_store(settings, journals), settings.budget * 10**6
        store = stack.enter_context(open_store(folder, budget, settings.archive is not None))
        say(f"Verdicts and pictures are kept in {store.folder}, within {settings.budget:,} MB.")
        if store.recovered:
            say(f"{store.recovered:,} pictures have lost their verdicts, and are in {RECOVERED}/.")
        station = Station(recipes, store, alarms, config)
        stack.callback(station.close)
        for model in station.models.values():
            say(f"{model.name} is live.")
        station.stalls.beat()
        _follow_shifts(settings, station)
        every_model = itertools.cycle([live for each in recipes for live in each.models.values()])
        chores: list[tuple[Callable[[], None], float]] = [
            (station.stalls.beat, _CHECK_EVERY),
            (station.tick, _TICK_EVERY),
            (partial(_check_models, station, every_model), _CHECK_EVERY),
            (partial(_follow_shifts, settings, station), _CHECK_EVERY),
        ]
        for action, seconds in chores:
            stack.enter_context(repeating(action, seconds))
        if settings.archive:
            settings.archive.mkdir(exist_ok=True)
            archive = partial(archive_oldest, store, settings.archive, alarms)
            stack.enter_context(repeating(archive, _ARCHIVE_EVERY))
        if settings.plc:
            from aoi.pipeline.station.plc.modbus import Registers, serve_plc

            registers = Registers(station.signal, alarms, station.book)
            say(f"Modbus TCP is at {stack.enter_context(serve_plc(registers, *settings.plc))}")
        yield station


def _load_recipes(settings: StationSettings, alarms: Alarms) -> list[Recipe]:
    """Raises one InputError for all the models that cannot be used."""
    recipes, problems = [], []
    for name, recipe in settings.recipes.items():
        models = {}
        for camera, (folder, product) in recipe.cameras.items():
            source = f"{name}, {camera}" if name else ""
            try:
                with needing_full_install(f"the model in {folder}"):
                    load = partial(LineModel, product=product)
                    models[camera] = LiveModel(folder, load, alarms.of(source), bool(settings.plc))
            except InputError as error:
                if not source:
                    raise
                problems.append(f"  {source}: {error}")
        recipes.append(Recipe(name, recipe.number, models))
    if problems:
        raise InputError(
            "\n".join([f"{counted(len(problems), 'model')} cannot be used:", *problems])
        )
    return recipes


def _check_models(station: Station, every_model: Iterator[LiveModel]) -> None:
    """Look for a new model in the live recipe's folders, and in one of all in turn."""
    recipe = station.book.recipe_of(station.book.job)
    for live in {*(recipe.models.values() if recipe else ()), next(every_model)}:
        live.check()


def _follow_shifts(settings: StationSettings, station: Station) -> None:
    now = datetime.now()
    days = now.date(), now.date() - timedelta(1)
    starts = (datetime.combine(day, start) for day in days for start in settings.shifts)
    if latest := max((start.timestamp() for start in starts if start <= now), default=0):
        with suppress(sqlite3.Error):  # the next verdict raises the alarm `disk`
            if station.store.shift().since < latest:
                station.store.start_shift(latest)


@contextmanager
def _open_web(settings: StationSettings, station: Station) -> Iterator[str]:
    """Serve the operator's page and, with a `max_queue`, inspection. Yields the URL."""
    from aoi.pipeline.station.web.inspection import UploadRules
    from aoi.pipeline.station.web.server import build_app, listen, serving

    senders = [name for name, camera in settings.cameras.items() if not camera.watch]
    senders = senders or list(settings.cameras)
    camera = senders[0] if len(senders) == 1 else None
    rules = UploadRules(round(settings.max_size * 10**6), settings.max_queue, camera)
    with (
        ThreadPoolExecutor(settings.workers or cores()) as inspectors,
        listen(settings.host, settings.port, _token()) as listener,
    ):
        uploads = (rules, inspectors) if settings.max_queue else None
        app = build_app(station, settings.name or socket.gethostname(), _token(), uploads)
        with serving(app, listener) as url:
            station.alarms.say(f"The operator's screen is at {url}")
            yield url


def _watch(
    threads: ThreadPoolExecutor,
    station: Station,
    camera: str,
    folder: Path,
    journal: Journal,
    stop: threading.Event,
) -> "Future[None]":
    """Follow a folder in a thread, and return once it is watched. If that fails, all stops."""
    is_watched = threading.Event()

    def ready(skipped: int) -> None:
        if skipped:
            told = f"Images inspected before, as {journal.path} says, are skipped: {skipped:,}."
            station.alarms.say(told)
        is_watched.set()

    def report(line: object) -> None:
        click.echo(json.dumps(line))

    options = {"report": report, "stop": stop, "ready": ready, "camera_name": camera}
    watcher = threads.submit(follow, folder, station, journal, **options)  # type: ignore[arg-type]
    watcher.add_done_callback(lambda _: stop.set())
    watcher.add_done_callback(lambda _: is_watched.set())
    is_watched.wait()
    return watcher


def _journal_of(settings: StationSettings, camera: str) -> Path:
    """A named camera's is in the store, so that it is the same for a service's own user."""
    folder = settings.cameras[camera].watch
    assert folder
    if camera == UNNAMED or not settings.store:
        return default_journal(folder)
    return settings.store / JOURNALS / f"{camera}.jsonl"


def _usual_store(settings: StationSettings, journals: dict[str, Journal]) -> Path:
    if journals:
        return Path(f"{journals[UNNAMED].path}.store")
    model = settings.recipes[UNNAMED].cameras[UNNAMED][0]
    place = files.hash_values(model.absolute(), settings.host, settings.port)
    return platformdirs.user_state_path("aoi") / place


def _token() -> str | None:
    return os.environ.get(TOKEN_VARIABLE, "").strip() or None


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

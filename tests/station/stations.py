"""A station with a stand-in model, and frames for it."""

import io
import itertools
import os
import queue
import re
import shutil
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import cv2
import httpx
import numpy as np
import pytest
from pyModbusTCP.client import ModbusClient

from aoi import Detection, InputError, Result
from aoi.pipeline.images.raster import read_raster
from aoi.pipeline.inference.baseline import DriftBaseline
from aoi.pipeline.station.alarms import Alarms
from aoi.pipeline.station.camera.watch_loop import follow, open_journal
from aoi.pipeline.station.frames import Frame, printable
from aoi.pipeline.station.live_model import LiveModel
from aoi.pipeline.station.plc.modbus import Registers, serve_plc
from aoi.pipeline.station.recipes import Recipe
from aoi.pipeline.station.stalls import repeating
from aoi.pipeline.station.station import Station, StationConfig
from aoi.pipeline.station.store.verdicts import open_store
from aoi.pipeline.station.web.inspection import UploadRules
from aoi.pipeline.station.web.server import build_app, listen, serving
from aoi.pipeline.tasks.defects.params import ScanTiling
from aoi.pipeline.tasks.defects.preparation import ScanPreparation
from tests.basics import needs

IS_WINDOWS = os.name == "nt"
_seeds = itertools.count()


def linux_only(why):
    return pytest.mark.skipif(IS_WINDOWS, reason=why)


def picture(score=0.1, suffix=".bmp", size=(48, 32)):
    """A file that no other equals, and to which `Darkness` gives this score."""
    pixels = np.random.default_rng(next(_seeds)).integers(100, 156, size[::-1], "u1")
    pixels[:8, :8] = round(255 * (1 - score))
    return cv2.imencode(suffix, pixels)[1].tobytes()


def good(suffix=".bmp"):
    return picture(0.1, suffix)


def bad(suffix=".bmp"):
    return picture(0.9, suffix)


def until(condition, seconds=20):
    end = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < end, "it did not happen"
        time.sleep(0.01)
    return value


class Darkness:
    """Fails a frame whose top left corner is dark. It waits while `running` is clear."""

    name, task, threshold, region, can_pass = "darkness@1", "stains", 0.5, None, True
    baseline = DriftBaseline(images=0, rejects=0, score=None, brightness=None, sharpness=None)

    expect = None
    heat_map = staticmethod(lambda image: np.zeros((20, 60, 3), "u1"))

    def __init__(self):
        self.running = threading.Event()
        self.running.set()

    def check_expect(self, expect):
        pass

    def inspect(self, path, frame):
        self.running.wait()
        score = round(1 - read_raster(path).window(2, 2, 1, 1).item() / 255, 2)
        found = (Detection("stain", score, (0, 0, 8, 8)),) if score >= self.threshold else ()
        return self._result(frame, "fail" if found else "pass", score, found)

    def refuse(self, frame, reason):
        return self._result(frame, "error", None, (), reason)

    def template_of(self, result):
        return result.template and Path(result.template)

    def register(self, image, template):
        return ScanPreparation().prepare(image, template, ScanTiling())

    def check_size(self, image, template):
        ScanPreparation().check_size(image, template)

    def _result(self, frame, *result):
        name = frame.name and printable(frame.name)
        template = frame.template and str(frame.template)
        return Result(name, *result, template=template, model=self.name, threshold=self.threshold)


class Reading(Darkness):
    """Reads a frame's name as its text, and fails it if that is not the expected one."""

    def __init__(self, name, expect=None):
        super().__init__()
        self.name, self.expect = name, expect

    def check_expect(self, expect):
        if expect and "{" in expect:
            raise InputError("a brace is not closed")

    def inspect(self, path, frame):
        result = super().inspect(path, frame)
        is_wrong = (frame.expect or self.expect) not in (None, frame.name)
        return replace(result, verdict="fail", reason="reads wrongly") if is_wrong else result


class Counting(Darkness):
    """Gives `counted` to every frame that can be read."""

    name, can_pass = "counting@1", False

    def inspect(self, path, frame):
        return replace(super().inspect(path, frame), verdict="counted")


@contextmanager
def station_in(folder, model=None, budget=10**8, recipes=None, is_archived=False, **rules):
    """`recipes` has models by recipe and camera, and is numbered from 1.

    `station.said` has its messages, and `station.model` is its first model.
    """
    said, recipes = [], recipes or {"": {"": model or Darkness()}}
    alarms = Alarms(said.append)

    def live(model):
        return LiveModel(folder / "no model", lambda _: model, alarms)

    with open_store(folder, budget, is_archived) as store:
        store._database.execute("PRAGMA synchronous = OFF")  # only a power cut would tell
        book = [
            Recipe(name, number, {camera: live(each) for camera, each in models.items()})
            for number, (name, models) in enumerate(recipes.items(), 1)
        ]
        rules.setdefault("cameras", {camera: None for each in book for camera in each.models})
        station = Station(book, store, alarms, StationConfig(**rules))
        station.said, station.model = said, next(iter(book[0].models.values())).current
        with repeating(station.tick, 0.02):
            yield station
        station.close()


def judge_frame(station, frame, ticket=None):
    """The frame's `result`, and its `part`'s number and `verdict`: None while that waits."""
    admission = station.admit(frame, ticket or station.announce(camera=frame.camera))
    result, outcome = station.judge(admission).result, admission.part.outcome
    part = outcome.result() if outcome.done() else None
    return SimpleNamespace(result=result, part=part and part.number, verdict=part and part.verdict)


def judge(station, content, name="frame", **known):
    return judge_frame(station, Frame(name, station.store.inbox.copy(io.BytesIO(content)), **known))


class Watcher:
    """`follow` in a thread. Its output stalls while `reading` is clear."""

    def __init__(self, station, camera, journal):
        self.station, self.reading, self.stop = station, threading.Event(), threading.Event()
        self._lines, self._camera = queue.Queue(), camera
        self.reading.set()
        skipped = queue.Queue()
        options = {"report": self._report, "stop": self.stop, "ready": skipped.put}
        self.thread = threading.Thread(
            target=follow, args=(camera, station, journal), kwargs=options
        )
        self.thread.start()
        self.skipped = skipped.get(timeout=20)

    def _report(self, line):
        self.reading.wait()
        self._lines.put(line)

    def take(self, count):
        self.lines = [self._lines.get(timeout=20) for _ in range(count)]
        names = (Path(line["image"]).relative_to(self._camera) for line in self.lines)
        return [(name.as_posix(), line["verdict"]) for name, line in zip(names, self.lines)]

    def rest(self):
        return self.take(self._lines.qsize())


@contextmanager
def watching(camera, **rules):
    """At the end, nothing may have been reported that was not taken."""
    with (
        open_journal(camera.parent / "journal", camera) as journal,
        station_in(camera.parent / "store", **rules) as station,
    ):
        watcher = Watcher(station, camera, journal)
        try:
            yield watcher
        finally:
            watcher.reading.set(), station.model.running.set(), watcher.stop.set()
            watcher.thread.join(20)
        assert not watcher.thread.is_alive() and watcher.rest() == []


@contextmanager
def served(station, port=0, token=None, most_waiting=8, most_bytes=10**5):
    """A client of the station's server, which is on loopback."""
    first, *others = station.config.cameras
    intake = UploadRules(most_bytes, most_waiting, None if others else first)
    with (
        ThreadPoolExecutor(2) as inspectors,
        listen("127.0.0.1", port, token) as listener,
        serving(build_app(station, "Line <b>3</b>", token, (intake, inspectors)), listener) as url,
        httpx.Client(base_url=url, trust_env=False, verify=False, timeout=20) as client,
    ):
        yield client


def plc_of(station):
    """A context that serves the station's registers on loopback, and gives the address."""
    return serve_plc(Registers(station.signal, station.alarms, station.book), "127.0.0.1", 0)


def mbpoll(address, *options, write=()):
    """The values that Debian's mbpoll reads; None if it gets no answer, or a refusal."""
    host, port = address.split(":")
    if IS_WINDOWS:
        return _as_mbpoll_would(ModbusClient(host, int(port), auto_close=True), options, write)
    client = needs(shutil.which("mbpoll"), "mbpoll"), "-0", "-1", "-p", port
    done = subprocess.run([*client, *options, host, *write], capture_output=True, text=True)
    values = re.findall(r"^\[\d+\]:\s+(\d+)", done.stdout, re.MULTILINE)
    return None if done.returncode else [int(value) for value in values]


def _as_mbpoll_would(client, options, write):
    given = {"t": 4, "c": 1} | {option[1]: int(option[2:]) for option in options}
    if write:
        send = client.write_multiple_registers if given["t"] == 4 else client.write_multiple_coils
        return [] if send(given["r"], [*map(int, write)]) else None
    readers = "coils", "discrete_inputs", None, "input_registers", "holding_registers"
    values = getattr(client, f"read_{readers[given['t']]}")(given["r"], given["c"])
    return values and [*map(int, values)]

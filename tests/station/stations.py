"""A station with a stand-in model, and frames for it."""

import io
import itertools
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

import cv2
import httpx
import numpy as np

from aoi import Detection, Result
from aoi.pipeline.images.raster import read_raster
from aoi.pipeline.inference.baseline import DriftBaseline
from aoi.pipeline.station.alarms import Alarms
from aoi.pipeline.station.camera.watch_loop import follow, open_journal
from aoi.pipeline.station.frames import Frame, printable
from aoi.pipeline.station.live_model import LiveModel
from aoi.pipeline.station.plc.modbus import Registers, serve_plc
from aoi.pipeline.station.station import Station, StationConfig
from aoi.pipeline.station.store.verdicts import open_store
from aoi.pipeline.station.web.inspection import UploadRules
from aoi.pipeline.station.web.server import build_app, listen, serving
from aoi.pipeline.tasks.defects.params import ScanTiling
from aoi.pipeline.tasks.defects.preparation import ScanPreparation
from tests.helpers import needs

_seeds = itertools.count()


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


class Counting(Darkness):
    """Gives `counted` to every frame that can be read."""

    name, can_pass = "counting@1", False

    def inspect(self, path, frame):
        return replace(super().inspect(path, frame), verdict="counted")


@contextmanager
def station_in(folder, model=None, budget=10**8, **rules):
    """`station.said` has its messages."""
    said = []
    alarms = Alarms(said.append)
    with open_store(folder, budget) as store:
        store._database.execute("PRAGMA synchronous = OFF")  # only a power cut would tell
        models = LiveModel(folder / "no model", lambda _: model or Darkness(), alarms)
        station = Station(models, store, alarms, StationConfig(**rules))
        station.said = said
        yield station


def judge(station, content, name="frame", **known):
    frame = Frame(name, station.store.inbox.copy(io.BytesIO(content)), **known)
    return station.judge(frame, station.announce())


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
            watcher.reading.set(), station.models.current.running.set(), watcher.stop.set()
            watcher.thread.join(20)
        assert not watcher.thread.is_alive() and watcher.rest() == []


@contextmanager
def served(
    station, port=0, token=None, resolve=lambda fields: None, most_waiting=8, most_bytes=10**5
):
    """A client of the station's server, which is on loopback."""
    intake = UploadRules(most_bytes, most_waiting, resolve)
    with (
        ThreadPoolExecutor(2) as inspectors,
        listen("127.0.0.1", port, token) as listener,
        serving(build_app(station, "Line <b>3</b>", token, (intake, inspectors)), listener) as url,
        httpx.Client(base_url=url, trust_env=False, verify=False, timeout=20) as client,
    ):
        yield client


def plc_of(station):
    """A context that serves the station's registers on loopback, and gives the address."""
    return serve_plc(Registers(station.signal, station.alarms), "127.0.0.1", 0)


def mbpoll(address, *options, write=()):
    """The values that Debian's mbpoll reads; None if it gets no answer, or a refusal."""
    host, port = address.split(":")
    client = needs(shutil.which("mbpoll"), "mbpoll"), "-0", "-1", "-p", port
    done = subprocess.run([*client, *options, host, *write], capture_output=True, text=True)
    values = re.findall(r"^\[\d+\]:\s+(\d+)", done.stdout, re.MULTILINE)
    return None if done.returncode else [int(value) for value in values]

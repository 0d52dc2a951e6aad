"""A station with a model for codes, on simulated bottles."""

import argparse
import http.client
import itertools
import json
import re
import sqlite3
import subprocess
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import cv2
import numpy as np
import psutil
from common import ENVIRONMENT, report, sized
from pyModbusTCP.client import ModbusClient

import aoi
from aoi.pipeline.inference.appearance import measure_appearance
from aoi.pipeline.inference.baseline import DriftBaseline
from aoi.pipeline.schema.model_manifest import read_model_manifest
from aoi.pipeline.station.drift import DriftMonitor
from aoi.pipeline.station.stalls import repeating
from aoi.pipeline.station.store.verdicts import open_store
from aoi.pipeline.tasks.codes.simulation import BottleLine

UNSEEN_DAY = 100
NAMES = 200  # that the camera uses in turn
FORM = b'--b\r\nContent-Disposition: form-data; name="image"; filename="f"\r\n\r\n%b\r\n--b--\r\n'
# How a frame changes, from 0 for not at all to 1 for fully.
DRIFTS = {
    "blur of 1 px": lambda pixels, t: cv2.GaussianBlur(pixels, (0, 0), max(t, 0.01)),
    "blur of 2 px": lambda pixels, t: cv2.GaussianBlur(pixels, (0, 0), max(2 * t, 0.01)),
    "half the light": lambda pixels, t: cv2.convertScaleAbs(pixels, alpha=1 - t / 2),
    "twice the light": lambda pixels, t: cv2.convertScaleAbs(pixels, alpha=1 + t),
}


def day_of(day: int, count: int, defective: float = 0.02) -> list:
    return list(BottleLine(1, count, defective, first_day=UNSEEN_DAY + day).frames())


def files_of(suffix: str) -> list[bytes]:
    """101 different frames, so that no name of the camera's gets the same one twice running."""
    options = [cv2.IMWRITE_JPEG_QUALITY, 92] if suffix == ".jpg" else []
    return [cv2.imencode(suffix, frame.pixels, options)[1].tobytes() for frame in day_of(0, 101)]


@contextmanager
def station(*command: object):
    """The process, and what it said until it was ready. It must end in good order."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with psutil.Popen(["aoi", *map(str, command)], env=ENVIRONMENT, **pipes) as process:
        try:
            said = ""
            while "Ctrl-C" not in said:
                said += (line := process.stderr.readline())
                assert line, said
            threading.Thread(target=process.stderr.read, daemon=True).start()
            yield process, said
        finally:
            process.terminate()
            process.wait()


def caller(said: str, kind: str = "multipart/form-data; boundary=b"):
    """A function that posts a body, or gets a route, on a connection of its own."""
    connection = http.client.HTTPConnection(re.search(r"http://(\S+)", said)[1])

    def call(body: bytes | str) -> bytes:
        if isinstance(body, str):
            connection.request("GET", body)
        else:
            connection.request("POST", "/inspect", body, {"Content-Type": kind})
        return connection.getresponse().read()

    return call


@contextmanager
def plc_and_page(said: str):
    """A PLC that reads 50 times a second, and the requests of an open page."""
    plc, get = (
        ModbusClient("127.0.0.1", int(re.search(r"TCP is at .*:(\d+)", said)[1])),
        caller(said),
    )

    def poll() -> None:
        if last := json.loads(get("/state"))["last"]:
            get(f"/parts/{last['part']}"), get(f"/parts/{last['part']}/picture.jpg")

    with repeating(lambda: plc.read_holding_registers(40, 64), 0.02), repeating(poll, 0.25):
        yield


def cpu_of(process: psutil.Process) -> float:
    return sum(process.cpu_times()[:2])


def timed(function, items) -> np.ndarray:
    seconds = []
    for item in items:
        start = time.perf_counter()
        function(item)
        seconds.append(time.perf_counter() - start)
    return np.array(seconds)


def over_http(model: Path, work: Path, frames: int) -> None:
    """The peer is the same model on the same files, called from Python, before and after."""
    loaded = aoi.load_model(model)
    for suffix in (".bmp", ".jpg"):
        contents = files_of(suffix)
        paths = [work / f"{number}{suffix}" for number in range(len(contents))]
        for path, content in zip(paths, contents):
            path.write_bytes(content)
        paths, bodies = (
            list(itertools.islice(itertools.cycle(e), frames)) for e in (paths, contents)
        )
        options = "--port=0", "--plc=0", "--store", work / suffix[1:]
        with station("serve", model, *options) as (process, said):
            (
                timed(loaded.inspect, paths[:100]),
                timed(post := caller(said, "image/*"), bodies[-100:]),
            )
            own, bare = time.process_time(), timed(loaded.inspect, paths[::2])
            own = time.process_time() - own
            with plc_and_page(said):
                used, alone = cpu_of(process), timed(post, bodies)
                used, start = cpu_of(process) - used, time.perf_counter()
                with ThreadPoolExecutor(4) as callers:
                    posts = [caller(said, "image/*") for _ in range(4)]
                    list(callers.map(timed, posts, [bodies[n::4] for n in range(4)]))
                together = time.perf_counter() - start
            with ThreadPoolExecutor(2) as threads:
                start = time.perf_counter()
                list(threads.map(loaded.inspect, paths[::2]))
                threaded = time.perf_counter() - start
        report(
            f"http {suffix[1:]}",
            frames_per_second=1 / alone.mean(),
            median_ms=1000 * np.median(alone),
            p99_ms=1000 * np.quantile(alone, 0.99),
            four_callers_frames_per_second=frames / together,
            server_cpu_ms=1000 * used / frames,
            python_cpu_ms=1000 * own / len(bare),
            python_frames_per_second=1 / bare.mean(),
            python_two_threads_frames_per_second=len(bare) / threaded,
        )


def fill(store: Path, count: int) -> None:
    """Repeat the store's 101 verdicts to `count`, 2 s apart, with serial numbers and 100 lots."""
    with closing(sqlite3.connect(store / "verdicts.sqlite")) as database, database:
        database.executescript(f"""
            CREATE TEMP TABLE real AS SELECT * FROM verdicts;
            CREATE INDEX temp.parts ON real (part);
            DELETE FROM verdicts; DELETE FROM tallies;
            WITH RECURSIVE new(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM new WHERE n < {count})
            INSERT INTO verdicts
                (part, taken, verdict, line, digest, cause, kind, time, serial, lot)
            SELECT n, taken, verdict, line, digest, cause, kind, time - ({count} - n) * 2000,
                printf('S%07d', n), 'L' || (n * 100 / {count})
            FROM new CROSS JOIN real ON real.part = n % 101 + 1;
            INSERT INTO tallies (hour, shift, lot, recipe, pass, fail)
            SELECT time / 3600000 * 3600, time / 28800000 * 28800, lot, '', sum(verdict = 'pass'),
                sum(verdict = 'fail') FROM verdicts GROUP BY 1, 2, 3;""")


def search(model: Path, work: Path, count: int) -> None:
    """Searches that find little or nothing are the slowest. Parts go on while they are repeated."""
    frames = [cv2.imencode(".bmp", each.pixels)[1].tobytes() for each in day_of(0, 101, 0.1)]
    command = "serve", model, "--port=0", "--store", work / "store"
    with station(*command) as (_, said):
        timed(caller(said, "image/*"), frames)
    fill(work / "store", count)
    first = datetime.now() - timedelta(seconds=2 * count - 600)
    routes = [
        *(f"/history?{each}" for each in ("part=7", "serial=S0000007", "serial=S*", "lot=L0")),
        *(f"/history?{each}" for each in ("cause=none", f"until={first:%Y-%m-%dT%H:%M}")),
        *(f"/summary?{each}" for each in ("by=hour", "by=shift&lot=L0", "by=lot&cause=none")),
    ]
    with station(*command) as (process, said):
        post, get, seconds = caller(said, "image/*"), caller(said), {}
        timed(post, frames), timed(get, routes[:1])
        for route in routes:
            used, (wall,) = cpu_of(process), timed(get, [route])
            seconds[route] = [round(wall, 3), round(cpu_of(process) - used, 2)]
        alone, searches = timed(post, frames * 4), itertools.cycle(routes)
        with repeating(lambda: get(next(searches)), 0):
            beside = timed(post, frames * 4)
    report(
        "search",
        verdicts=count,
        store_mb=(work / "store/verdicts.sqlite").stat().st_size / 1e6,
        seconds_and_cpu_seconds=seconds,
        part_ms_median_and_p99=(1000 * np.quantile(alone, [0.5, 0.99])).round(1).tolist(),
        the_same_while_searching=(1000 * np.quantile(beside, [0.5, 0.99])).round(1).tolist(),
    )


def endurance(model: Path, work: Path, frames: int, watch: bool) -> None:
    """Every verdict must be the one that the model gives that frame, in order, and be stored."""
    contents, camera, store = files_of(".bmp"), work / "camera", work / "store"
    loaded = aoi.load_model(model)
    scores = [loaded.inspect(cv2.imdecode(np.frombuffer(c, "u1"), 0)).score for c in contents]
    camera.mkdir()
    source = ("--watch", camera, "--journal", work / "journal") if watch else ("--port=0",)
    command = "inspect" if watch else "serve", model, *source, "--store", store, "--budget=200"
    memory, wrong, verdicts = [], 0, Counter()
    with station(*command) as (process, said):

        def lines():
            if not watch:
                forms = itertools.cycle([FORM % each for each in contents])
                yield from map(json.loads, map(caller(said), forms))
            for number in itertools.count():  # the camera is half of its names ahead
                if number >= NAMES // 2:
                    yield json.loads(process.stdout.readline())
                if number < frames:
                    (camera / f"{number % NAMES}.bmp").write_bytes(contents[number % len(contents)])

        for number, line in enumerate(itertools.islice(lines(), frames)):
            wrong += line["score"] != scores[number % len(scores)]
            verdicts[line["verdict"]] += 1
            if (number + 1) % (frames // 10) == 0:
                memory.append(round(process.memory_info().rss / 1e6, 1))
        used = cpu_of(process)
    size = sum(path.stat().st_size for path in store.rglob("*"))
    with open_store(store, 200 * 10**6) as reopened:
        stored = +Counter(reopened.shift().counts)
    report(
        f"endurance {'watch' if watch else 'http'}",
        frames=frames,
        verdicts=verdicts,
        wrong_or_out_of_order=wrong,
        all_counted_in_store=stored == verdicts,
        mb_at_each_tenth=memory,
        store_mb=size / 1e6,
        cpu_ms=1000 * used / frames,
    )


def drift(model: Path, days: int, frames: int) -> None:
    """Each day has its own light, focus and ink. Its 150 frames are drawn from again and again."""
    loaded, baseline = aoi.load_model(model), DriftBaseline.of_model(read_model_manifest(model))
    rng, steady = np.random.default_rng(0), DriftMonitor(baseline)

    def judged(pixels: np.ndarray) -> tuple:
        result = loaded.inspect(pixels)
        return result.verdict, result.score, measure_appearance(pixels, loaded.region)

    def alarms_after(monitor: DriftMonitor, frame: tuple) -> set[str]:
        monitor.add(*frame)
        return set(monitor.causes)

    def delay(before: list[tuple], after) -> int | None:
        monitor = DriftMonitor(baseline)
        known = [alarms_after(monitor, frame) for frame in before][-1]
        raised = (n for n, frame in enumerate(after, 1) if alarms_after(monitor, frame) - known)
        return next(raised, None)

    false_alarms, on, delays, rejects = [], set(), {}, 0
    for day in range(days):
        pixels = [frame.pixels for frame in day_of(day, 150)]
        usual = [judged(each) for each in pixels]
        rejects += sum(frame[0] != "pass" for frame in usual)
        for index in rng.integers(len(usual), size=frames):
            earlier, on = on, alarms_after(steady, usual[index])
            false_alarms += [f"day {day + 1} {kind}" for kind in on - earlier]
        if day < 7:
            for name, change in DRIFTS.items():
                after = (judged(change(each, 1)) for each in pixels[:100])
                delays.setdefault(name, []).append(delay(usual, after))
            slow = (judged(DRIFTS["blur of 2 px"](pixels[n % 150], n / 300)) for n in range(300))
            delays.setdefault("blur growing to 2 px in 300 frames", []).append(delay(usual, slow))
            faulty = (judged(frame.pixels) for frame in day_of(day, 40, 1.0))
            delays.setdefault("every code faulty", []).append(delay(usual, faulty))
    report(
        "steady line",
        days=days,
        frames_per_day=frames,
        reject_rate=rejects / 150 / days,
        false_alarms=Counter(false_alarms),
    )
    for name, each_day in delays.items():
        report(f"drift: {name}", frames_until_alarm=each_day)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["http", "search", "endurance", "drift"])
    parser.add_argument("model", type=Path)
    parser.add_argument("--frames", type=int, help="by default 1,000; a million; 50,000 a day")
    parser.add_argument("--watch", action="store_true", help="endurance from a folder, not HTTP")
    parser.add_argument("--days", type=int, default=sized(28, 1), help="of the steady line")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as work:
        if given.what == "http":
            over_http(given.model, Path(work), given.frames or sized(1000, 200))
        elif given.what == "search":
            search(given.model, Path(work), given.frames or sized(1_000_000, 5000))
        elif given.what == "endurance":
            endurance(given.model, Path(work), given.frames or sized(1_000_000, 500), given.watch)
        else:
            drift(given.model, given.days, given.frames or sized(50_000, 500))


if __name__ == "__main__":
    main()

"""`aoi inspect --watch` as a real process, with a real camera's habits and a real browser."""

import json
import os
import queue
import re
import signal
import subprocess
import sys
import threading
import time
import urllib.error
import urllib.request

import cv2
import pytest

from aoi.pipeline.model_manifest import read_model_manifest
from tests.helpers import ENVIRONMENT, browser, put


class Watch:
    def __init__(self, project, folder, *options):
        command = ["aoi", "inspect", project.root / "models/line", "--watch", folder, *options]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.process = subprocess.Popen(
            command, env=ENVIRONMENT | {"XDG_STATE_HOME": str(folder.parent)}, **pipes
        )
        self.said = ""
        self._lines = queue.Queue()
        while "Ctrl-C" not in self.said:
            self.said += (line := self.process.stderr.readline())
            assert line, self.said
        self._reader = threading.Thread(target=lambda: [*map(self._lines.put, self.process.stdout)])
        self._reader.start()

    def take(self, count):
        lines = [json.loads(self._lines.get(timeout=20)) for _ in range(count)]
        return [(os.path.basename(line["image"]), line["verdict"]) for line in lines]

    def end(self):
        """The exit status. Nothing may have been printed that was not taken."""
        self.process.send_signal(signal.SIGINT)
        self._reader.join(20)
        assert not self._reader.is_alive(), "it did not end"
        assert self._lines.empty() and "Traceback" not in self.process.stderr.read()
        return self.process.wait()


@pytest.fixture
def watch(bottling, tmp_path):
    started = []
    (tmp_path / "camera").mkdir()
    yield (
        lambda *options: (
            started.append(Watch(bottling, tmp_path / "camera", *options)) or started[-1]
        )
    )
    for each in started:
        each.process.kill()


@pytest.fixture(scope="module")
def frames(bottling):
    """As BMP: the surest good frame, and the surest defective one."""
    names = bottling.table("inspections").sort_values("score")["image"].iloc[[0, -1]]
    return [cv2.imencode(".bmp", cv2.imread(str(bottling.raw / n), 0))[1].tobytes() for n in names]


def test_every_frame_is_inspected_once_and_whole_however_it_is_written(watch, frames, tmp_path):
    (good, bad), camera = frames, tmp_path / "camera"
    put(camera, "before.bmp", good)
    watching = watch()
    assert watching.take(1) == [("before.bmp", "pass")]

    for number in range(200):
        put(camera, f"{number}.bmp", frames[number % 2])
    assert watching.take(200) == [(f"{n}.bmp", ("pass", "fail")[n % 2]) for n in range(200)]

    # Its full length is claimed first, so that the half-written file decodes.
    with open(camera / "slow.bmp", "wb", buffering=0) as file:
        file.write(good[:2000])
        file.truncate(len(good))
        put(camera, "appended.bmp", good[:9000])
        time.sleep(1.5)
        with open(camera / "appended.bmp", "ab") as rest:
            rest.write(good[9000:])
        time.sleep(2.5)
        file.write(good[2000:])
    put(camera, "renamed.tmp", bad).rename(camera / "renamed.bmp")
    assert watching.take(3) == [
        ("appended.bmp", "pass"),
        ("slow.bmp", "pass"),
        ("renamed.bmp", "fail"),
    ]

    (camera / "1.bmp").rename(camera / "kept.bmp")
    put(camera, "0.bmp", bad)  # a name that is used again
    put(camera, "new day/first.BMP", good)
    put(tmp_path, "moved.bmp", good).rename(camera / "moved.bmp")
    put(camera, "cut.bmp", good[:100_000])
    put(camera, "Thumbs.db", "")
    assert dict(watching.take(4)) == {
        "0.bmp": "fail",
        "first.BMP": "pass",
        "moved.bmp": "pass",
        "cut.bmp": "error",
    }
    assert watching.end() == 2


def test_a_restart_repeats_nothing_and_skips_nothing(bottling, watch, frames, tmp_path):
    put(tmp_path, "camera/a.bmp", frames[0])
    put(tmp_path, "camera/b.bmp", frames[0])
    first = watch()
    assert dict(first.take(2)) == {"a.bmp": "pass", "b.bmp": "pass"}
    (journal,) = tmp_path.glob("aoi/*.jsonl")
    again = "inspect", "models/line", "--watch", tmp_path / "camera", "--journal", journal
    assert "watched already" in bottling.sh("aoi", *again, status=2) and first.end() == 0
    put(tmp_path, "camera/c.bmp", frames[1])
    with open(journal, "a") as file:
        file.write('["cut off by a power fail')
    second = watch()
    assert second.take(1) == [("c.bmp", "fail")] and second.end() == 1
    assert "skipped: 2" in second.said and len(journal.read_text().splitlines()) == 3


def test_the_operators_screen(bottling, watch, frames, tmp_path):
    watching, name = watch("--screen", "--port", "0"), "<img src=x onerror=document.title=1>.bmp"
    address = re.search(r"http://127\.0\.0\.1:\d+", watching.said)[0]
    with pytest.raises(urllib.error.HTTPError, match="403"):
        urllib.request.urlopen(
            urllib.request.Request(f"{address}/state", headers={"Host": "example.com"})
        )
    with browser(address) as page:
        for number, (file, content, verdict) in enumerate(
            [("empty.bmp", b"", "error"), (name, frames[1], "fail"), ("c.bmp", frames[0], "pass")]
        ):
            put(tmp_path / "camera", file, content)
            page.wait_for_selector(f"#verdict.{verdict}")
            assert page.inner_text(f"#{verdict}") == "1" and file in page.inner_text("#about")
            assert page.locator("figure").count() == min(number + 1, 2)
        assert name in page.inner_text("#rejects") and page.title() == "Inspection"
        assert page.get_attribute("rect.region", "width") == str(
            read_model_manifest(bottling.root / "models/line").tile.region[2]
        )
        assert page.get_attribute("#frame", "href").startswith("data:image/jpeg")
        assert (
            page.eval_on_selector(
                "figure img", "image => image.decode().then(() => image.naturalWidth)"
            )
            == 656
        )
        watching.take(3)
        watching.end()
        page.wait_for_selector("#verdict.stopped")


def test_watching_loads_no_library_that_the_small_install_lacks():
    code = (
        "import sys, aoi.pipeline.inline.following, aoi.pipeline.inline.screen; print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "watchdog" in loaded and not loaded & {"pandas", "pyarrow", "scipy"}

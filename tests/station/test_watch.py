"""`aoi inspect --watch` and `aoi serve` as real processes, which are stalled and killed."""

import json
import re
import shutil
import signal
import subprocess
import sys
import threading
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import httpx

import aoi
from aoi.pipeline.station.store.verdicts import open_store
from tests.basics import ENVIRONMENT, put, run_aoi
from tests.station.stations import linux_only, mbpoll

STORED = Path(__file__).parents[1] / "stored/1"
MODEL, FRAME = STORED / "models/codes", (STORED / "frame.jpg").read_bytes()


@contextmanager
def running(state, *command):
    """The process, and what it said until it was ready."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = ENVIRONMENT | {"XDG_STATE_HOME": str(state)}
    with subprocess.Popen(
        [sys.executable, "-m", "aoi", *command], env=environment, **pipes
    ) as process:
        try:
            said = ""
            while "Ctrl-C" not in said:
                said += (line := process.stderr.readline())
                assert line, said
            yield process, said
        finally:
            process.kill()


@linux_only("it suspends a process")
def test_a_watcher_that_was_suspended_accounts_for_every_frame(tmp_path):
    camera = put(tmp_path, "camera/before.jpg", FRAME).parent
    with running(tmp_path, "inspect", MODEL, "--watch", camera) as (process, _):
        first = json.loads(process.stdout.readline())
        assert (first["image"], first["verdict"]) == (str(camera / "before.jpg"), "fail")
        (journal,) = (path.with_suffix("") for path in tmp_path.glob("aoi/*.jsonl.lock"))
        again = "inspect", MODEL, "--watch", camera, "--journal", journal
        assert "watched already" in run_aoi(tmp_path, *again, status=2).stderr
        process.send_signal(signal.SIGSTOP)
        for number in range(100):
            put(camera, f"{number % 10}.jpg", FRAME + bytes(number))
        process.send_signal(signal.SIGCONT)
        lines = [json.loads(process.stdout.readline()) for _ in range(100)]
        assert Counter(line["verdict"] for line in lines) == {"fail": 10, "error": 90}
        process.send_signal(signal.SIGINT)
        assert process.stdout.read() == "" and "Traceback" not in process.stderr.read()
        assert process.wait() == 0


def test_a_killed_server_has_stored_each_answer_and_no_longer_answers_the_plc(tmp_path):
    store = tmp_path / "store"
    options = "--port=0", "--plc=0", "--store", store
    with running(tmp_path, "serve", MODEL, *options) as (process, said):
        url, plc = re.search(r"http://\S+", said)[0], re.search(r"TCP is at (\S+)", said)[1]
        assert url.startswith("http://127.0.0.1:") and plc.startswith("127.0.0.1:")
        with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=20) as client:
            lines = [client.post("/inspect", files={"image": FRAME}).json() for _ in range(5)]
            refused = client.post("/inspect", files={"image": FRAME}, data={"template": "a"})
        assert refused.status_code == 400 and mbpoll(plc, "-r0", "-c3") == [3, 0, 6]
        process.kill(), process.wait()
        assert mbpoll(plc, "-r0") is None
    own = aoi.load_model(MODEL).inspect(STORED / "frame.jpg").to_dict()
    assert lines[0] == own | {key: lines[0][key] for key in ("image", "time")}
    with open_store(store, 10**8) as reopened:
        records = [reopened.record(part) for part in range(1, 6)]
        assert [record.line for record in records] == lines
        assert records[4].picture.read_bytes() == FRAME and not any((store / "inbox").iterdir())


@linux_only("it suspends a process")
def test_a_request_that_waited_for_a_suspended_server_gives_the_plc_no_pass(tmp_path):
    model = shutil.copytree(MODEL, tmp_path / "lenient")
    manifest = json.loads((model / "model.json").read_text())
    put(model, "model.json", json.dumps(manifest | {"threshold": 1}))
    with running(tmp_path, "serve", model, "--port=0", "--plc=0", "--hold=1") as (process, said):
        url, plc = re.search(r"http://\S+", said)[0], re.search(r"TCP is at (\S+)", said)[1]
        process.send_signal(signal.SIGSTOP)
        threading.Timer(1.5, process.send_signal, [signal.SIGCONT]).start()
        with httpx.Client(base_url=url, trust_env=False, verify=False, timeout=20) as client:
            assert client.post("/inspect", files={"image": FRAME}).json()["verdict"] == "pass"
        assert mbpoll(plc, "-r0") == [4]


def test_the_line_loads_no_library_that_the_small_install_lacks():
    modules = "aoi.commands.line_setup", "aoi.pipeline.station.camera.watch_loop"
    modules += "aoi.pipeline.station.web.server", "aoi.pipeline.station.deployment"
    code = f"import sys, {', '.join(modules)}; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "watchdog" in loaded and not loaded & {"pandas", "pyarrow", "scipy"}

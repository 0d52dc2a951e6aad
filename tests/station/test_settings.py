"""`aoi station`: its settings file, and a whole station run from one."""

import json
import re
import shutil
import signal
import subprocess
import sys
from datetime import datetime, time, timedelta
from pathlib import Path

import httpx
import pytest

from aoi import InputError
from aoi.commands.line_options import parameters_of, product_options
from aoi.commands.station_file import read_station_file
from tests.basics import put, run_aoi
from tests.station.stations import IS_WINDOWS, mbpoll, until

STORED = Path(__file__).parents[1] / "stored/1"
SETTINGS = """\
name: Bottling line 3
store: kept
plc: 5020
cameras:
  front: {watch: cameras/front}
  back: {watch: cameras/back}
recipes:
  cola-330:
    number: 1                     # as the PLC selects it
    front: {model: live/cola-front, expect: 'PL ######|BEST BY {+540d:%d%b%Y}'}
    back: {model: live/cola-back}
"""


def written(folder, text):
    for camera in ("front", "back"):
        (folder / "cameras" / camera).mkdir(parents=True, exist_ok=True)
    return put(folder, "line.yaml", text)


def test_paths_start_at_the_file_and_values_stay_as_typed(tmp_path):
    more = "  007:\n    number: 2\n    back:\n      model: m\n      expect: 0042\n"
    more += (
        "      template: [a.png, b]\n      scale: 2\nshifts: [6:00, '14:30']\nallow-repeats: yes"
    )
    settings = read_station_file(
        written(tmp_path, "\ufeff" + (SETTINGS + more).replace("\n", "\r\n"))
    )
    assert (settings.store, settings.plc) == (tmp_path / "kept", ("127.0.0.1", 5020))
    assert (settings.hold, settings.port, settings.allow_repeats) == (2, 5152, True)
    assert settings.shifts == (time(6), time(14, 30))
    folder, product = settings.recipes["007"].cameras["back"]
    assert (folder, product.expect, product.options["scale"]) == (tmp_path / "m", "0042", 2)
    assert product.templates == (str(tmp_path / "a.png"), str(tmp_path / "b"))
    assert len(product.options) + 2 == len(parameters_of(product_options))
    assert settings.recipes["cola-330"].cameras["front"][1].expect.startswith("PL ######|BEST")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("plc: 5020", "plc: 99999\nhold: nan", r"(?s)2 problems.*:3 +plc: 99999 is not.*:4 +hold"),
        ("store:", "stor:", "did you mean store"),
        ("    back:", "    bak:", ":11 .*did you mean back"),
        ("    back:", "    front:", "`front` is given twice"),
        ("expect:", "expected:", "did you mean expect"),
        ("{model: live/cola-back}", "\n      model: m\n      expect: LOT ####", "single quotes"),
        ("{model: live/cola-back}", "{model: m, expect: }", "expect: it is empty"),
        ("{model: live/cola-back}", "", "`model` is missing"),
        ("{model: live/cola-back}", '{model: "live\\new"}', "backslashes"),
        ("cameras/back", "cameras", "overlap"),
        ("cameras/back", "none", "is not a folder"),
        ("cameras/back", "cameras/back, file_name: '{sn}'", "give one or more of"),
        ("number: 1", "number: 0", "number: 0 is not in the range"),
        ("recipes:", "recipes:\n  lime: {number: 1, back: {model: m}}", "the same number"),
        ("recipes:", "recipes:\n  lime: {number: 2}", "a model for no camera"),
        ("recipes:", "recipe:", "names no recipes"),
        ("  front: {watch", "\tfront: {watch", ":5 +is not valid YAML"),
        (SETTINGS, "", "must hold settings"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_station_file(written(tmp_path, SETTINGS.replace(old, new)))


def test_every_recipes_model_is_checked_before_anything_starts(tmp_path):
    shutil.copytree(STORED / "models/codes", tmp_path / "live/cola-front")
    said = run_aoi(tmp_path, "station", written(tmp_path, SETTINGS), "--check", status=2).stderr
    assert re.search(r"(?s)2 models.*cola-330, front: .*reads no text.*cola-330, back: ", said)
    assert not (tmp_path / "kept").exists()


def test_a_station_runs_from_its_file_and_ends_with_status_0(tmp_path):
    for name, threshold in ("lenient", 1), ("strict", 0):
        model = shutil.copytree(STORED / "models/codes", tmp_path / name)
        manifest = json.loads((model / "model.json").read_text())
        put(model, "model.json", json.dumps(manifest | {"threshold": threshold}))
    shift = datetime.now().replace(second=0, microsecond=0) - timedelta(minutes=1)
    head = SETTINGS[: SETTINGS.index("recipes:")].replace("5020", "0")
    text = f"""{head}port: 0\nhold: 60\nallow_repeats: true\narchive: old\nshifts: {shift:%H:%M}
recipes:
  cola: {{number: 1, front: &lenient {{model: lenient}}, back: *lenient}}
  lime: {{number: 2, front: {{model: strict}}, back: {{<<: *lenient}}}}
"""
    path, frame = written(tmp_path, text), (STORED / "frame.jpg").read_bytes()
    assert "2 lime: front" in run_aoi(tmp_path, "station", path, "--check").stdout
    shutil.copytree(STORED.with_name("2-line"), tmp_path / "kept")
    # Wine cannot send Ctrl-C to a process, so this one sends itself the signal.
    script = (
        "import signal, sys, threading; from aoi.commands.cli import main; "
        f"stop = lambda: (sys.stdin.readline(), signal.raise_signal({int(signal.SIGINT)})); "
        "start = threading.Thread(target=stop, daemon=True).start; "
        "import aoi.commands.line_setup as setup; ask = setup.asked_to_end; "
        "setup.asked_to_end = lambda: (start(), ask())[1]; main()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    command = [sys.executable, *(["-c", script] if IS_WINDOWS else ["-m", "aoi"]), "station", path]
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            said = ""
            while "Ctrl-C" not in said:
                said += (line := process.stderr.readline())
                assert line, said
            url, plc = re.search(r"http://\S+", said)[0], re.search(r"TCP is at (\S+)", said)[1]
            for number, cameras in enumerate([["front", "back"]] * 2 + [["back"]], 1):
                mbpoll(plc, "-r105", write=[str(2 - number % 2)])
                mbpoll(plc, "-r40", write=[str(number)])
                for camera in cameras:
                    put(tmp_path, f"cameras/{camera}/trigger-{number}_serial-0{number}.jpg", frame)
            until(lambda: mbpoll(plc, "-r40", "-c8")[:6] == [3, 0, 2, 2, 1, 1], 60)
            until(lambda: mbpoll(plc, "-r7") == [1])
            state = httpx.get(f"{url}/state", trust_env=False, verify=False, timeout=20).json()
            assert (state["line"], state["recipe"]) == ("Bottling line 3", "cola")
            if not IS_WINDOWS:
                process.terminate()
            printed, said = process.communicate("\n", 60)
        finally:
            process.kill()
    assert process.returncode == 0 and "Traceback" not in said
    lines = sorted(
        (each["serial"], each["part_verdict"]) for each in map(json.loads, printed.splitlines())
    )
    assert lines == [("01", "pass")] * 2 + [("02", "fail")] * 2 + [("03", "error")]
    rows = run_aoi(tmp_path, "history", "kept", "--recipe=cola").stdout.splitlines()
    assert len(rows) == 3 and ",03,,cola,error,front: no frame came," in rows[2]

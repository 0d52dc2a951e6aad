"""The two distributions: aoi-pipeline, and aoi-line for a line's PC."""

import json
import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from aoi.pipeline.simulation.layout import draw_layout
from tests.gerbers import gerber
from tests.helpers import needs

ROOT = Path(__file__).parents[1]
STORED = ROOT / "tests/stored/1"
CLEAN = {k: v for k, v in os.environ.items() if not k.startswith("PYTHON")}


def run(*command, **options):
    return subprocess.run(
        [*map(str, command)], env=CLEAN, capture_output=True, text=True, **options
    )


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """The sources as git lays them out where it makes no links, as on Windows."""
    target = tmp_path_factory.mktemp("checkout")
    for name in run("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout.splitlines():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        if (ROOT / name).is_symlink():
            (target / name).write_text(os.readlink(ROOT / name))
        elif (ROOT / name).exists():
            shutil.copy(ROOT / name, target / name)
    needs(run(sys.executable, "-m", "pip", "index", "versions", "click").returncode == 0, "PyPI")
    return target


def test_the_wheel_installs_only_aoi_and_all_of_it(checkout, tmp_path):
    built = run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", tmp_path, checkout)
    assert built.returncode == 0, built.stderr
    names = set(zipfile.ZipFile(next(tmp_path.glob("*.whl"))).namelist())
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"aoi"}
    sources = (p for folder in ("pipeline", "stages") for p in (checkout / folder).rglob("*.*"))
    assert {f"aoi/{path.relative_to(checkout).as_posix()}" for path in sources} <= names
    assert "aoi/py.typed" in names


def test_the_small_install_asks_for_the_same_versions_as_the_full_one():
    line, full = (
        set(tomllib.loads((ROOT / path).read_text())["project"]["dependencies"])
        for path in ("line/pyproject.toml", "pyproject.toml")
    )
    assert line < full


def test_the_small_install_is_small_and_inspects(checkout, tmp_path):
    venv = tmp_path / "venv"
    run(sys.executable, "-m", "venv", venv, check=True)
    done = run(venv / "bin/pip", "install", "-c", "constraints.txt", "./line", cwd=checkout)
    assert done.returncode == 0, done.stderr
    assert sum(p.lstat().st_size for p in venv.rglob("*") if not p.is_dir()) < 600_000_000
    installed = run(venv / "bin/pip", "freeze").stdout.lower()
    assert not [name for name in ("torch", "dvc", "fiftyone", "dask") if name in installed]

    answers = json.loads((STORED / "answers.json").read_text())
    for task, then in answers.items():
        template = ["--template", "template.png"] if task == "defects" else []
        command = "inspect", f"models/{task}", then["image"], *template, "--json"
        line = json.loads(run(venv / "bin/aoi", *command, cwd=STORED).stdout)
        labels = [[found["label"] for found in each["detections"][:3]] for each in (line, then)]
        verdict = "counted" if task == "components" else then["verdict"]  # once called a pass
        assert (line["verdict"], labels[0]) == (verdict, labels[1])
    script = "import aoi; print(aoi.load_model('models/codes').inspect('frame.jpg').verdict)"
    assert (
        run(venv / "bin/python", "-c", script, cwd=STORED).stdout.strip()
        == answers["codes"]["verdict"]
    )

    (tmp_path / "camera").mkdir()
    shutil.copy(STORED / "frame.jpg", tmp_path / "camera")
    watch = (
        "--watch",
        tmp_path / "camera",
        "--journal",
        tmp_path / "journal",
        "--screen",
        "--port=0",
    )
    command = [venv / "bin/aoi", "inspect", STORED / "models/codes", *watch]
    with subprocess.Popen(command, env=CLEAN, stdout=subprocess.PIPE) as watcher:
        line = watcher.stdout.readline()
        watcher.terminate()
    assert json.loads(line)["verdict"] == answers["codes"]["verdict"]

    panel = tmp_path / "panel.png"  # large enough for registration to need SciPy
    cv2.imwrite(str(panel), draw_layout((1500, 1500), np.random.default_rng(0)) * np.uint8(255))
    aligned = run(venv / "bin/aoi", "align", panel, "--template", panel, cwd=tmp_path)
    assert aligned.returncode == 0, aligned.stderr

    (tmp_path / "a.gtl").write_text(gerber(""))
    refused = run(venv / "bin/aoi", "align", STORED / "scan.png", "--template", tmp_path / "a.gtl")
    assert refused.returncode == 2 and "line[gerber]" in refused.stderr

    refused = run(venv / "bin/aoi", "init", tmp_path / "project")
    assert refused.returncode == 2 and "install aoi-pipeline" in refused.stderr
    assert not (tmp_path / "project").exists()

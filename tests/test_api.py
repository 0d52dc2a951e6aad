"""`import aoi`, as docs/python.md describes it."""

import doctest
import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import chdir
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import ANY

import cv2
import numpy as np
import pytest

import aoi
from aoi.pipeline.geometry.boxes import XYXY
from tests.helpers import Project, drop_scan, put

STORED = Path(__file__).with_name("stored") / "1"
CASES = {
    "defects": ("scan.png", "template.png"),
    "codes": ("frame.jpg", None),
    "components": ("photo.jpg", None),
}


def case(task):
    image, template = (name and STORED / name for name in CASES[task])
    return aoi.load_model(STORED / "models" / task), image, template


def rgb(path):
    return path and cv2.imread(str(path))[..., ::-1]


@pytest.mark.parametrize("task", CASES)
def test_a_result_is_the_commands_line_and_an_array_gives_what_its_file_gives(task, tmp_path):
    model, image, template = case(task)
    image = put(tmp_path, "lossless.png", cv2.imread(str(image)))
    option = ["--template", template] if template else []
    command = "inspect", STORED / "models" / task, image, *option, "--json"
    printed = json.loads(Project(tmp_path).aoi(*command, status=None).stdout)
    result = model.inspect(image, template)
    assert (
        timedelta(0) <= result.time - datetime.fromisoformat(printed["time"]) < timedelta(hours=1)
    )
    assert (printed["model"], printed["threshold"]) == (model.name, model.threshold)
    printed["time"] = ANY
    assert result.to_dict() == printed and printed["detections"]
    pixels = rgb(image)
    pixels.flags.writeable = False
    assert model.inspect(pixels, rgb(template)).to_dict() == printed | {"image": None}


@pytest.mark.parametrize("task", CASES)
@pytest.mark.parametrize(
    "pixels",
    [
        np.zeros((400, 500)),
        np.zeros((3, 400, 500), "u1"),
        np.zeros((0, 9), "u1"),
        np.zeros(5, "u1"),
    ],
    ids=["floats", "channels-first", "empty", "flat"],
)
def test_an_array_that_is_no_image_gets_the_verdict_error(task, pixels):
    model, _, template = case(task)
    result = model.inspect(pixels, template)
    assert (result.verdict, result.score, result.detections) == (
        "error",
        None,
        (),
    ) and result.reason


def test_a_wrong_call_raises(tmp_path):
    boards, scan, template = case("defects")
    codes, frame, _ = case("codes")
    calls = {
        "golden image": lambda: boards.inspect(rgb(scan)),
        "takes no template": lambda: codes.inspect(frame, template),
        "not bytes": lambda: codes.inspect(frame.read_bytes()),
        "no model folder": lambda: aoi.load_model(tmp_path),
        "no aoi project": lambda: aoi.open_dataset("line", tmp_path),
    }
    for message, call in calls.items():
        with pytest.raises(aoi.InputError, match=message):
            call()


def test_threads_that_share_models_get_the_answers_of_one_thread():
    jobs = [case(task) for task in CASES]
    boards, scan, template = jobs[0]
    jobs += [(boards, np.rot90(rgb(scan)), np.rot90(rgb(template))), (boards, template, template)]
    expected = [model.inspect(*images) for model, *images in jobs]
    with ThreadPoolExecutor(6) as pool:
        results = list(pool.map(lambda job: job[0].inspect(*job[1:]), jobs * 6))
    assert results == expected * 6
    assert {each.verdict for each in expected} == {"pass", "fail", "counted"}


def test_it_loads_nothing_heavy_and_changes_no_setting_of_the_process(tmp_path):
    put(tmp_path, "pipeline.py", "raise SystemExit('this is the user\\'s own')")
    put(tmp_path, "stages.py", "raise SystemExit('and so is this')")
    script = f"""
import gc, logging, os, signal, sys, warnings
import cv2, numpy, pyvips, threadpoolctl

def settings():
    return (
        dict(os.environ), gc.get_threshold(), logging.root.level, logging.root.handlers[:],
        signal.getsignal(signal.SIGINT), cv2.getNumThreads(), numpy.geterr(),
        pyvips.cache_get_max(),
        sorted(map(str, threadpoolctl.threadpool_info())),
        numpy.random.get_state()[1].tolist(), os.getcwd(),
    )

before = settings()
import aoi
assert [name for name in sys.modules if name.startswith("aoi.")] == []
for task, (image, template) in {CASES}.items():
    model = aoi.load_model(f"{STORED}/models/{{task}}")
    assert model.inspect(f"{STORED}/{{image}}", template and f"{STORED}/{{template}}").detections
assert settings() == before
print(*sys.modules)
"""
    done = subprocess.run(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env={"PYTHONPATH": str(Path(aoi.__file__).parents[1]), "PYTHONDONTWRITEBYTECODE": "1"},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (0, "")
    heavy = {"torch", "dvc", "fiftyone", "distributed", "pandas", "pyarrow", "scipy"}
    assert "onnxruntime" in done.stdout.split() and not heavy & set(done.stdout.split())


def test_a_dataset_has_the_stored_tables_and_never_a_stale_row(project):
    dataset = aoi.open_dataset("line", project.root / "data")
    assert dataset.boxes.equals(project.table("boxes"))
    assert dataset.predictions.equals(project.table("predictions"))
    assert dataset.images["split"].tolist() == project.table("splits")["split"].tolist()
    assert dataset.threshold == project.metrics()["threshold"] and dataset.images["predicted"].all()

    replaced, relabelled, *_ = project.scans("test")
    drop_scan(project, replaced, seed=7)
    put(project.raw, relabelled.replace(".png", ".txt"), "10 20 30 40 spur")
    dataset = aoi.open_dataset(project=project.root)
    assert dataset.images.query("not predicted")["image"].tolist() == [replaced]
    assert replaced not in set(dataset.predictions["image"])
    assert dataset.boxes.query("image == @relabelled")[XYXY].values.tolist() == [[10, 20, 30, 40]]
    put(project.raw, relabelled.replace(".png", ".txt"), "10 20")
    with pytest.raises(aoi.InputError, match=r"\.txt:1"):
        aoi.open_dataset("line", project.root)


def test_the_manuals_examples_run(project):
    scan = project.raw / project.scans("train")[0]
    shutil.copy(scan, project.root / "scan.png")
    shutil.copy(project.raw / f"templates/{scan.name[:8]}.png", project.root / "golden.png")
    manual = (Path(__file__).parents[1] / "docs/python.md").read_text()
    text = manual.replace("line-3", "line").replace("\n```", "\n\n```")
    examples = doctest.DocTestParser().get_doctest(text, {}, "python.md", None, 0)
    with chdir(project.root):
        failed, tried = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(examples)
    assert failed == 0 and tried > 10

"""A full or read-only disk, two commands at once, damaged outputs: a message, and nothing wrong."""

import ctypes
import re
import resource
import subprocess
from functools import partial

import pytest
from filelock import FileLock

from aoi.pipeline.system import files
from aoi.project import params_file
from aoi.project.code.fingerprints import STAGES
from tests.helpers import ENVIRONMENT, put


def outputs(project):
    folders = (project.root / name for name in ("data/derived", "models", "reports"))
    return {
        path: path.read_bytes()
        for folder in folders
        for path in folder.rglob("*")
        if path.is_file()
    }


def no_room(project):
    return partial(resource.setrlimit, resource.RLIMIT_FSIZE, (700, 700)), "too large|disk full"


def read_only(project):
    project.sh("chmod", "-R", "a-w", "data/derived", "models", "reports")
    # Root may write anywhere, unless it gives that up: PR_CAPBSET_DROP of CAP_DAC_OVERRIDE.
    return partial(ctypes.CDLL(None).prctl, 24, 1, 0, 0, 0), "/line.*Permission denied"


@pytest.mark.parametrize("obstacle", [no_room, read_only])
@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.slow
def test_a_stage_that_cannot_write_says_so_and_spoils_nothing(project, stage, obstacle):
    before, (hinder, message) = outputs(project), obstacle(project)
    done = subprocess.run(
        ["aoi", "stage", stage, "line"],
        cwd=project.root,
        env=ENVIRONMENT,
        preexec_fn=hinder,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "Traceback" not in done.stderr, done.stderr
    assert re.search(message, done.stderr), done.stderr
    assert outputs(project).items() <= before.items()


def test_a_second_stage_is_refused_while_one_runs(project):
    with FileLock(project.root / ".aoi/datasets/line/stage.lock"):
        assert "another stage" in project.sh("aoi", "stage", "split", "line", status=2)


def test_two_datasets_added_at_once_both_arrive(empty, tmp_path):
    put(tmp_path, "new/a.png", (64, 64))
    adding = [
        subprocess.Popen(
            ["aoi", "add", name, tmp_path / "new", "--task=components"],
            cwd=empty.root,
            env=ENVIRONMENT,
        )
        for name in ("one", "two")
    ]
    assert [process.wait() for process in adding] == [0, 0]
    assert set(params_file.read_datasets(empty.root)) == {"one", "two"}


@pytest.mark.parametrize(
    ("pattern", "stage"),
    [
        ("data/derived/line/boxes.parquet", "split"),
        ("data/derived/line/predictions.parquet", "evaluate"),
        ("data/derived/line/tiles/*", "synthesize"),
        ("models/line/judge.onnx", "predict"),
    ],
)
def test_a_damaged_output_is_named_and_the_next_run_mends_it(project, pattern, stage):
    before = outputs(project)
    for path in project.root.glob(pattern):
        data = bytearray(path.read_bytes())
        data[300 : len(data) // 2 : 7] = bytes(len(data[300 : len(data) // 2 : 7]))
        path.write_bytes(data)
    if stage == "predict":  # or every answer is stored, and the model is not needed
        (project.root / "data/derived/line/inspections.parquet").unlink()
    message = project.aoi("stage", stage, "line", status=2).stderr
    assert pattern.rstrip("*") in message and "damaged" in message
    project.repro()
    assert outputs(project) == before


def test_what_a_kill_left_is_cleared_away_but_not_another_datasets_work(project):
    names = (
        "models/line",
        "data/derived/line/boxes.parquet",
        "reports/line/plots/a",
        "models/line-2",
    )
    writes = [files.atomic(project.root / name) for name in names]
    scratches = [write.__enter__() for write in writes]
    for scratch in scratches:
        scratch.touch()
    assert "unfinished" not in project.sh("git", "status", "--porcelain")
    project.stages("split")
    assert [scratch.exists() for scratch in scratches] == [False, False, False, True]

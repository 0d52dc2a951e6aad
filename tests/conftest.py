import os
import time

# Tests run side by side, and threads that wait for a busy core spin for a very long time.
os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pytest
from filelock import FileLock

from aoi.pipeline.simulation.layout import draw_layout
from aoi.pipeline.tasks.codes.simulation import BottleLine
from aoi.pipeline.tasks.components.simulation import AssemblyLine
from aoi.pipeline.tasks.defects.simulation import BoardLine
from tests.helpers import MODULE_LINE, Project, put


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def layout():
    return draw_layout((1300, 1000), np.random.default_rng(1))


def reproduced(tmp_path_factory, task, line, settings, name=None):
    """A committed project after one real `dvc repro`, made once for all workers. Read only."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / (name or task)
    project, record = Project(folder / "project"), folder / "first-run"
    with FileLock(f"{folder}.lock"):
        if not record.exists():
            line.write(folder / "source")
            project.root.mkdir()
            project.aoi("init", ".")
            options = (f"--set={setting}" for setting in settings)
            project.aoi("add", "line", folder / "source", "--task", task, *options)
            ran = project.repro()
            project.commit()
            (folder / "log").write_text(project.log)
            record.write_text(" ".join(ran))
    project.first_run, project.said = set(record.read_text().split()), (folder / "log").read_text()
    return project


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    line = BoardLine(designs=2, days=4, scans_per_day=8, size=(900, 700))
    settings = ["train.steps=500", "train.learning_rate=0.008", "synthesize.tiles=100"]
    return reproduced(tmp_path_factory, "defects", line, settings)


@pytest.fixture(scope="session")
def bottling(tmp_path_factory):
    line = BottleLine(days=5, frames_per_day=45, defective=0.2)
    return reproduced(tmp_path_factory, "codes", line, ["train.preset=quick", "train.steps=300"])


@pytest.fixture(scope="session")
def assembly(tmp_path_factory):
    line = AssemblyLine(designs=6, photos_per_design=1, size=(1100, 800))
    settings = ["train.preset=quick", "train.steps=450", "synthesize.tiles=6"]
    return reproduced(tmp_path_factory, "components", line, settings)


@pytest.fixture(scope="session")
def modules(tmp_path_factory):
    class WithAnEmptyMat:
        """It has slipped in among the good photos."""

        def write(self, folder):
            MODULE_LINE.write(folder)
            put(folder, "train/good/empty.jpg", MODULE_LINE.photo(99, "absent"))

    settings = ["train.side=320", "synthesize.faults=8", "evaluate.pictures=2"]
    return reproduced(tmp_path_factory, "anomalies", WithAnEmptyMat(), settings)


@pytest.fixture
def project(trained, tmp_path):
    return trained.copy(tmp_path / "project")


@pytest.fixture
def empty(tmp_path):
    project = Project(tmp_path / "empty")
    project.root.mkdir()
    project.aoi("init", ".")
    return project


@pytest.fixture
def tokyo():
    """This process's local time is nine hours ahead of UTC."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9"), time.tzset()
        yield
    time.tzset()

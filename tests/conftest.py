import numpy as np
import pytest

from pipeline.simulation.board_line import BoardLine
from pipeline.simulation.layout import draw_layout
from tests.helpers import Project


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def layout():
    return draw_layout((1300, 1000), np.random.default_rng(1))


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A committed project after one real `dvc repro` on a small simulated line. Read only."""
    folder = tmp_path_factory.mktemp("trained")
    BoardLine(designs=2, days=4, scans_per_day=8, size=(900, 700)).write(folder / "source")
    project = Project(folder / "project")
    project.root.mkdir()
    project.aoi("init", ".")
    settings = ["train.steps=500", "train.learning_rate=0.008", "synthesize.tiles=100"]
    project.aoi(
        "add", "line", folder / "source", "--task", "defects", *(f"--set={s}" for s in settings)
    )
    project.first_run = project.repro()
    project.commit()
    return project


@pytest.fixture
def project(trained, tmp_path):
    return trained.copy(tmp_path / "project")


@pytest.fixture
def empty(tmp_path):
    project = Project(tmp_path / "empty")
    project.root.mkdir()
    project.aoi("init", ".")
    return project

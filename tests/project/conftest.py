import pytest

from aoi.project.adding import add as intake
from aoi.project.guards import git_setup, pointers, raw_guard
from tests.helpers import Project, put
from tests.project.team import copy_team, make_team


@pytest.fixture
def plant(tmp_path, monkeypatch):
    """A project in which git and DVC, which take seconds, are left out."""
    for module, name in (
        (git_setup, "renew_if_outdated"),
        (pointers, "record_folder"),
        (raw_guard, "verify"),
        (intake, "refuse_ignored_files"),
    ):
        monkeypatch.setattr(module, name, lambda *_, **__: None)
    project = Project(tmp_path / "plant")
    put(project.root, "params.yaml", "datasets: {}\n")
    put(project.root, "dvc.yaml", "stages: {a: {cmd: aoi stage check}}\n")
    return project


@pytest.fixture(scope="session")
def team_template(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    make_team(folder)
    return folder


@pytest.fixture
def team(team_template, tmp_path):
    return copy_team(team_template, tmp_path / "team")


@pytest.fixture
def clone(team):
    return team[0]


@pytest.fixture(scope="session")
def diverged_template(team_template, tmp_path_factory):
    folder = tmp_path_factory.mktemp("diverged") / "team"
    first, second = copy_team(team_template, folder)
    first.add_day("tue", 3).publish()
    second.add_day("wed", 3)
    return folder


@pytest.fixture
def behind(diverged_template, tmp_path):
    """A clone that has committed 3 photos, and has yet to pull a colleague's 3."""
    return copy_team(diverged_template, tmp_path / "team")[1]

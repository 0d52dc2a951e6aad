"""The pipeline under real DVC and git."""

import shutil

import pytest

from aoi.project.code.fingerprints import STAGES
from tests.helpers import NEW, Project, drop_scan


def test_the_first_run_does_every_stage_and_learns_and_the_second_does_none(trained, project):
    assert trained.first_run == set(STAGES)
    assert project.metrics()["map33"] > 0.7 and project.metrics()["data"] == "simulated"
    assert project.repro() == set()
    assert project.sh("git", "status", "--porcelain") == ""
    assert str(trained.root).encode() not in (project.root / "models/line/judge.onnx").read_bytes()


@pytest.mark.slow
def test_a_new_test_day_scan_costs_only_its_own_work_through_branches_and_clones(project, tmp_path):
    before, scans = project.derived(), project.metrics()["scans"]
    project.sh("git", "checkout", "-qb", "new-day")
    drop_scan(project)
    assert not project.repro() & {"synthesize", "train"}
    assert "tiled 1 of" in project.log and "predicted 1 of" in project.log
    assert project.metrics()["scans"] == scans + 1
    project.commit()
    after = project.derived()
    assert "scans" in project.sh("dvc", "metrics", "diff", "HEAD~1")
    project.sh("dvc", "plots", "diff", "HEAD~1", "--out", tmp_path / "plots")
    assert "precision_recall" in (tmp_path / "plots/index.html").read_text()

    project.sh("git", "checkout", "-q", "-")  # the hook checks the data out
    assert project.derived() == before
    project.sh("git", "checkout", "-q", "-")
    project.sh("dvc", "remote", "add", "-d", "store", tmp_path / "store")
    project.commit()
    project.sh("dvc", "push")
    project.sh("git", "clone", "-q", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    clone.sh("dvc", "pull")
    assert clone.repro() == set() and clone.derived() == after
    for suffix in (".png", ".txt"):
        (clone.raw / NEW).with_suffix(suffix).unlink()
    assert not clone.repro() & {"synthesize", "train"}
    assert "tiled 0 of" in clone.log and clone.derived() == before


@pytest.mark.slow
def test_two_branches_that_each_added_scans_and_ran_merge_without_a_conflict(project):
    scans, start = project.metrics()["scans"], project.sh("git", "rev-parse", "HEAD").strip()
    for seed, branch in enumerate(("one", "two")):
        project.sh("git", "checkout", "-qb", branch, start)
        drop_scan(project, f"scans/2026-03-09/design-a_{branch}.png", seed)
        project.repro()
        project.commit()
    project.sh("git", "merge", "one", "-m", "merge")
    assert "stale" in project.aoi("compare", "two", status=2).stderr
    project.repro()
    assert project.metrics()["scans"] == scans + 2


@pytest.mark.slow
def test_a_fix_to_a_test_label_neither_tiles_nor_trains(project):
    (project.raw / project.scans("test")[0]).with_suffix(".txt").write_text("")
    assert project.repro() == {"ingest", "annotate", "split", "select", "evaluate"}


def test_a_clone_that_has_not_pulled_never_passes_for_the_dataset(project, tmp_path):
    project.sh("git", "clone", "-q", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    drop_scan(clone)
    assert "has not been pulled" in clone.sh("dvc", "repro", status=255)
    assert clone.sh("git", "status", "--porcelain") == ""
    clone.sh("dvc", "repro", "--keep-going", status=None)  # DVC takes the folder in regardless
    assert "git checkout -- data/raw/line.dvc" in clone.sh("dvc", "repro", status=255)
    clone.aoi("add", "line", project.raw, status=2)


def test_another_branchs_scans_are_not_absorbed(project):
    shutil.rmtree(project.root / ".git/hooks")
    project.sh("git", "checkout", "-qb", "new-day")
    drop_scan(project)
    project.repro("ingest")
    project.commit()
    project.sh("git", "checkout", "-q", "-")
    project.sh("dvc", "commit", "-f", "data/raw/line.dvc")  # as `dvc repro` may do before the check
    for target in ("ingest@line", "split"):
        assert NEW in project.sh("dvc", "repro", target, status=255)
    project.sh("dvc", "repro", "--keep-going", status=None)
    assert NEW in project.aoi("stage", "check", "line", status=2).stderr
    project.sh("git", "checkout", "--", ".")
    project.sh("dvc", "checkout")
    project.stages("check")
    project.sh("git", "merge", "-q", "new-day")
    assert NEW in project.aoi("stage", "check", "line", status=2).stderr


def test_losing_most_files_must_be_confirmed(project):
    project.stages("check")
    shutil.rmtree(project.raw / "scans")
    assert "dvc add data/raw/line" in project.aoi("stage", "check", "line", status=2).stderr
    project.sh("dvc", "add", "data/raw/line")
    project.sh("git", "add", "data/raw/line.dvc")
    project.stages("check")

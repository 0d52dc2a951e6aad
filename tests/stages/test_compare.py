import json
import shutil

import pytest

from aoi.pipeline.schema import tables
from tests.helpers import Project, drop_scan, put


def compare(project, *arguments, status=0):
    return json.loads(project.aoi("compare", *arguments, "--json", status=status).stdout)[
        "datasets"
    ]["line"]


def test_a_commit_equals_itself_and_unrun_changes_are_stale(project):
    same = compare(project, "HEAD")
    assert (same["verdict"], same["changes"], same["stale"]) == (
        "no detectable change",
        [],
        {"old": [], "new": []},
    )
    assert {row["difference"] for row in same["metrics"]} == {0}
    assert "stale" not in project.aoi("status").stdout
    project.set("train.seed=5")
    assert "stale: train in params.yaml changed" in project.aoi("status").stdout
    put(project.raw, project.scans("test")[0].replace(".png", ".txt"), "")
    assert compare(project, "HEAD", status=2)["stale"]["new"] == [
        "data/raw/line changed",
        "train in params.yaml changed",
    ]
    put(project.root, "data/corrections/line/a.png.jsonl", "")
    project.commit()
    stale = compare(project, "HEAD~1", "HEAD", status=2)
    assert stale["stale"] == {
        "old": [],
        "new": ["data/corrections/line changed", "train in params.yaml changed"],
    }
    assert stale["changes"] == ["parameter train.seed: 0 -> 5"]
    assert "no commit" in project.aoi("compare", "nowhere", status=2).stderr


def lose_all_predictions(project):
    path = project.root / "data/derived/line/predictions.parquet"
    tables.write(path, tables.read(path, tables.PREDICTIONS)[:0], tables.PREDICTIONS)
    project.sh("dvc", "commit", "-f", "predict@line")
    assert project.repro() == {"evaluate"}


def test_more_escapes_on_too_few_images_to_prove_pass_only_within_a_limit(project):
    lose_all_predictions(project)
    assert compare(project, "HEAD", status=1)["verdict"] == "more escapes"
    defects = project.metrics()["defects"]
    project.set(f"limits.max_escapes={defects - 1}")
    assert compare(project, "HEAD", status=1)["broken_limits"]
    project.set(f"limits.max_escapes={defects}")
    assert "more escapes, within the limits" in project.aoi("compare", "HEAD").stdout


def test_a_regression_is_named_located_and_fails(project):
    for seed in range(4):  # a verdict needs six defective scans
        drop_scan(project, f"scans/2026-03-05/design-a_{9000 + seed}.png", seed)
    project.repro()
    project.commit()
    lose_all_predictions(project)
    worse = compare(project, "HEAD", status=1)
    before = json.loads(project.sh("git", "show", "HEAD:reports/line/metrics.json"))
    assert (
        worse["verdict"] == "worse"
        and len(worse["newly_missed"]) == before["defects"] - before["escapes"]
    )
    (day,) = [row for row in worse["accounted_for_by"] if row["by"] == "day"]
    assert (day["value"], day["escapes"]) == ("2026-03-05", len(worse["newly_missed"]))
    assert "| **worse** |" in project.aoi("compare", "HEAD", "--markdown", status=1).stdout
    assert len(compare(project, "workspace", "HEAD", status=None)["newly_found"]) == len(
        worse["newly_missed"]
    )


@pytest.mark.slow
def test_a_changed_test_set_is_not_shown_as_progress(project):
    first, second, *_ = project.scans("test")
    put(project.raw, first.replace(".png", ".txt"), "")
    project.set(f"ingest.exclude=[{second}]")
    project.repro()
    result = compare(project, "HEAD")
    assert {row["difference"] for row in result["metrics"]} == {0} and result["left_out"] == {
        "old": 1,
        "new": 0,
    }
    said = project.aoi("compare", "HEAD").stdout
    assert "1 image removed (1 in test)" in said and "labels corrected on 1 image" in said
    project.set("limits.max_false_calls_per_scan=0")
    assert "max_false_calls_per_scan is 0" in compare(project, "HEAD", status=1)["broken_limits"][0]


@pytest.mark.slow
def test_an_experiment_is_a_revision_and_disjoint_test_sets_cannot_be_compared(project):
    moves = {
        "split.val_days": "['2026-03-05']",
        "split.test_days": "['2026-03-04']",
        "train.model": "image-processing",
        "train.steps": "null",
        "train.learning_rate": "null",
    }
    project.sh(
        "dvc",
        "exp",
        "run",
        "-n",
        "swapped",
        *(f"-Sdatasets.line.{k}={v}" for k, v in moves.items()),
    )
    assert "swapped" in project.sh("dvc", "exp", "show", "--csv")
    assert "datasets.line.train.model" in project.sh("dvc", "params", "diff")
    assert compare(project, "swapped")["verdict"] == "no detectable change"
    result = project.aoi("compare", "HEAD", "swapped", status=2)
    assert (
        "either model has learnt from" in result.stderr
        and "split moved: 8 images from test to val" in result.stdout
    )


def test_missing_data_gets_the_command_that_fetches_it(project, tmp_path):
    project.sh("dvc", "remote", "add", "-d", "store", tmp_path / "store")
    project.commit()
    project.sh("dvc", "push")
    project.sh("git", "clone", "-q", ".", tmp_path / "clone")
    shutil.rmtree(project.root)
    clone = Project(tmp_path / "clone")
    clone.sh(*clone.aoi("compare", "HEAD~1", "HEAD", status=2).stderr.splitlines()[-1].split())
    assert compare(clone, "HEAD~1", "HEAD")["verdict"] == "no detectable change"


@pytest.mark.slow
def test_a_clone_fetches_only_the_old_model_and_the_new_images(project, tmp_path):
    project.sh("dvc", "remote", "add", "-d", "store", tmp_path / "store")
    project.commit()
    drop_scan(project)
    project.repro()
    project.commit()
    project.sh("dvc", "push", "--all-commits")
    project.sh("git", "clone", "-q", ".", tmp_path / "clone")
    clone = Project(tmp_path / "clone")
    assert "--fetch" in clone.aoi("compare", "HEAD~1", "HEAD", status=2).stderr
    result = compare(clone, "HEAD~1", "HEAD", "--fetch")
    assert (result["inferred"], result["images"]) == (1, project.metrics()["scans"])
    assert {row["difference"] for row in result["metrics"]} == {0}  # the same model, run two ways
    cached = [path for path in (clone.root / ".dvc/cache").rglob("*") if path.is_file()]
    assert len(cached) < 25 < len(list(project.raw.rglob("*.png")))

import json
import shutil

from tests.helpers import Project, drop_scan


def trace(project, name):
    return json.loads(project.aoi("trace", name, "--json").stdout)


def head(project):
    return project.sh("git", "rev-parse", "HEAD").strip()


def test_a_verdicts_model_leads_to_its_commit_data_parameters_and_report(project, tmp_path):
    scan = project.scans("test")[0]
    options = "--template", project.raw / "templates", "--json"
    verdict = project.aoi("inspect", "models/line", project.raw / scan, *options, status=None)
    first, commit = json.loads(verdict.stdout)["model"], head(project)
    report = (project.root / "reports/line/report.html").read_text()
    pointer = (project.root / "data/raw/line.dvc").read_text()
    assert first in report and first in project.aoi("status").stdout

    project.sh("git", "checkout", "-qb", "other")
    drop_scan(project)
    project.set("train.steps=null", "train.learning_rate=null", "train.model=image-processing")
    project.repro()
    second = project.metrics()["model_name"]
    assert trace(project, second)["commit"] is None
    assert "in no commit yet" in project.aoi("trace", second).stdout
    project.set("train.seed=7")  # committed without a rerun
    project.commit()

    found = trace(project, f" {first.upper()} ")
    assert (found["commit"], found["stale"]) == (commit, [])
    assert found["data"]["data/raw/line"] in pointer
    assert found["parameters"]["train"]["steps"] == 500 and found["metrics"]["model_name"] == first
    assert (project.root / found["report"]).read_text() == report
    later = trace(project, second)
    assert later["commit"] == head(project) and later["data"] != found["data"]
    assert later["parameters"]["train"]["seed"] == 0
    assert later["stale"] == ["train in params.yaml changed"]

    project.sh("git", "clone", "-q", ".", tmp_path / "clone")  # which has none of DVC's cache
    said = Project(tmp_path / "clone").aoi("trace", first).stdout
    assert commit in said and "cache lacks the report" in said


def test_a_model_that_no_metrics_name_is_found_through_dvcs_cache(project):
    metrics = project.metrics()
    name = metrics.pop("model_name")  # as releases before 0.3 wrote them
    (project.root / "reports/line/metrics.json").write_text(json.dumps(metrics))
    project.sh("dvc", "commit", "-f", "evaluate@line")
    project.sh("git", "commit", "-qa", "--amend", "--no-edit")
    commit = head(project)
    project.aoi("remove", "line")
    project.commit()
    assert trace(project, name)["commit"] == commit
    shutil.rmtree(project.root / ".dvc/cache")
    assert "--fetch the models of 1 commit" in project.aoi("trace", name, status=2).stderr


def test_a_name_that_no_model_has_is_refused(trained):
    assert "no commit of this" in trained.aoi("trace", "line@0123456789ab", status=2).stderr
    assert "is no model's name" in trained.aoi("trace", "line@--all", status=2).stderr

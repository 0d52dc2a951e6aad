import json

import pytest

from tests.imported import graphs


@pytest.mark.slow
def test_a_file_takes_the_place_of_training_and_is_a_dependency(assembly, tmp_path):
    project = assembly.copy(tmp_path / "project")
    project.set("train.steps=null", "train.model=onnx", "train.weights=theirs/best.onnx")
    assert "theirs/best.onnx is no file" in project.sh("dvc", "repro", status=255)
    assert (project.root / "models/line/model.json").exists()

    path = graphs.yolo(project.root / "theirs/best.onnx", date="2099-01-01T00:00:00")
    assert project.repro() >= {"train", "predict", "evaluate"}
    metrics = project.metrics()
    assert metrics["trained_on"] == "unknown" and metrics["threshold_from"] != "default"
    assert metrics["imported"]["may_have_learnt_in_test"] == metrics["photos"] > 0
    for text in (project.log, (project.root / "reports/line/report.html").read_text()):
        assert "trained elsewhere, and may have learnt from" in text
    compared = json.loads(project.aoi("compare", "HEAD", "--json", status=1).stdout)
    assert compared["datasets"]["line"]["verdict"] in ("worse", "more escapes")

    graphs.yolo(path, has_nms=True)
    assert "stale: theirs/best.onnx or the code" in project.aoi("status").stdout
    assert project.repro() == {"train", "predict", "evaluate"}
    path.unlink()  # the model folder has its own copy
    photo = project.raw / project.scans("test")[0]
    line = json.loads(project.aoi("inspect", "models/line", photo, "--json", status=None).stdout)
    assert line["model"] == project.metrics()["model_name"] != metrics["model_name"]

import json

import numpy as np
import pytest

import aoi
from tests.helpers import put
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


@pytest.mark.slow
def test_anomalibs_threshold_comes_from_vals_good_photos_or_is_its_own(empty, tmp_path):
    def photo(name, red):
        pixels = np.full((128, 128, 3), (90, 120, 60), np.uint8)
        pixels[40:60, 40:60] = 0, 0, red
        put(tmp_path / "photos", f"{name}-{red}.png", pixels)

    for n in range(5):
        photo("train/good/a", 5 + n), photo("val/good/b", 30 + n), photo("test/good/c", 25 + n)
        photo("test/defective/d", 100 + n)  # below anomalib's own threshold
    graphs.anomalib(empty.root / "model.onnx")
    settings = "--set=train.model=onnx", "--set=train.weights=model.onnx"
    empty.aoi("add", "line", tmp_path / "photos", "--task=anomalies", *settings)
    empty.repro()
    metrics = empty.metrics()
    assert metrics["threshold_from"] == "good" and 34 / 255 < metrics["threshold"] < 100 / 255
    assert (metrics["escapes"], metrics["false_calls"]) == (0, 0)
    model = aoi.load_model(empty.root / "models/line")
    assert not model.draws_heat_maps
    assert "no colour" in model.inspect(np.full((128, 128, 3), 90, np.uint8)).reason

    (empty.raw / "val/good/b-30.png").unlink()
    empty.repro()
    metrics = empty.metrics()
    assert (metrics["threshold_from"], metrics["threshold"], metrics["escapes"]) == (
        "given",
        0.5,
        5,
    )

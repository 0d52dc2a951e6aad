"""`aoi evaluate`, and a file of predictions as one side of `aoi compare`."""

import json

import numpy as np
import pytest
from faster_coco_eval import COCO, COCOeval_faster

SAME_KEYS = "map33", "map50", "f_score", "escapes", "false_calls", "bad_passed", "good_rejected"


def evaluate(project, predictions, *options):
    command = "evaluate", "line", "--predictions", predictions, "--json", *options
    return json.loads(project.aoi(*command).stdout)


def export(project, out, *options):
    project.aoi("export", "line", "--out", out, *options)
    return out


@pytest.mark.parametrize("format_name", ["coco", "yolo", "csv"])
def test_our_own_predictions_score_the_same_from_a_file_and_touch_nothing(
    project, tmp_path, format_name
):
    out, own = (
        export(project, tmp_path / "out", "--predictions", "--format", format_name),
        project.metrics(),
    )
    metrics = evaluate(project, out, "--threshold", own["threshold"])
    assert [metrics[key] for key in SAME_KEYS] == [own[key] for key in SAME_KEYS]
    assert project.sh("git", "status", "--porcelain") == "?? evaluations/\n"
    assert "Predictions from out" in (project.root / "evaluations/line/out/report.html").read_text()
    for sides in (("HEAD", out), (out, "HEAD"), (out,), (out, out)):
        command = "compare", *sides, "--threshold", own["threshold"], "--json"
        result = json.loads(project.aoi(*command).stdout)["datasets"]["line"]
        assert result["verdict"] == "no detectable change" and not result["newly_missed"]
        assert result["images"] == own["scans"]


def test_coco_results_score_as_faster_coco_eval_scores_them(project, tmp_path, rng):
    labels = (
        export(project, tmp_path / "labels", "--format=coco", "--split=test") / "annotations.json"
    )
    results = [
        {key: box[key] for key in ("image_id", "category_id")}
        | {"bbox": (box["bbox"] + rng.normal(0, 2, 4)).tolist(), "score": rng.random()}
        for box in json.loads(labels.read_text())["annotations"] * 2
        if rng.random() < 0.7
    ]
    (tmp_path / "tool").mkdir()
    (tmp_path / "tool/results.json").write_text(json.dumps(results))
    reference = COCO(str(labels))
    evaluation = COCOeval_faster(reference, reference.loadRes(results), "bbox")
    evaluation.params.recThrs = np.linspace(0, 1, 20001)  # so fine that it is the exact area
    evaluation.evaluate()
    evaluation.accumulate()
    precision = np.ma.masked_less(evaluation.eval["precision"][..., 0, -1], 0)
    metrics = evaluate(project, tmp_path / "tool/results.json")
    assert (
        0.1 < metrics["map50_95"] < metrics["map50"] < 1 and metrics["threshold_from"] == "default"
    )
    assert (metrics["map50"], metrics["map50_95"]) == pytest.approx(
        (precision[0].mean(), precision.mean()), abs=2e-4
    )


def test_no_report_and_no_file_of_the_users_is_replaced(project, tmp_path):
    image = project.scans("test")[0]
    for number in (1, 2):
        (tmp_path / "p.csv").write_text(
            f"image,label,x1,y1,x2,y2,score\n{image},open,1,1,9,9,0.{number}"
        )
        evaluate(project, tmp_path / "p.csv")
    assert len(list((project.root / "evaluations/line").iterdir())) == 2
    for out in ("reports/line", "reports/line/new", "data/raw/line/new", tmp_path):
        project.aoi("evaluate", "line", "--predictions", tmp_path / "p.csv", "--out", out, status=2)

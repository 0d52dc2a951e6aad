"""The task `components`, through the stages and commands."""

import json

import cv2
import numpy as np
import pytest

import aoi
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import XYXY
from aoi.pipeline.tasks.components import TASK as COMPONENTS
from tests.helpers import Folder, put


def inspect(project, path, status=0):
    return json.loads(project.aoi("inspect", "models/line", path, "--json", status=status).stdout)


def test_it_finds_and_names_parts_of_every_size(assembly):
    metrics = assembly.metrics()
    assert metrics["precision"] > 0.8 and metrics["recall"] > 0.8 and metrics["map50"] > 0.5
    assert 0 < metrics["large_parts"]["parts"] < metrics["parts"]
    assert assembly.table("labels")["verdict"].isna().all()
    assert assembly.table("inspections")["verdict"].eq("counted").all()


def test_inspect_agrees_with_predict_counts_by_class_and_does_not_fail_the_board(assembly):
    image = assembly.scans("test")[0]
    line = inspect(assembly, assembly.raw / image)
    calls = assembly.table("predictions").query(
        f"image == @image and score >= {assembly.metrics()['threshold']}"
    )
    calls = calls.drop_duplicates(XYXY)
    assert (
        line["verdict"] == "counted"
        and [d["box"] for d in line["detections"]] == calls[XYXY].values.tolist()
    )
    totals = (
        calls.assign(area=geometry.areas(calls[XYXY].values))
        .groupby("label")["area"]
        .agg(["count", "sum"])
    )
    assert {
        n: list(t.values()) for n, t in line["components"].items() if t["count"]
    } == totals.T.to_dict("list")


def test_a_chip_larger_than_a_tile_is_found_whole(assembly, tmp_path):
    image = assembly.scans("train")[0]
    boxes = assembly.table("boxes").query("image == @image")[XYXY].values
    chip = boxes[geometry.areas(boxes).argmax()]
    zoom = 700 / geometry.sizes(chip).max()
    photo = cv2.resize(cv2.imread(str(assembly.raw / image)), None, fx=zoom, fy=zoom)
    found = aoi.load_model(assembly.root / "models/line").inspect(photo[..., ::-1]).detections
    assert geometry.iou(np.array([each.box for each in found]), chip * zoom).max() > 0.6


@pytest.mark.parametrize("pixels", [np.zeros((1, 1), "u1"), np.full((40, 900), 4000, "u2")])
def test_a_tiny_or_blank_photo_is_an_error(assembly, tmp_path, pixels):
    line = inspect(assembly, put(tmp_path, "a.png", pixels), status=2)
    assert (line["verdict"], line["detections"]) == ("error", [])


def test_pasted_parts_are_labelled_and_cover_no_other(assembly):
    samples = assembly.table("synthetic")
    assert len(samples) == 6 and set(samples["source"]) <= set(assembly.scans("train"))
    for boxes in samples["boxes"]:
        corners = np.array([[box[key] for key in XYXY] for box in boxes])
        assert any(box["painted"] for box in boxes)
        assert len(geometry.overlapping(corners, corners)[0]) == len(corners)


@pytest.mark.parametrize(
    "switches",
    [[], ["validator=forest", "descriptor=kaze", "remove_background=false", "denoise=gaussian"]],
)
@pytest.mark.slow
def test_the_papers_pipeline_finds_large_parts_and_needs_no_pickle(assembly, tmp_path, switches):
    line = assembly.copy(tmp_path / "project")
    line.set(
        "train.model=classical", "train.steps=null", *(f"train.{switch}" for switch in switches)
    )
    line.stages("train", "predict", "evaluate")
    assert line.metrics()["large_parts"]["f_score"] > 0.5
    others = {path.name for path in (line.root / "models/line").iterdir() if path.suffix != ".onnx"}
    assert others == {"model.json", "learnt.txt"}


def test_an_export_reads_back_with_no_templates(assembly, tmp_path):
    assembly.aoi("export", "line", "--format=coco", "--out", tmp_path / "out")
    boxes = assembly.table("boxes")
    back = Folder(tmp_path / "out", task=COMPONENTS, classes=sorted(set(boxes["label"])))
    assert not back.errors and sorted(row[1:] for row in back.boxes) == sorted(
        map(tuple, boxes[["label", *XYXY]].values)
    )

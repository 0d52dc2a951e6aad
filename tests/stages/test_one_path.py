"""The report describes the line: every way to inspect an image gives the same answer."""

import json

import cv2
import numpy as np
import pandas as pd
import pytest

import aoi
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.station.line_model import LineModel, Product
from aoi.pipeline.tasks.defects.registration.template import read_template
from aoi.pipeline.tasks.defects.templates.tone import dark_copper_odds
from aoi.project.adding.add import add_folder
from aoi.project.code.fingerprints import STAGES
from tests.defects.test_tone_and_scale import board, picture
from tests.station.stations import judge, station_in


def assert_one_answer(project, tmp_path):
    """Compares the tables with the API, the command and a station, on some of each verdict."""
    folder, predictions = project.root / "models/line", project.table("predictions")
    model = aoi.load_model(folder)
    stored = project.table("inspections").merge(project.table("images"), on="image")
    stored = stored.groupby("verdict").tail(4)
    product = Product([str(project.raw)] if model.task == "defects" else [])
    with station_in(tmp_path / "store", LineModel(folder, product)) as station:
        for row in stored.itertuples():
            path = project.raw / row.image
            template = None if pd.isna(row.template) else project.raw / row.template
            result = model.inspect(path, template)
            assert (result.verdict, result.score) == (row.verdict, pytest.approx(row.score))
            assert result.reason == (None if pd.isna(row.reason) else row.reason)
            table = predictions[predictions["image"] == row.image]
            assert sorted(table[["label", *geometry.XYXY]].itertuples(index=False)) == sorted(
                (each.label, *each.box) for each in result.predictions
            )
            options = ["--template", template] if template else []
            printed = project.aoi("inspect", folder, path, "--json", *options, status=None).stdout
            judged = judge(station, path.read_bytes(), path.name, template=template).result
            apart = dict.fromkeys(("image", "time", "template"))
            assert json.loads(printed) | apart == result.to_dict() | apart
            assert judged.to_dict() | apart == result.to_dict() | apart
    return stored


@pytest.mark.parametrize("fixture", ["trained", "bottling", "assembly", "modules"])
def test_the_tables_the_api_the_command_and_a_station_agree(fixture, request, tmp_path):
    stored = assert_one_answer(request.getfixturevalue(fixture), tmp_path)
    assert set(stored["verdict"]) == ({"counted"} if fixture == "assembly" else {"pass", "fail"})


def test_they_agree_on_a_template_that_hints_at_the_wrong_tone(empty, tmp_path):
    """A plane with one bent gap in it looks more like one bright trace."""
    plane = np.full((700, 800), 1, np.uint8)
    cv2.polylines(plane, [np.array([(0, 200), (300, 200), (500, 400), (500, 700)])], False, 0, 30)
    plane[60:140] = 0
    plane[96:106] = 1
    cut = plane.copy()
    cut[96:106, 640:652] = 0
    assert -2 < dark_copper_odds(read_template(picture(plane > 0))) < -0.2
    source, rows = tmp_path / "source", ["image,template,split"]
    source.mkdir()
    designs = [(*board(seed), [1, 5, 2], split) for seed, split in enumerate(["train", "val"])]
    designs.append((plane > 0, cut > 0, np.array([[632, 88, 660, 114]]), [1], "test"))
    for number, (layout, faulty, boxes, classes, split) in enumerate(designs):
        cv2.imwrite(str(source / f"{number}_temp.png"), picture(layout))
        cv2.imwrite(str(source / f"{number}_test.png"), picture(faulty))
        np.savetxt(source / f"{number}_test.txt", np.column_stack([boxes, classes]), "%d")
        rows.append(f"{number}_test.png,{number}_temp.png,{split}")
    (source / "manifest.csv").write_text("\n".join(rows))
    settings = ["train.model=image-processing", "synthesize.tiles=0"]
    add_folder(empty.root, "line", source, "defects", settings)
    empty.stages("check", *STAGES)
    assert len(assert_one_answer(empty, tmp_path)) == 3
    result = aoi.load_model(empty.root / "models/line").inspect(source / "2_test.png")
    assert [call.label for call in result.detections] == ["open"] and "--copper" in result.reason

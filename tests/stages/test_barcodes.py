"""A line with a Data Matrix above its printed code, through the stages, the command and the API."""

import json

import cv2
import pytest

import aoi
from aoi.pipeline.tasks.codes.models.spotter.runner import SpotterRunner
from aoi.pipeline.tasks.codes.simulation import BottleLine
from aoi.pipeline.tasks.codes.simulation.data_matrix import SYMBOL_FAULTS, with_data_matrix
from tests.conftest import reproduced
from tests.helpers import put

pytestmark = pytest.mark.slow
LINE = BottleLine(days=5, frames_per_day=9, defective=0)
FRAME = next(LINE.frames())  # one that is trained on, so that a short training passes its print
TEXT = "(01)09506000134352(11)260302(10)T3a"


class LineWithSymbols:
    """Its only defective frames have sound print."""

    def write(self, folder):
        for number, frame in enumerate(LINE.frames()):
            fault = SYMBOL_FAULTS[number // 9] if number % 9 == 4 else None
            name = f"{'defective' if fault else 'good'}/{frame.taken:%Y-%m-%d_%H%M%S}.png"
            put(folder, name, with_data_matrix(frame, fault))


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    settings = ["train.preset=quick", "train.steps=400"]
    return reproduced(tmp_path_factory, "codes", LineWithSymbols(), settings, name="barcodes")


@pytest.fixture(scope="module")
def model(project):
    return aoi.load_model(project.root / "models/line")


def test_the_tables_and_the_report_have_the_barcodes(project):
    frames = project.table("inspections").set_index("image")
    is_bad = frames.index.str.startswith("defective")
    assert frames["reason"][is_bad].str.contains("the Data Matrix").all()
    assert frames["barcodes"][~is_bad].str.startswith("[(01)09506000134352(11)2603").all()
    assert project.metrics()["defects"] and project.metrics()["omission_rate"] == 0
    assert project.metrics()["val"]["escapes"] == 0 < project.metrics()["val"]["defects"]
    report = (project.root / "reports/line/report.html").read_text()
    assert "its production date is in line 1" in report and "its lot is in line 2" in report


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("absent", "is missing or cannot be decoded"),
        ("wrecked", "is missing or cannot be decoded"),
        ("other date", "but line 1 reads 20260302"),
        ("other lot", "has the lot T3b, but line 2 reads 00:00T3a"),
        ("other product", "has the GTIN 04012345678901 where good frames have 09506000134352"),
    ],
)
def test_a_faulty_symbol_fails_a_frame_whose_print_is_sound(model, fault, said):
    result = model.inspect(with_data_matrix(FRAME, fault))
    assert (result.verdict, result.score) == ("fail", 1) and result.reason.endswith(said)
    (call,) = result.detections
    assert call.box[1] < FRAME.code[1] - 62 < call.box[3] < FRAME.code[3]


def test_a_symbol_fails_print_so_good_that_it_has_no_prediction(model, monkeypatch):
    monkeypatch.setattr(SpotterRunner, "score", lambda *_: 0.0)
    assert model.inspect(with_data_matrix(FRAME)).predictions == ()
    for fault, expect in ("absent", None), (None, "[other]"):
        result = model.inspect(with_data_matrix(FRAME, fault), expect=expect)
        assert result.verdict == "fail" and [call.score for call in result.predictions] == [1]


def test_the_contents_are_given_and_can_be_expected(project, model, tmp_path):
    path = put(tmp_path, "a.bmp", with_data_matrix(FRAME))
    line = json.loads(project.aoi("inspect", "models/line", path, "--json").stdout)
    assert line["barcodes"] == [{"format": "Data Matrix", "text": TEXT}]
    assert model.inspect(cv2.imread(str(path))).barcodes[0].text == TEXT
    for expect in f"{FRAME.text}|[{TEXT}]", "[(10)T3a]":
        assert model.inspect(path, expect=expect).verdict == "pass"
    said = project.aoi("inspect", "models/line", path, "--expect=[(10)T3c]", status=1).stdout
    assert f"the barcode reads {TEXT} where (10)T3c is expected" in said


@pytest.mark.parametrize("is_checked", [True, False])
def test_a_model_that_does_not_read_checks_the_symbol_unless_told_not_to(
    project, tmp_path, is_checked
):
    project = project.copy(tmp_path / "project")
    project.set("train.model=ink-count", "train.steps=null", f"train.barcodes={is_checked}")
    project.stages("train")
    result = aoi.load_model(project.root / "models/line").inspect(FRAME.pixels)
    assert result.barcodes == (() if is_checked else None)
    assert ("Data Matrix is missing" in (result.reason or "")) == is_checked

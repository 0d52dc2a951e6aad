"""The task anomalies from a raw folder to verdicts, on one small simulated line."""

import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
from scipy import stats

import aoi
from aoi.pipeline.inference.baseline import DriftBaseline
from aoi.pipeline.networks import pretrained
from aoi.pipeline.schema.model_manifest import read_model_manifest
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.anomalies import TASK
from aoi.pipeline.tasks.anomalies.simulation import FAULTS, ModuleLine
from aoi.project import params_file
from tests.helpers import MODULE_LINE as LINE
from tests.helpers import put


def moved(photo, turn=0, shift=(0, 0), scale=1):
    affine = cv2.getRotationMatrix2D((320, 240), turn, scale) + np.c_[np.zeros((2, 2)), shift]
    return cv2.warpAffine(photo, affine, (640, 480), borderMode=cv2.BORDER_REPLICATE)


@pytest.fixture(scope="module")
def line(modules):
    modules.model = aoi.load_model(modules.root / "models/line")
    return modules


def test_it_learns_from_good_photos_alone_and_says_what_it_vouches_for(line):
    metrics = line.metrics()
    assert (metrics["auroc"], metrics["escapes"], metrics["false_calls"]) == (1, 0, 0)
    assert metrics["by_kind"] == {kind: {"photos": 1, "escapes": 0, "auroc": 1} for kind in FAULTS}
    basis = metrics["calibration"]
    rejected, vouched = basis["good_left_out_rejected"], basis["vouched_false_reject_rate"]
    assert basis["good_left_out"] == 20
    assert vouched == pytest.approx(stats.binomtest(rejected, 20).proportion_ci().high, abs=1e-5)
    usual = DriftBaseline.of_model(read_model_manifest(line.root / "models/line"))
    assert (usual.images, usual.rejects) == (20, rejected) and usual.score[0] < 0.5 < usual.score[1]
    page = (line.root / "reports/line/report.html").read_text()
    assert f"{vouched:.2%}" in page and page.count('alt="heat map"') == 2
    assert "Defective, and failed" in page and "Good, and passed" in page
    assert "train/good/empty.jpg shows something" in line.said and "train/good/empty.jpg" in page


def test_an_absent_misplaced_or_other_part_never_passes(line):
    good = LINE.photo(50)
    for name, photo, labels in [
        ("bare mat", LINE.photo(51, "absent"), {"no part"}),
        ("dark", good * 0 + np.uint8([9, 0, 0]), {"no part"}),
        ("other design", ModuleLine(design=1).photo(52), {"no part"}),
        ("mirrored", good[::-1], {"no part"}),
        ("quarter turn", moved(good, turn=90), {"misplaced"}),
        ("shifted", moved(good, shift=(90, 0)), {"misplaced"}),
        ("smaller", moved(good, scale=0.9), {"misplaced"}),
        ("cut off", moved(good, shift=(260, 0)), {"misplaced", "no part"}),
        ("blurred", cv2.blur(good, (9, 9)), {"defective", "no part"}),
        ("other colour", good[..., ::-1], {"defective"}),
    ]:
        result = line.model.inspect(photo[..., ::-1])
        assert result.verdict == "fail" and result.detections[0].label in labels, name


def test_a_photo_of_another_size_or_without_colour_is_told_so(line):
    good = LINE.photo(50)[..., ::-1]
    for photo, reason in [
        (good[200:270, 300:370], "size 70 x 70 px, but the model learnt photos of 640 x 480"),
        (good[:, 180:460], "size 280 x 480"),
        (good[::2, ::2], "size 320 x 240"),
        (good[..., 1], "no colour"),
        (good * 0, "no colour"),
    ]:
        result = line.model.inspect(np.ascontiguousarray(photo))
        assert (result.verdict, result.detections) == ("error", ()) and reason in result.reason


def test_add_and_the_report_say_what_the_product_is_and_how_small_a_fault_shows(line, empty):
    said = empty.aoi("add", "line", line.raw, "--task", "anomalies", "--set=train.side=320").stdout
    page = (line.root / "reports/line/report.html").read_text()
    assert "a rigid part" in said and "a rigid part" in page
    smallest = line.metrics()["calibration"]["smallest_spot"]
    assert smallest < 40 and f"{smallest} px" in page and "show from about 16 px" in said
    spotted = cv2.circle(LINE.photo(50), (330, 215), smallest // 2 + 1, (255,) * 3, cv2.FILLED)
    assert line.model.inspect(spotted[..., ::-1]).verdict == "fail"


def test_a_model_of_the_release_before_dinov2_gives_the_answers_that_it_gave():
    """The release wrote it, from a ResNet18 that was cut to 24 channels to keep the files small."""
    stored = Path(__file__).parents[1] / "stored/2-anomalies"
    model = aoi.load_model(stored / "model")
    for name, answer in json.loads((stored / "answers.json").read_text()).items():
        result = model.inspect(stored / name)
        assert (result.verdict, result.model) == (answer["verdict"], answer["model"])
        assert result.score == pytest.approx(answer["score"], abs=2e-3)
        calls = [
            (call["label"], pytest.approx(call["box"], abs=1)) for call in answer["detections"]
        ]
        assert [(call.label, list(call.box)) for call in result.detections] == calls
    assert params_file.read_datasets(stored)["line"].train.side == 160


def test_dust_exposure_size_and_the_lines_own_turns_are_no_fault(line):
    good = LINE.photo(50)
    dusty, is_mat = good.copy(), cv2.erode((good.argmax(2) == 1).astype("u1"), np.ones((17, 17)))
    dusty[(is_mat > 0) & (np.indices(is_mat.shape) % 31 < 4).all(0)] = 230
    larger = cv2.resize(good, None, fx=1.5, fy=1.5)
    for photo in dusty, (good * 0.8).astype("u1"), larger, moved(good, turn=182, shift=(6, -5)):
        assert line.model.inspect(photo[..., ::-1]).verdict == "pass"


def test_the_box_and_the_heat_map_show_the_fault_on_an_upside_down_board(line, tmp_path):
    photo = cv2.circle(LINE.photo(51), (400, 190), 12, (255, 255, 255), cv2.FILLED)
    path = put(tmp_path, "blob.png", cv2.resize(photo, None, fx=5, fy=5))  # which is halved
    options = "--json", "--heat-maps", tmp_path / "heat"
    answer = json.loads(line.aoi("inspect", "models/line", path, *options, status=1).stdout)
    x1, y1, x2, y2 = np.divide(answer["detections"][0]["box"], 5)
    assert x1 < 400 < x2 < x1 + 100 and y1 < 190 < y2 < y1 + 100
    _, heat, golden = np.array_split(cv2.imread(answer["heat_map"]).astype(int), 3, axis=1)
    assert (heat[..., 2] - heat[..., 1] > 100).sum() > (golden[..., 2] - golden[..., 1] > 100).sum()

    picture = TASK.reviewing.with_model(line.root / "models/line").picture([photo])
    panels = cv2.imdecode(np.frombuffer(picture, "u1"), cv2.IMREAD_COLOR).astype(int)
    plain, hot, golden = (panels[190, 400 + number * 656] for number in range(3))
    assert plain.min() > 240 and hot[2] - hot[0] > 100 and golden.min() < 200


def test_inspection_needs_only_the_small_install(line):
    script = (
        "import sys, aoi; print(aoi.load_model('models/line').inspect(sys.argv[1]).verdict,"
        "{'torch', 'scipy', 'pandas', 'pyarrow', 'onnx', 'huggingface_hub'} & sys.modules.keys())"
    )
    command = [sys.executable, "-c", script, line.raw / "test/good/000.jpg"]
    assert subprocess.check_output(command, cwd=line.root, text=True) == "pass set()\n"


def test_weights_are_checked_and_a_plant_with_no_internet_is_told_what_to_do(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="is damaged, or is not DINOv2"):
        pretrained.DINOV2.read(str(put(tmp_path, "model.safetensors", b"other weights")))

    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(pretrained, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(pretrained, "hf_hub_download", offline)
    with pytest.raises(InputError, match=r"set train\.weights"):
        pretrained.DINOV2.read(None)

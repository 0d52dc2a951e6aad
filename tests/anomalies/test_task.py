"""The task anomalies from a raw folder to verdicts, on one small simulated line."""

import json
import subprocess
import sys

import cv2
import numpy as np
import pytest
from scipy import stats

import aoi
from aoi.pipeline.inference.baseline import DriftBaseline
from aoi.pipeline.networks import resnet
from aoi.pipeline.schema.model_manifest import read_model_manifest
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.anomalies import TASK
from aoi.pipeline.tasks.anomalies.simulation import FAULTS, ModuleLine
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
        ("black", good * 0, {"no part"}),
        ("sliver", good[200:270, 300:370], {"no part"}),
        ("other design", ModuleLine(design=1).photo(52), {"no part"}),
        ("mirrored", good[::-1], {"no part"}),
        ("quarter turn", moved(good, turn=90), {"misplaced"}),
        ("shifted", moved(good, shift=(90, 0)), {"misplaced"}),
        ("smaller", moved(good, scale=0.9), {"misplaced"}),
        ("cut off", good[:, 180:460], {"misplaced", "no part"}),
        ("blurred", cv2.blur(good, (9, 9)), {"defective", "no part"}),
        ("other colour", good[..., ::-1], {"defective"}),
    ]:
        result = line.model.inspect(photo[..., ::-1])
        assert result.verdict == "fail" and result.detections[0].label in labels, name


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
    with pytest.raises(InputError, match="is damaged, or is not ResNet18"):
        resnet.read_weights(str(put(tmp_path, "model.safetensors", b"other weights")))

    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr(resnet, "try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr(resnet, "hf_hub_download", offline)
    with pytest.raises(InputError, match=r"set train\.weights"):
        resnet.read_weights(None)

import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
from click.testing import CliRunner

from aoi.commands.cli import main
from aoi.pipeline.inference import drawing
from aoi.pipeline.inference.result import Detection, Result

STORED = Path(__file__).with_name("stored") / "1"
GREY = 128


def inspect(*arguments):
    done = CliRunner().invoke(main, ["inspect", *map(str, arguments), "--json"])
    return done.exit_code, [json.loads(line) for line in done.stdout.splitlines()]


def is_coloured(pixels):
    return np.ptp(pixels.astype(int), axis=-1) > 80


@pytest.mark.parametrize(
    ("task", "image", "options"),
    [
        ("defects", "scan.png", ["--template", STORED / "template.png"]),
        ("codes", "frame.jpg", []),
        ("components", "photo.jpg", []),
    ],
)
def test_each_call_is_outlined_where_the_json_line_says(task, image, options, tmp_path):
    _, (line,) = inspect(STORED / "models" / task, STORED / image, *options, "--draw", tmp_path)
    before, after = cv2.imread(STORED / image), cv2.imread(line["drawing"])
    assert line["detections"] and len(after) > len(before)
    for call in line["detections"]:
        x1, y1, x2, _ = map(round, call["box"])
        above = np.s_[max(y1 - 2, 0), x1:x2]
        assert np.abs(after[above].astype(int) - before[above]).max(1).mean() > 40


def test_images_of_one_name_keep_their_drawings_and_an_unreadable_one_gets_none(tmp_path):
    images = [tmp_path / folder / "frame.jpg" for folder in "abc"]
    for image in images:
        image.parent.mkdir()
        shutil.copy(STORED / "frame.jpg", image)
    images[2].write_bytes(b"no image")
    status, lines = inspect(STORED / "models/codes", *images, "--draw", tmp_path / "a")
    assert status == 2 and [line["verdict"] for line in lines] == ["fail", "fail", "error"]
    assert len({line.get("drawing") for line in lines}) == 3 and "drawing" not in lines[2]
    assert images[0].read_bytes() == (STORED / "frame.jpg").read_bytes()


def test_a_box_is_drawn_around_its_fault_and_shrinks_with_a_large_image(monkeypatch):
    monkeypatch.setattr(drawing, "_MOST_PIXELS", 500 * 400)
    result = Result(None, "fail", 1, (Detection("Kurzschluß 短路", 1, (600, 400, 640, 480)),))
    coloured = is_coloured(drawing.draw_result(np.full((800, 1000), GREY, np.uint8), result))
    assert coloured[200:240, 298].all() and coloured[242, 300:320].all()
    assert not coloured[200:240, 300:320].any() and not coloured[:170].any()


@pytest.mark.parametrize("size", [(1, 1), (8, 5000), (5000, 8)])
def test_an_image_of_any_shape_shows_its_verdict(size):
    result = Result(None, "error", 1, (Detection("open", 1, (0, 0, 1, 1)),), reason="why " * 60)
    picture = drawing.draw_result(np.full(size, GREY, np.uint8), result)
    assert (picture[size[0] :] > 200).all(axis=-1).sum() > 500  # white letters

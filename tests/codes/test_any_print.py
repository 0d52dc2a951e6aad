"""Solid type, arcs, colour and other scripts, by `aoi read` and on a line."""

import json
from functools import cache
from pathlib import Path

import cv2
import matplotlib
import numpy as np
import pytest
import zxingcpp
from click.testing import CliRunner
from PIL import Image, ImageDraw, ImageFont

import aoi
from aoi.commands.cli import main
from aoi.pipeline.tasks.codes.pattern import stated_text
from aoi.pipeline.tasks.codes.reader.learning import learn_style
from aoi.pipeline.tasks.codes.reader.networks import DETECTOR, RECOGNISER, shipped_networks
from aoi.pipeline.tasks.codes.reader.reading import CodeReader
from aoi.pipeline.tasks.codes.reader.verification import faults_of

FONTS = Path(matplotlib.get_data_path()) / "fonts/ttf"
CODE = "MFG 15.09.2024|L 308691 MW"


def printed(text, font="DejaVuSerif-Bold", leading=36, seed=0):
    """Dark type, a little turned and noisy."""
    picture, rng = Image.new("L", (420, 260), 200), np.random.default_rng(seed)
    face = ImageFont.truetype(FONTS / f"{font}.ttf", 28)
    for row, line in enumerate(text.split("|")):
        ImageDraw.Draw(picture).text((70, 70 + leading * row), line, 40, face)
    turn = cv2.getRotationMatrix2D((210, 130), rng.uniform(-2, 2), 1)
    pixels = cv2.warpAffine(np.array(picture), turn, picture.size, borderValue=200)
    return (pixels + rng.normal(0, 2, pixels.shape)).astype(np.uint8)


def faults(reader, pixels, expect=None):
    return faults_of(reader.read(pixels), [stated_text(expect)] if expect else [])


def lines_of(image):
    return "|".join(aoi.read_code(image).text).replace(" ", "")


@cache
def bold_style():
    return learn_style([printed(CODE, seed=seed) for seed in range(3)])


@pytest.mark.parametrize(("font", "turns"), [("DejaVuSans-BoldOblique", 0), ("STIXGeneral", 1)])
def test_type_is_read_with_no_training(font, turns):
    assert lines_of(np.rot90(printed(CODE, font), turns)) == CODE.replace(" ", "")


def test_red_on_a_green_that_is_as_bright():
    ink = (200 - printed("LOT 4471")[..., None].astype(float)) / 160
    assert lines_of((ink * (230, 40, 60) + (1 - ink) * (30, 142, 60)).astype("uint8")) == "LOT4471"


def test_an_arc_is_one_line():
    y, x = np.indices((260, 420), np.float32)
    radius, angle = np.hypot(x - 210, 260 - y), np.arctan2(x - 210, 260 - y)
    flat = printed("08.03.2026 0821", "DejaVuSansMono")
    arc = cv2.remap(flat, 197 + 170 * angle, 256 - radius, 1, borderValue=200)
    assert lines_of(arc) == "08.03.20260821"


def test_the_command_gives_text_and_barcodes_and_goes_on_after_a_bad_file(tmp_path):
    frame = printed("LOT 4471")
    symbol = zxingcpp.create_barcode("4471", zxingcpp.BarcodeFormat.DataMatrix).to_image(scale=6)
    frame[-symbol.shape[0] :, -symbol.shape[1] :] = symbol
    code, blank, bad = (str(tmp_path / name) for name in ("code.png", "blank.png", "bad.png"))
    cv2.imwrite(code, frame), cv2.imwrite(blank, printed("")), Path(bad).write_text("no image")
    said = CliRunner().invoke(main, ["read", bad, code, "--json"])
    first, second = map(json.loads, said.stdout.splitlines())
    assert said.exit_code == 2 and bad in first["error"] and bad in said.stderr
    barcodes = [{"format": "Data Matrix", "text": "4471"}]
    assert second == {"image": code, "text": ["LOT 4471"], "barcodes": barcodes}
    said = CliRunner().invoke(main, ["read", blank])
    assert (said.exit_code, said.stdout) == (1, f"{blank}: no code\n")


@pytest.mark.parametrize("shape", [(1, 1), (3, 900), (40, 12)])
def test_a_sliver_has_no_code(shape, rng):
    assert aoi.read_code(rng.integers(0, 256, shape, np.uint8)).text == ()


def test_known_type_is_verified_without_the_slow_networks():
    quick = {k: v for k, v in shipped_networks().items() if k not in (DETECTOR, RECOGNISER)}
    later = "MFG 21.05.2024|L 308691 MW"
    assert bold_style().needs_recogniser
    assert not faults(CodeReader(quick, bold_style()), printed(CODE, seed=9), CODE)
    assert not faults(CodeReader(shipped_networks(), bold_style()), printed(later), later)


def test_a_digit_that_good_frames_lacked_is_not_taken_for_one_that_they_had():
    style = learn_style([printed("EXP 16.09.2024", "DejaVuSans-Bold", seed=n) for n in range(3)])
    reader = CodeReader(shipped_networks(), style)
    for day in "15", "18":
        frame = printed(f"EXP {day}.09.2024", "DejaVuSans-Bold")
        assert not faults(reader, frame, f"EXP {day}.09.2024")
        assert faults(reader, frame, "EXP 16.09.2024")


def test_a_line_far_below_the_other_is_part_of_the_code():
    frames = [printed("22 08 2025|22 08 2026", "DejaVuSans", 95, seed) for seed in range(3)]
    reader = CodeReader(shipped_networks(), learn_style(frames[:2]))
    assert not faults(reader, frames[2]) and faults(reader, printed("22 08 2025", "DejaVuSans"))


def test_a_character_of_another_script_is_a_fixed_mark():
    def dated(day, bar=True):
        pixels = cv2.rectangle(
            printed(f"03 {day}    12", "DejaVuSans"), (156, 75), (172, 97), 40, 2
        )
        return cv2.line(pixels, (156, 86), (172, 86), 40, 2) if bar else pixels

    style = learn_style([dated("08"), dated("12")])
    assert style.describe().startswith("9999日99,")
    reader = CodeReader(shipped_networks(), style)
    assert not faults(reader, dated("21"), "0321日12") and faults(reader, dated("21"), "0327日12")
    assert faults(reader, printed("03 218  12", "DejaVuSans"))


def test_a_given_text_teaches_a_character_that_the_networks_misread():
    frames, meant = (
        [printed("LOT 47V1 2028", "DejaVuSans", seed=n) for n in range(3)],
        "LOT47Y12028",
    )
    reader = CodeReader(shipped_networks(), learn_style(frames[:2], texts=[meant, meant]))
    assert not faults(reader, frames[2], meant)
    stranger = CodeReader(shipped_networks(), learn_style(frames[:2], texts=["ABC12345678"] * 2))
    assert not faults(stranger, frames[2], "LOT47V12028")

"""Simulated photos of a board with solder mask and legend, against its Gerber files."""

import cv2
import numpy as np
import pytest

from aoi.api.model import Model
from aoi.pipeline.catalog.cad_package import member_files
from aoi.pipeline.tasks.defects.cad.fitting import draw_for
from aoi.pipeline.tasks.defects.inspector import ScanInspector
from tests.defects.conftest import rules  # noqa: F401
from tests.defects.test_copper import Blind
from tests.gerbers import HOLE, PAD, SIDE, TRACE, Board, at, gerber, scan_of, write

BOARD, PER_MM = Board.random(1), 12
LEGEND = [((3, 12.5), (40, 12.5)), ((20.5, 2), (20.5, 30))]
PENS = f"%ADD11R,{PAD}X{PAD}*%\n%ADD12C,{PAD}*%\n"
FILES = {
    "b.gtl": BOARD.layer(),
    "b.drl": BOARD.drills(),
    "b.gts": gerber(
        "%TF.FilePolarity,Negative*%\n"
        + PENS
        + "".join(f"D11*\n{at(*a)}D03*\nD12*\n{at(*b)}D03*\n" for a, _, b in BOARD.traces)
    ),
    "b.gto": gerber(
        "%ADD10C,0.4*%\nG01*\nD10*\n" + "".join(f"{at(*a)}D02*\n{at(*b)}D01*\n" for a, b in LEGEND)
    ),
}
GREEN, BLUE = ((5, 85, 60), (5, 115, 80)), ((15, 40, 110), (25, 60, 150))  # substrate and copper
# A trace whose second leg is long enough to be cut clear of its pads and of the legend.
_, BEND, END = max(BOARD.traces[:2], key=lambda trace: np.hypot(*np.subtract(*trace[1:])))
CUT = np.add(END, 1.7 * np.subtract(BEND, END) / np.hypot(*np.subtract(BEND, END)))


def px(point):
    return round(point[0] * PER_MM - 0.5), round((SIDE[1] - point[1]) * PER_MM - 0.5)


def photo_of(copper=None, colours=GREEN, legend=True, blur=0.9, change=None):
    """Hand-held and unevenly lit, with tinned pads of any brightness."""
    rng = np.random.default_rng(0)
    copper = BOARD.copper(PER_MM) if copper is None else copper
    photo = np.array(colours, np.float32)[copper.astype(int)]
    for ends in LEGEND * legend:
        cv2.line(photo, *map(px, ends), (215, 230, 235), 4)
    for start, _, end in BOARD.traces:
        corners = (px(np.add(start, step)) for step in (-PAD / 2 + 0.04, PAD / 2 - 0.04))
        cv2.rectangle(photo, *corners, (rng.uniform(90, 230),) * 3, cv2.FILLED)
        for diameter, grey in ((PAD, rng.uniform(90, 230)), (HOLE, 30)):
            cv2.circle(photo, px(end), int(diameter / 2 * PER_MM), (grey,) * 3, cv2.FILLED)
    if change:
        change(photo)
    matrix = np.array([[1.04, 0.05, 30], [-0.03, 1.05, 50], [4e-5, 6e-5, 1]])
    photo = cv2.warpPerspective(photo, matrix, (680, 540), borderValue=colours[0])
    photo = cv2.GaussianBlur(photo, (0, 0), blur) * np.linspace(0.8, 1.1, 680)[:, None]
    return (photo + rng.normal(0, 1.5, photo.shape)).clip(0, 255).astype(np.uint8)


@pytest.fixture(scope="module")
def cad(tmp_path_factory):
    return write(tmp_path_factory.mktemp("cad"), FILES) / "b.gtl"


@pytest.fixture
def model(rules):  # noqa: F811
    return Model(ScanInspector(rules().manifest, Blind()))


@pytest.mark.parametrize("colours", [GREEN, BLUE])
def test_a_good_board_passes_and_says_what_its_legend_hides(model, cad, colours):
    result = model.inspect(photo_of(colours=colours), cad)
    assert (result.verdict, result.detections) == ("pass", ())
    assert 0.005 < result.to_dict()["not_seen"] < 0.1


def test_the_photo_decides_which_layers_the_board_has(cad):
    assert draw_for(photo_of(), cad).notes()["finish"] == ["solder mask", "legend"]
    assert draw_for(photo_of(legend=False), cad).notes()["finish"] == ["solder mask"]
    assert draw_for(scan_of(BOARD.copper(PER_MM)), cad).notes()["finish"] == []
    assert {path.name for path in member_files(cad)} == set(FILES)


def test_an_open_under_the_mask_is_named_and_measured(model, cad):
    copper = cv2.circle(BOARD.copper(PER_MM).view(np.uint8), px(CUT), 6, 0, cv2.FILLED)
    (call,) = model.inspect(photo_of(copper), cad).to_dict()["detections"]
    assert call["label"] == "open"
    assert call["size_mm"] == pytest.approx([TRACE + 0.25] * 2, abs=0.35)


@pytest.mark.parametrize("is_solder", [False, True])
def test_a_short_is_found_under_the_mask_or_between_pads(model, cad, is_solder):
    ends = px(BOARD.traces[0][2]), px(BOARD.traces[6][0])
    if is_solder:
        photo = photo_of(change=lambda photo: cv2.line(photo, *ends, (170,) * 3, 4))
    else:
        photo = photo_of(cv2.line(BOARD.copper(PER_MM).view(np.uint8), *ends, 1, 4))
    assert model.inspect(photo, cad).detections[0].label == "short"


def test_a_trace_that_is_gone_is_not_learnt_as_light(model, cad):
    copper = Board(BOARD.traces[1:]).copper(PER_MM)
    assert model.inspect(photo_of(copper), cad).verdict == "fail"


def test_stray_ink_is_one_unexplained_call(model, cad):
    photo = photo_of(
        change=lambda photo: cv2.putText(photo, "47", (277, 220), 0, 0.4, (230,) * 3, 2)
    )
    assert [call.label for call in model.inspect(photo, cad).detections] == ["unexplained"]


@pytest.mark.parametrize("spoilt", [{"blur": 3.5}, {"colours": ((5, 85, 60), (5, 86, 60))}])
def test_copper_that_does_not_show_clearly_is_an_error(model, cad, spoilt):
    assert model.inspect(photo_of(**spoilt), cad).verdict == "error"


def test_a_second_board_in_the_photo_is_an_error(model, cad):
    result = model.inspect(np.hstack([photo_of(), photo_of()[::-1, ::-1]]), cad)
    assert result.verdict == "error" and "second board" in result.reason

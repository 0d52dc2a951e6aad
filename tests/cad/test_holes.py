"""Drill files as CAD programs write them give the board's holes, on their pads."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from aoi.commands import align
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.design import read_design
from aoi.pipeline.tasks.defects.cad.excellon import read_excellon
from aoi.pipeline.tasks.defects.cad.shapes import Artwork
from tests.gerbers import HOLE, Board, scan_of, write

BOARD = Board.random(0)
CENTRES = np.array([trace[-1] for trace in BOARD.traces])
INCH_TOOL = f"C{HOLE / 25.4:.4f}"
METRIC = f"M48\nMETRIC\nT1C{HOLE}\n%\nT1\n"


def holes(pattern, scale=1.0, shift=(0, 0), centres=CENTRES):
    lines = (f"X{x:{pattern}}Y{y:{pattern}}\n" for x, y in (centres + shift) * scale)
    return "".join(lines) + "M30\n"


def without_trailing_zeros(text):
    lines = (line[1:].split("Y") for line in text.split()[:-1])
    return "".join(f"X{x.rstrip('0')}Y{y.rstrip('0')}\n" for x, y in lines) + "M30\n"


ALLEGRO = (
    ";LEADER: 12\n;HEADER:\n;CODE  : ASCII\n"
    ";   Holesize 1. = 35.433 Tolerance = +0.000000/-0.000000 PLATED MILS Quantity = 36\n%\nG90\n"
)
KICAD = "M48\n; FORMAT={3:3/ absolute / metric / suppress leading zeros}\nFMAT,2\nMETRIC,TZ\n"
FILES = {
    "kicad": f"{KICAD}T1C{HOLE}\n%\nG90\nG05\nT1\n{holes('.0f', 1e3)}",
    "altium": f"M48\n;FILE_FORMAT=2:5\nINCH,LZ\nT1F00S00{INCH_TOOL}\n%\nT01\n"
    + without_trailing_zeros(holes("07.0f", 1e5 / 25.4)),
    "allegro": ALLEGRO + holes("08.0f", 1e5 / 25.4),
    "pads": f"%\nT1{INCH_TOOL}F0S0\n" + without_trailing_zeros(holes("06.0f", 1e4 / 25.4)),
    "metric-with-no-format": METRIC + holes(".0f", 1e4),
    "inches-with-no-format": f"M48\nINCH\nT1{INCH_TOOL}\n%\nT1\n{holes('.0f', 1e3 / 25.4)}",
    "no-unit": f"T1C{HOLE}\n{holes('.3f')}",
    "cr": BOARD.drills().replace("\n", "\r"),
    "crlf": BOARD.drills().replace("\n", "\r\n") + "\x1a",
    "incremental": f"{METRIC}G91\n{holes('.4f', centres=np.diff(CENTRES, axis=0, prepend=0))}",
    "zero-set": f"{METRIC}G93X5.0Y0.0\n{holes('.3f', shift=(-5, 0))}",
    "far-origin": METRIC + holes(".3f", shift=(100, 100)),
    "near-origin": METRIC + holes(".3f", shift=(8, -1.234)),
    "no-format-and-far-origin": METRIC + holes(".0f", 1e4, shift=(-70, 30)),
}


def assert_holes(layer, centres):
    expected = np.hstack([centres - HOLE / 2, centres + HOLE / 2])
    np.testing.assert_allclose(layer.holes.boxes, expected, atol=0.02)


@pytest.mark.parametrize("name", FILES)
def test_the_holes_land_on_their_pads(tmp_path, name):
    (layer,) = read_design(write(tmp_path, {"a.gtl": BOARD.layer(), "a.drl": FILES[name]}))
    assert_holes(layer, CENTRES)
    assert any(layer.hole_shift) == ("origin" in name)


def test_a_file_in_utf16_is_read(tmp_path):
    (tmp_path / "a.txt").write_text(BOARD.drills(), "utf-16")
    assert_holes(read_design(write(tmp_path, {"a.gtl": BOARD.layer()}))[0], CENTRES)


def test_holes_without_pads_follow_the_other_drill_file(tmp_path):
    mounts = np.array([[-2.0, 4], [50, 4]])
    plated, bare = (METRIC + holes(".0f", 1e4, (90, 0), each) for each in (CENTRES, mounts))
    write(tmp_path, {"a.gtl": BOARD.layer(), "a-1.drl": plated, "a-2.drl": bare})
    assert_holes(read_design(tmp_path)[0], np.vstack([CENTRES, mounts]))


def test_a_few_mounting_holes_are_not_moved_onto_pads_that_happen_to_fit(tmp_path):
    mounts = CENTRES[:4] + (1.5, 0.5)
    write(tmp_path, {"a.gtl": BOARD.layer(), "a.drl": METRIC + holes(".3f", centres=mounts)})
    assert_holes(read_design(tmp_path)[0], mounts)


def test_allegro_takes_its_tools_in_turn():
    second = ";   Holesize 2. = 2.0 Tolerance = +0.0/-0.0 PLATED MM Quantity = 1\n"
    boxes = Artwork(read_excellon(f"{second}{ALLEGRO}X0Y0\nM00\nX0Y0\nM30")).boxes
    assert boxes[:, 2] == pytest.approx([HOLE / 2, 1], abs=0.001)


def test_a_whole_number_among_decimals_is_whole():
    (hole,) = read_excellon(f"{METRIC}X12Y3.5\nM30")
    assert hole.offset == (12, 3.5)


def test_a_route_cuts_only_while_the_tool_is_down():
    text = f"{METRIC}G00X0.0Y0.0\nM15\nG01X4.0\nM16\nG01X9.0\nM15\nM16\nG05\nY5.0\nM30"
    boxes = Artwork(read_excellon(text)).boxes + np.array([1, 1, -1, -1]) * HOLE / 2
    np.testing.assert_allclose(boxes, [[0, 0, 4, 0], [9, 0, 9, 0], [9, 5, 9, 5]], atol=1e-9)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{METRIC}X1.0Y1.0\n", "truncated"),
        (f"{METRIC}X1.0Y1.0\nM30\nX2.0Y2.0\nM30", "line 8: a hole follows M30"),
        (f"{METRIC}T2\nX1.0Y1.0\nM30", "no diameter is given for the tool T2"),
        ("M48\nMETRIC\nT1C1.0\n%\nX1.0Y1.0\nM30", "no diameter"),
        (f"{METRIC}M25\nX1.0Y1.0\nM01\nM02X5.0\nM30", "M25 is not supported"),
        (f"{METRIC}G41\nM30", "G41 is not supported"),
        (f"{METRIC}G00X0.0Y0.0\nG02X1.0Y1.0\nM30", "no radius"),
        (METRIC + holes(".3f", 1.37, (200, 0)), "has no hole on the board"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_drill_file_stops_a_folder_but_not_a_named_layer(tmp_path, text, cause):
    write(tmp_path, {"a.gtl": BOARD.layer(), "a.drl": BOARD.drills(), "a-old.drl": text})
    with pytest.raises(InputError, match=f"has the file a-old.drl, which .*{cause}"):
        read_design(tmp_path)
    (layer,) = read_design(tmp_path / "a.gtl")
    assert_holes(layer, CENTRES)
    assert len(layer.left_out) == 1 and cause in layer.left_out[0]


def test_align_says_what_was_moved_and_what_was_left_out(tmp_path):
    drills = {"a.drl": FILES["far-origin"], "b.drl": f"{METRIC}M25\n"}
    write(tmp_path, {"a.gtl": BOARD.layer(), "scan.png": scan_of(BOARD.copper()), **drills})
    call = [str(tmp_path / "scan.png"), "--template", str(tmp_path / "a.gtl")]
    first, moved, left_out, *_ = CliRunner().invoke(align.command, call).output.splitlines()
    assert first.startswith(f"a.gtl, with {len(CENTRES)} holes")
    assert moved == "the holes were moved by -100.000, -100.000 mm onto their pads"
    assert left_out.startswith("left out b.drl, which cannot be read")
    notes = json.loads(CliRunner().invoke(align.command, [*call, "--json"]).output)["cad"]
    assert notes["hole_shift_mm"] == pytest.approx([-100, -100], abs=0.001)

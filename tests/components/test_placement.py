"""Reading pick-and-place files, and laying them on a photo."""

import numpy as np
import pytest

import aoi
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.placement.design import PlacementFile
from aoi.pipeline.placement.fitting import PointMatcher, mapped
from aoi.pipeline.placement.naming import boxes_of
from aoi.pipeline.placement.packages import body_size, class_of
from aoi.pipeline.placement.reading import PlacedPart, read_placement
from aoi.pipeline.system.errors import InputError
from tests.components.boards import MODEL, Board, rgb
from tests.helpers import put

PARTS = [
    ("C1", 2.54, -5.08, 90, "top", "10µF", "C_0402", True),
    ("R12", 5.08, -5.08, 0, "bottom", "10k", "R_0603", True),
    ("R13", 7.62, -2.54, 180, "top", "DNP", "R_0603", False),
]
KICAD = """Ref,Val,Package,PosX,PosY,Rot,Side
"C1","10µF","C_0402",2.540000,-5.080000,90.000000,top
"FID1","Fiducial","Fiducial_1mm_Mask2mm",1.000000,-1.000000,0.000000,top
"R12","10k","R_0603",5.080000,-5.080000,0.000000,bottom
"R13","DNP","R_0603",7.620000,-2.540000,180.000000,top
"""
ALTIUM_TITLE = """Altium Designer Pick and Place Locations\r
C:\\Boards\\Pick Place for Board.txt\r
\r
==========\r
Variant:    No variations\r
Units used: mil\r
\r
"""
FILES = {
    "kicad.csv": KICAD,
    "spreadsheet.csv": "\ufeffBoard 7;;\n\n"
    + KICAD.upper()
    .replace(",", ";")
    .replace(".", ",")
    .replace("10ΜF", "10µF")
    .replace("10K", "10k")
    + ";;;\nTotal;;;15,24;-12,7;270;\n",
    "inches.csv": KICAD.replace("2.540000", "0.1")
    .replace("5.080000", "0.2")
    .replace("7.620000", "0.3"),
    "kicad.pos": """### Footprint positions - created on 2026-11-06 ###
## Unit = inches, Angle = deg.
## Side : All
# Ref     Val       Package       PosX       PosY       Rot  Side
C1        10µF      C_0402      0.1000    -0.2000   90.0000  top
REF**     Logo      Logo        0.0000     0.0000    0.0000  top
R12       10k       R_0603      0.2000    -0.2000    0.0000  B.Cu
R13       DNP       R_0603      0.3000    -0.1000  180.0000  top
## End
""",
    "altium.txt": (
        ALTIUM_TITLE + "Designator Comment Layer       Footprint Center-X(mil) Center-Y(mil) "
        "Rotation Description\r\n"
        'C1         10µF    TopLayer    C_0402    100.000   -200.000  90 "Cap, 0.04" long"\r\n'
        'R12        10k     BottomLayer R_0603    200.000       -200.000      0        ""\r\n'
        'R13        "DNP"   TopLayer    R_0603    300.000       -100.000      180      Resistor\r\n'
    ).encode("cp1252"),
    "altium.csv": (
        ALTIUM_TITLE + '"Designator","Comment","Layer","Footprint",'
        '"Center-X(mil)","Center-Y(mil)","Rotation","Description"\r\n'
        '"C1","10µF","TopLayer","C_0402","100.000","-200.000","90","Cap, 0.04" long"\r\n'
        '"R12","10k","BottomLayer","R_0603","200.000","-200.000","0","Pitch 0.1""\r\n'
        '"R13","DNP","TopLayer","R_0603","300.000","-100.000","180",""\r\n'
    ).encode("cp1252"),
    "protel.txt": """Designator Footprint Mid X Mid Y Ref X Ref Y TB Rotation Comment

C1  C_0402 100mil -200mil 0mil 0mil T 90.00 10µF
R12 R_0603 200mil -200mil 0mil 0mil B 0.00 10k
R13 R_0603 300mil -100mil 0mil 0mil T 180.00 DNP
""",
    "easyeda.csv": """Designator\tFootprint\tMid X\tMid Y\tRef X\tRef Y\tLayer\tRotation\tComment
"C1"\t"C_0402"\t"2.54mm"\t"-5.08mm"\t"0mm"\t"0mm"\t"T"\t"90"\t"10µF"
"R12"\t"R_0603"\t"5.08mm"\t"-5.08mm"\t"0mm"\t"0mm"\t"B"\t"0"\t"10k"
"R13"\t"R_0603"\t"7.62mm"\t"-2.54mm"\t"0mm"\t"0mm"\t"T"\t"180"\t"DNP"
""".encode("utf-16"),
}


@pytest.mark.parametrize("name", FILES)
def test_each_tool_gives_the_same_parts(tmp_path, name):
    parts = read_placement(put(tmp_path, name, FILES[name]))
    assert [tuple(vars(part).values()) for part in parts] == list(map(pytest.approx, PARTS))


@pytest.mark.parametrize(
    ("header", "cells", "is_fitted"),
    [
        ("Val", "NC", False),
        ("Val", "10k (do not populate)", False),
        ("Val", "NCP115", True),
        ("Val", "10 nF", True),
        ("Val", "650 nm", True),
        ("Variation", "Not Fitted", False),
        ("Populate", "no", False),
        ("Populate", "", True),
        ("DNP", "x", False),
        ("DNP", "0", True),
    ],
)
def test_parts_that_are_not_fitted(tmp_path, header, cells, is_fitted):
    text = f"Designator,Mid X,Mid Y,Layer,Rotation,{header}\nR1,1mm,2mm,Top,0,{cells}\n"
    assert read_placement(put(tmp_path, "a.csv", text))[0].is_fitted == is_fitted


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("Comment,Designator,Footprint\n10k,R1,0402\n", "is no pick-and-place file"),
        (KICAD.replace("7.620000", "seven"), "a.csv:5 .*'seven' is not a number"),
        (KICAD.replace("7.620000", "nan"), "a.csv:5 .*numbers"),
        (KICAD.replace("bottom", "inner"), "a.csv:4 .*neither top nor bottom"),
        (KICAD.replace("bottom", ""), "gives no side for R12"),
        (KICAD.replace("R13", "C1"), "a.csv:5 .*C1 a second time"),
        (KICAD.replace("7.620000", "7mm").replace("2.540000", "100mil"), "mixes the units"),
        (KICAD.splitlines()[0], "lists no part"),
        (b"PK\x03\x04", "save the placement as CSV"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_placement(put(tmp_path, "a.csv", text))


@pytest.mark.parametrize(
    ("package", "size"),
    [
        ("C_0201_0603Metric", (0.6, 0.3)),
        ("R0603", (1.6, 0.8)),
        ("RESC1005X40N", (1.0, 0.5)),
        ("R_Array_Convex_4x0402", (1.0, 2.0)),
        ("QFN-16-1EP_3x3mm_P0.5mm_EP1.75x1.75mm", (3, 3)),
        ("SOT-23-5_L3.0-W1.7-P0.95", (3.0, 1.7)),
        ("PinHeader_2x05_P2.54mm_Vertical", None),
        ("molex_microsd_1040310811", None),
    ],
)
def test_a_packages_name_gives_its_size(package, size):
    assert body_size(package) == size


def test_a_designator_gives_the_class():
    classes = ["ICs", "Resistor Network", "resistors", "capacitors"]
    found = [class_of(PlacedPart(name, 0, 0), classes) for name in ("U1", "R12A", "RN3", "J1")]
    assert found == ["ICs", "resistors", "Resistor Network", None]


@pytest.mark.parametrize("seed", range(3))
def test_a_planted_homography_is_found_among_strays(seed):
    rng = np.random.default_rng(seed)
    places, turn = (
        rng.uniform(0, 50, (70, 2)) @ (1, 1j),
        rng.uniform(12, 40) * np.exp(6j * rng.random()),
    )
    truth = np.array(
        [[turn.real, -turn.imag, 0], [turn.imag, turn.real, 0], [*rng.normal(0, 1e-3, 2), 1]]
    )
    seen = np.r_[
        places[:45] + rng.normal(0, 0.06, (45, 2)) @ (1, 1j), rng.uniform(0, 50, (30, 2)) @ (1, 1j)
    ]
    at = mapped(truth, seen)
    boxes = geometry.around(np.column_stack([at.real, at.imag]), np.full(2, abs(turn)))
    best = PointMatcher(places, np.ones(70), boxes).search()[0]
    assert np.abs(mapped(best.homography, places) - mapped(truth, places)).max() < 0.3 * abs(turn)


def share_in_place(located, board, boxes):
    assert [each.detection.name for each in located] == board.names
    return (geometry.iou(boxes_of([each.detection for each in located]), boxes) > 0.5).mean()


@pytest.mark.parametrize("side", ["top", "bottom"])
def test_the_side_is_found_and_parts_that_were_not_seen_get_their_boxes(tmp_path, side):
    board, other = Board(), Board(1).placement("top" if side == "bottom" else "bottom")
    placement = PlacementFile(
        put(tmp_path, "a.csv", board.placement(side) + other.partition("\n")[2])
    )
    photo, to_photo = board.photograph(angle=110, tilt=30)
    boxes = to_photo(board.boxes)
    assert (
        share_in_place(placement.locate(photo, boxes[np.arange(len(boxes)) % 3 > 0]), board, boxes)
        == 1
    )


def test_it_fits_with_no_model_and_not_to_another_design(tmp_path):
    placement = PlacementFile(put(tmp_path, "a.csv", (board := Board()).placement()))
    photo, to_photo = board.photograph(angle=-20)
    assert share_in_place(placement.locate(photo), board, to_photo(board.boxes)) == 1
    photo, to_photo = Board(1).photograph()
    with pytest.raises(InputError, match=r"does not fit a\.csv.*--points"):
        placement.locate(photo, to_photo(Board(1).boxes))


def test_a_panel_needs_three_points(tmp_path):
    path = put(tmp_path, "a.csv", (board := Board()).placement())
    panel, second = np.hstack([board.pixels] * 2), board.boxes + [1000, 0] * 2
    with pytest.raises(InputError, match="more than one way"):
        PlacementFile(path).locate(panel, np.vstack([board.boxes, second]))
    centres = geometry.centres(second)
    far = [(centres @ way).argmax() for way in ((1, 1), (-1, 1), (0, -1))]

    def points(places):
        return " ".join(f"{board.names[n]}={x + 2:.0f},{y:.0f}" for n, (x, y) in zip(far, places))

    assert (
        share_in_place(PlacementFile(path, points(centres[far])).locate(panel * 0), board, second)
        == 1
    )
    for text, cause in (
        (points(centres[far[::-1]]), "do not lie as"),
        ("U1=1,2 U2=3,4", "is not understood"),
        ("U1=1,2 U2=3,4 X9=9,0", "not all on one side"),
    ):
        with pytest.raises(InputError, match=cause):
            PlacementFile(path, text)


def test_with_no_good_board_absent_parts_are_listed_and_it_is_no_pass(tmp_path):
    board = Board()
    gone, unfitted = board.nth("capacitors"), board.nth("capacitors", 1)
    board.spoil("missing", gone), board.spoil("missing", unfitted)
    path = put(tmp_path, "a.csv", board.placement(unfitted=[board.names[unfitted]]))
    model = aoi.load_model(MODEL, placement=path)
    result = model.inspect(rgb(board.photograph()[0]))
    absent = [part["name"] for part in result.to_dict()["absent"]]
    assert result.verdict == "counted" and absent[0] == board.names[gone]
    assert board.names[unfitted] not in absent and len(absent) < len(board.names) / 5
    assert f"{board.names[gone]} (10k, " in model.describe(result)
    assert sum(part.name is not None for part in result.detections) > len(board.names) / 2
    assert model.inspect(rgb(Board(1).photograph()[0])).verdict == "error"

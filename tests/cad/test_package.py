"""Which files of a folder or a zip are copper layers, and which holes are theirs."""

import io
import zipfile

import pytest

from aoi.pipeline.catalog import cad_package
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.design import read_design
from tests.gerbers import Board, write

BOARD = Board.random(0)
LAYER, DRILLS, HOLES = BOARD.layer(), BOARD.drills(), len(BOARD.traces)


def summary(path):
    return {(layer.name, layer.mirrored, len(layer.holes.shapes)) for layer in read_design(path)}


def zipped(contents):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in contents.items():
            archive.writestr(name, content)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("top", "bottom", "other"),
    [
        ("b.GTL", "b.GBL", "b.GTS"),
        ("top_fab-F_Cu.gbr", "top_fab-B_Cu.gbr", "top_fab-F_Mask.gbr"),
        ("copper_top.gbr", "copper_bottom.gbr", "silkscreen_top.gbr"),
        ("Gerber_TopLayer.gbr", "Gerber_BottomLayer.gbr", "Gerber_BoardOutline.gbr"),
        ("Back_Plane_Top.gbr", "Front_Panel_Bottom.gbr", "Front_Panel_Bottom_Mask.gbr"),
        ("All_in_1_front.gbr", "Top_Hat_back.gbr", "Top_Hat_outline.gbr"),
    ],
)
def test_layers_are_known_by_their_names(tmp_path, top, bottom, other):
    contents = {top: LAYER, bottom: LAYER, other: LAYER, "b.txt": DRILLS, "notes.txt": "hello"}
    write(tmp_path, {**contents, "b.zip": contents})
    expected = {(top, False, HOLES), (bottom, True, HOLES)}
    assert summary(tmp_path) == summary(tmp_path / "b.zip") == expected
    assert summary(tmp_path / bottom) == {(bottom, True, HOLES)}


def test_an_attribute_outranks_the_name_and_an_inner_layer_has_two_hands_and_no_holes(tmp_path):
    functions = {"a.gtl": "Copper,L4,Bot", "b.gbr": "Copper,L2,Inr", "c.gbl": "Legend,Top"}
    write(tmp_path, {name: BOARD.layer(f) for name, f in functions.items()} | {"a.drl": DRILLS})
    assert summary(tmp_path) == {("a.gtl", True, HOLES), ("b.gbr", False, 0), ("b.gbr", True, 0)}


def test_other_drawings_neither_stop_the_outer_layers_nor_take_their_holes(tmp_path):
    negative = LAYER.replace("G01*", "%IPNEG*%")
    others = dict.fromkeys(["a.g2", "a-notes.gbr", "a-plan.gbr"], negative)
    write(tmp_path, {"a.gtl": LAYER, "a.drl": DRILLS, **others})
    assert summary(tmp_path) == {("a.gtl", False, HOLES)}
    with pytest.raises(InputError, match="negative"):
        read_design(tmp_path / "a.g2")


def test_designs_in_one_folder_keep_their_own_holes(tmp_path):
    write(tmp_path, {"a-F_Cu.gbr": LAYER, "a-PTH.drl": DRILLS, "ab-F_Cu.gbr": LAYER})
    assert summary(tmp_path) == {("a-F_Cu.gbr", False, HOLES), ("ab-F_Cu.gbr", False, 0)}
    assert cad_package.member_files(tmp_path / "ab-F_Cu.gbr") == [tmp_path / "ab-F_Cu.gbr"]


def test_a_changed_drill_file_changes_the_hash_and_the_design(tmp_path):
    write(tmp_path, {"GerberFiles/a.gtl": LAYER, "DrillFiles/a.xln": DRILLS})
    template = tmp_path / "GerberFiles"
    before = cad_package.hash_template(template), summary(template)
    write(tmp_path, {"DrillFiles/a.xln": Board(BOARD.traces[:2]).drills()})
    assert cad_package.hash_template(template) != before[0]
    assert (before[1], summary(template)) == ({("a.gtl", False, HOLES)}, {("a.gtl", False, 2)})


def test_a_zip_may_hold_a_zip(tmp_path):
    (tmp_path / "a.zip").write_bytes(zipped({"cam/in.zip": zipped({"../a.gtl": LAYER})}))
    assert summary(tmp_path / "a.zip") == {("cam/in.zip/../a.gtl", False, 0)}
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (zipped({"a.zip": zipped({"b.zip": zipped({"a.gtl": LAYER})})}), "over 2 deep"),
        (zipped({"a.gtl": LAYER, "b.gbl": " " * 1_000_000}), "over 1 MB"),
        (zipped({f"{number}.png": "" for number in range(2001)}), "over 2,000 files"),
        (zipped({"a.gtl": LAYER})[:-40], "damaged zip"),
        (zipped({"a.gts": LAYER, "a.drl": DRILLS}), "no copper layer"),
        (zipped({"a.gtl": LAYER[:-200]}), "has the file a.gtl, which is truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_faulty_zip_is_refused(tmp_path, monkeypatch, content, cause):
    monkeypatch.setattr(cad_package, "MAX_BYTES", 1_000_000)
    (tmp_path / "a.zip").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_design(tmp_path / "a.zip")

"""Frames with barcodes, whose print is stated and not read."""

import numpy as np
import pytest

from aoi.pipeline.images.raster import Raster
from aoi.pipeline.tasks.codes.barcodes import checking
from aoi.pipeline.tasks.codes.barcodes.checking import BarcodeSettings
from aoi.pipeline.tasks.codes.barcodes.learning import GoodFrame, learn_barcodes
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.pattern import stated_barcodes
from tests.codes.symbols import GTIN, OTHER_GTIN, stamp, symbol

LINES = "LOT 4471", "18MAR2028"
MISSING = "the Data Matrix is missing or cannot be decoded"


def gs1(gtin=GTIN, day="280318", lot="(10)4471"):
    return f"(01){gtin}(17){day}{lot}"


def scene(*symbols, angle=0, shift=(0, 0)):
    """A frame and its printed code. Each symbol comes with its offset from that code."""
    code = Code(np.add((200, 160), shift), np.array([100, 40]), np.radians(angle))
    pixels = np.full((320, 400), 200, np.uint8)
    for drawn, offset in symbols:
        pixels = stamp(pixels, drawn, code.centre + offset @ code.axes, -angle)
    return Raster(pixels), code


def one(text=None, offset=(90, 0), **pose):
    return scene((symbol(text or gs1(), module=3), offset), **pose)


def learnt(*scenes, lines=LINES):
    frames = [GoodFrame(lambda f=frame: f, lambda c=code: (c, lines)) for frame, code in scenes]
    settings = learn_barcodes(frames)
    return settings and BarcodeSettings.model_validate_json(settings.model_dump_json())


def faults(settings, frame, lines=LINES, expect="A"):
    return settings.check(*frame, lines, stated_barcodes(expect)).faults


@pytest.fixture(scope="module")
def line():
    return learnt(one(), one(shift=(9, -5), angle=3), one(shift=(-7, 8), angle=-2))


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (gs1(), None),
        (gs1(OTHER_GTIN), f"has the GTIN {OTHER_GTIN} where good frames have {GTIN}"),
        (gs1(day="280319"), "has the expiry date 2028-03-19, but line 2 reads 18MAR2028"),
        (gs1(lot="(10)447"), "has the lot 447, but line 1 reads LOT 4471"),
        (gs1(lot=""), "has no lot"),
        (gs1(day="280231"), f"reads {gs1(day='280231')}, which is not valid GS1 data"),
        ("4471", "reads 4471, which is not valid GS1 data"),
    ],
)
def test_the_contents_are_held_to_the_product_and_the_print(line, text, said):
    assert faults(line, one(text)) == [f"the Data Matrix {said}"] * bool(said)


def test_a_new_lot_and_date_pass_anywhere_that_the_code_lies(line):
    frame = one(gs1(day="301009", lot="(10)12345"), shift=(-80, -60), angle=40)
    assert faults(line, frame, ["LOT 12345", "09OCT2030"]) == []


def test_one_that_is_wrecked_absent_or_of_the_next_part_fails(line):
    wrecked = symbol(gs1(), module=3)
    wrecked[12:30] = 255
    qr = symbol(gs1(), "QR Code", 3)
    for frame in scene((wrecked, (90, 0))), scene(), one(offset=(-90, 0)), scene((qr, (90, 0))):
        assert faults(line, frame) == [MISSING]
    assert faults(line, scene(shift=(900, 0))) == [MISSING]


def test_a_good_frame_takes_one_look_at_a_small_window(line, monkeypatch):
    sizes, decode = [], checking.decode
    monkeypatch.setattr(checking, "decode", lambda g, *a: sizes.append(g.size) or decode(g, *a))
    assert not faults(line, one(shift=(20, 20)))
    assert len(sizes) == 1 and sizes[0] < 200**2


def test_the_next_parts_symbol_is_not_required_and_does_not_stand_in():
    own, other = (symbol(gs1() + f"(21){n}", module=3) for n in ("1", "22"))
    settings = learnt(*[scene((own, (70, 0)), (other, (-150, 0)))] * 2)
    assert not faults(settings, scene((own, (70, 0))))
    assert faults(settings, scene((other, (-150, 0)))) == [MISSING]


def test_each_of_several_symbols_is_required():
    every = [
        (symbol(GTIN[1:], "EAN-13", 2)[:60], (0, 100)),
        (symbol("PART-77", module=4), (-30, -80)),
        (symbol(gs1(), module=3), (50, -80)),
    ]
    settings = learnt(scene(*every), scene(*every, shift=(5, 3)))
    assert not faults(settings, scene(*every, shift=(-9, 4)))
    for absent in range(3):
        assert len(faults(settings, scene(*every[:absent], *every[absent + 1 :]))) == 1
    other = [(symbol(OTHER_GTIN[1:], "EAN-13", 2)[:60], (0, 100)), *every[1:]]
    assert "EAN-13 has the GTIN" in faults(settings, scene(*other))[0]
    assert not faults(settings, scene(*other), expect=f"[{OTHER_GTIN[1:]}]")


def test_a_gtin_that_varied_is_free_and_a_rare_symbol_is_only_named():
    assert not faults(learnt(one(), one(gs1(OTHER_GTIN))), one(gs1("00012345678905")))
    rare = learnt(one(), scene(), scene())
    assert not faults(rare, scene()) and "Data Matrix is not checked" in rare.cautions()[0]
    assert learnt(scene(), scene()) is None


def test_other_contents_keep_what_never_varied_and_is_not_printed():
    def part(product, lot, serial):
        return one(f"P{product};L{lot};S{serial};2027-01-{lot[-2:]}")

    settings = learnt(part(77, "4401", 1), part(77, "4401", 2), lines=["LOT 4401"])
    assert not faults(settings, part(77, "5502", 9), ["LOT 5502"])
    assert "but line 1 reads" in faults(settings, part(77, "5502", 9), ["LOT 5503"])[0]
    assert "where good frames have P77" in faults(settings, part(78, "5502", 9), ["LOT 5502"])[0]
    fixed = learnt(one("example.com/a"), one("example.com/a"))
    assert faults(fixed, one("example.com/a/b")) and not faults(fixed, one("example.com/a"))


@pytest.mark.parametrize(
    ("text", "expect", "passes"),
    [
        (gs1(), "[(10)4471(17)280318]", True),
        (gs1(), f"[(01){GTIN[1:]}]", True),
        (gs1(), "[(10)447]", False),
        (gs1(), "[(21)1]", False),
        (gs1(), "[(10)4471]|[other]", False),
        (gs1(OTHER_GTIN), f"[(01){OTHER_GTIN}]", True),
        (gs1(OTHER_GTIN), "[(10)4471]", False),
        (gs1(lot="(10)4472"), "[(10)4472]", False),
    ],
)
def test_an_expected_text_covers_the_contents(line, text, expect, passes):
    assert (not faults(line, one(text), expect=expect)) == passes


def test_an_expected_barcode_is_looked_for_even_if_none_was_learnt():
    none = BarcodeSettings()
    assert not faults(none, one("A-1"), expect="[A-1]")
    said = "the barcode reads A-2 where A-1 is expected"
    assert faults(none, one("A-2"), expect="[A-1]") == [said]
    assert faults(none, scene(), expect="[A-1]") == ["no barcode is found where A-1 is expected"]

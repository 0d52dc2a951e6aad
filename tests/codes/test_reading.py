"""The shipped reader, on simulated lines whose fonts it was not trained on."""

import string
from dataclasses import replace
from functools import cache

import cv2
import numpy as np
import pytest

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.tasks.codes.pattern import stated_text, texts_at
from aoi.pipeline.tasks.codes.reader.font import FontAdapter
from aoi.pipeline.tasks.codes.reader.inputs import ALPHABET
from aoi.pipeline.tasks.codes.reader.learning import learn_style
from aoi.pipeline.tasks.codes.reader.networks import shipped_graphs, shipped_networks
from aoi.pipeline.tasks.codes.reader.reading import FURTHER_PRINT, CodeReader
from aoi.pipeline.tasks.codes.reader.verification import faults_of
from aoi.pipeline.tasks.codes.simulation import BottleLine
from aoi.pipeline.tasks.codes.simulation.misprints import MISPRINTS, WRONG_CHARACTER
from tests.codes.spoiling import SPOILERS, half_wiped

BOTTLES = BottleLine(days=1, frames_per_day=7, defective=0)
CAPS = replace(BOTTLES, caps=True, font="strokes")


@cache
def frames(line, **changes):
    return list(replace(line, **changes).frames())


def reader_of(pixels):
    return CodeReader(shipped_networks(), learn_style(pixels))


@cache
def learnt(line):
    return reader_of([frame.pixels for frame in frames(line)[:6]])


def faults(reader, pixels, expect=None):
    return faults_of(reader.read(pixels), [stated_text(expect)] if expect else [])


def card(*lines, angle=0):
    """Print on a plain ground, with a fixed pitch."""
    pixels = np.full((320, 400), 190, np.uint8)
    for row, line in enumerate(lines):
        for column, character in enumerate(line):
            width = cv2.getTextSize(character, cv2.FONT_HERSHEY_SIMPLEX, 0.9, 2)[0][0]
            origin = 110 + 21 * column - width // 2, 130 + 30 * row
            cv2.putText(pixels, character, origin, 0, 0.9, 50, 2, cv2.LINE_AA)
    turn = cv2.getRotationMatrix2D((200, 160), angle, 1)
    return cv2.warpAffine(pixels, turn, (400, 320), borderValue=190)


@pytest.fixture(scope="module")
def cards():
    return reader_of([card("LOT 4471", "18MAR2028", angle=angle) for angle in (-4, 0, 5)])


def test_the_weights_are_small():
    assert sum(map(len, shipped_graphs(pretrained=False).values())) < 1e6


@pytest.mark.parametrize("line", [BOTTLES, CAPS])
def test_six_frames_are_enough_to_read_the_dates_to_come(line):
    for frame in frames(line, first_day=600):
        reading = learnt(line).read(frame.pixels)
        assert reading.is_good and "|".join(reading.text) == frame.text
        assert geometry.contains(np.array(frame.code), np.tile(reading.code.centre, 2))


def test_a_font_whose_5_and_6_are_nearly_closed_is_still_read_but_for_a_few_characters():
    line = replace(BOTTLES, font="fine dots")
    later = frames(line, first_day=600)
    read = "".join("|".join(learnt(line).read(frame.pixels).text) for frame in later)
    assert sum(map(str.__ne__, read, "".join(frame.text for frame in later))) <= 3


def test_the_lines_own_font_settles_doubts_and_takes_nothing_from_a_digit_to_come():
    line = replace(BOTTLES, font="fine dots", frames_per_day=12)
    style, frame = learn_style([frame.pixels for frame in frames(line)]), frames(line)[0]
    plain = CodeReader(shipped_networks(), style.model_copy(update={"font": None}))
    before = plain.read(frame.pixels).parsed.glyphs
    after = FontAdapter(style.font)(before)
    unseen = [n for n, character in enumerate(ALPHABET) if character not in style.font.characters]
    assert {"5", "7", "9"} - set(style.font.characters)
    np.testing.assert_array_equal(after.classes[:, unseen], before.classes[:, unseen])
    np.testing.assert_allclose(after.classes.sum(1), 1, atol=1e-5)
    truth = [ALPHABET.index(c) for c in frame.text if c.isalnum()]
    own = np.concatenate(before.rows), truth
    assert after.classes[own].sum() > before.classes[own].sum()


def test_one_dot_is_enough_for_a_colon_but_none_is_not():
    def timed(*rows):
        pixels = card("LOT 4471", "18 45 2028")
        for row in rows:
            cv2.circle(pixels, (152, row), 2, 50, -1)
        return pixels

    reader = reader_of([timed(146, 157)] * 3)
    assert not faults(reader, timed(146)) and not faults(reader, timed(157))
    assert faults(reader, timed()) == ["line 2 character 3 is missing"]


@pytest.mark.parametrize("fault", MISPRINTS)
def test_a_misprint_fails_and_only_a_wrong_character_needs_the_text(fault):
    for frame in frames(BOTTLES, defective=1, misprints=(fault,), frames_per_day=5):
        said = faults(learnt(BOTTLES), frame.pixels, frame.text * (fault == WRONG_CHARACTER))
        assert said and (fault not in ("mirrored", "upside down") or fault in said[0])


def test_every_change_of_one_character_is_named():
    frame = frames(BOTTLES)[6]
    reading = learnt(BOTTLES).read(frame.pixels)
    first, second = frame.text.split("|")
    assert not faults_of(reading, [stated_text(f" {first[:4]} {first[4:]}|{second}")])
    for place, printed in enumerate(first):
        for other in (string.digits + string.ascii_letters).replace(printed, ""):
            expected = stated_text(f"{first[:place]}{other}{first[place + 1 :]}|{second}")
            words = f"line 1 character {place + 1} reads {printed} where {other} is expected"
            assert faults_of(reading, [expected]) == [words]


@pytest.mark.parametrize(
    ("lines", "expect", "said"),
    [
        (("LOT 9000", "01OCT2031"), None, []),
        (("LOT 9000", "01OCT2031"), "LOT9000|01OCT2031", []),
        (("LOT 4471", "18MA 2028"), None, ["line 2 character 5 is missing"]),
        (("LOT 4471", "  MAR2028"), None, ["line 2 characters 1, 2 are missing"]),
        (("", "18MAR2028"), None, ["line 1 is missing"]),
        (("LOT 4471", "18MAR20288"), None, ["line 2 has 1 character too many"]),
        (("LOT 44711", "18MAR2028"), None, ["line 1 has 1 character too many"]),
        (("LOT 4K71", "18MAR2028"), None, ["line 1 character 5 reads K where a digit belongs"]),
        (("LOT 4C71", "18MAR2028"), None, ["line 1 character 5 reads C where a digit belongs"]),
        (("LOT 4G71", "18MAR2028"), None, ["line 1 character 5 reads G where a digit belongs"]),
        (("LOT 4K712", "8MAR2028"), "LOT 4K712|8MAR2028", []),
        (("LOT 4471", "18MAR2028"), "LOT 4471 18MAR2028", ["has 2 lines, but 1 expected"]),
        ((), "LOT 4471|18MAR2028", ["no code"]),
    ],
)
def test_a_reject_says_why(cards, lines, expect, said):
    assert faults(cards, card(*lines), expect) == said


@pytest.mark.parametrize(
    ("pattern", "passes"),
    [("LOT ####|##@@@202?", True), ("LOT*|*", True), ("LOT ###|*", False), ("LOT @###|*", False)],
)
def test_wildcards(cards, pattern, passes):
    reading = cards.read(card("LOT 4471", "18MAR2028"))
    assert (not faults_of(reading, texts_at(pattern, None, 0))) == passes


def test_the_angles_of_the_line_are_learnt_and_a_mirror_image_never_passes(cards):
    assert not faults(cards, card("LOT 4471", "18MAR2028", angle=20))
    assert faults(cards, card("LOT 4471", "18MAR2028", angle=180)) == ["the code is upside down"]
    assert faults(cards, card("LOT 4471", "18MAR2028", angle=75))
    for frame in frames(CAPS, defective=1, misprints=("mirrored",), frames_per_day=4):
        assert faults(learnt(CAPS), frame.pixels) == ["the code is mirrored"]


def test_a_blot_is_no_character(cards):
    for column in range(9):
        pixels = card("LOT 4471", "18MAR2028", angle=3)
        cv2.fillConvexPoly(
            pixels,
            np.array([[0, 0], [21, -2], [23, 26], [2, 28]]) + (99 + 21 * column, 141 - column),
            50,
        )
        assert faults(cards, pixels)


@pytest.mark.parametrize("spoil", SPOILERS)
def test_nothing_in_the_region_goes_unexplained(spoil, rng):
    """Half of a 1 may be all of its ink, so a wiped character only must not read as another."""
    reader = learnt(BOTTLES)
    for frame in frames(BOTTLES, first_day=600) * 2:
        good = reader.read(frame.pixels)
        spoilt = reader.read(spoil(frame.pixels, good, rng))
        assert not spoilt.is_good or (spoil is half_wiped and spoilt.text == good.text)


def test_print_that_good_frames_have_beside_the_code_is_explained():
    def labelled(*more):
        pixels = card("LOT 4471", "18MAR2028")
        for words, origin in (("NET WEIGHT 250 G", (100, 305)), *more):
            cv2.putText(pixels, words, origin, 0, 0.9, 50, 2, cv2.LINE_AA)
        return pixels

    reader = reader_of([labelled()] * 2)
    assert not faults(reader, labelled())
    assert faults(reader, labelled(("2028", (120, 60)))) == [FURTHER_PRINT]


def test_the_next_cap_does_not_stand_in_for_one_with_no_print():
    blank = [f for f in frames(CAPS, defective=1, frames_per_day=24) if f.fault == "no print"]
    assert blank and all("no code" in faults(learnt(CAPS), frame.pixels)[0] for frame in blank)
    beside = np.roll(frames(CAPS)[0].pixels, -150, 1)
    assert faults(learnt(CAPS), beside) == ["no code at the usual place"]


@pytest.mark.parametrize("lines", [("L24/117-3",), ("BEST BY", "12.03.27", "L 5566", "14:25 B")])
def test_one_to_four_lines_of_large_light_print(lines):
    pixels = [cv2.resize(~card(*lines, angle=angle), None, fx=3, fy=3) for angle in (88, 90, 93)]
    assert not faults(reader_of(pixels[::2]), pixels[1], "|".join(lines))


def test_what_is_no_text_gives_no_style(rng):
    assert learn_style([rng.integers(0, 256, (150, 150), np.uint8)]) is None
    assert learn_style([card()]) is None

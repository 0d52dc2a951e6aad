"""The comparison of a reading with an expected text, on readings that are made up."""

import re
import string

import numpy as np
import pytest

from aoi.pipeline.tasks.codes.pattern import DOT_MARKS, MARKS, stated_text, texts_at
from aoi.pipeline.tasks.codes.reader.spelling import Character
from aoi.pipeline.tasks.codes.reader.verification import nearest_text

PRINTED = string.digits + string.ascii_letters + MARKS
UNSEEN_DOT = Character("", 0, may_be=DOT_MARKS, is_optional=True)
SPECK = UNSEEN_DOT._replace(text=".")


def read(*parts, probability=1):
    """A line of texts and of single characters. `?` is illegible."""
    return [
        c if isinstance(c, Character) else Character(c, 0, c != "?", probability=probability)
        for part in parts
        for c in (part if isinstance(part, str) else [part])
    ]


def said(line, text):
    return nearest_text([line], [stated_text(text)])[0]


def random_line(rng):
    """A true text, and a reading of it in which dots are lost, merged or made up."""
    text, line = rng.choice(["", "", "."]), []
    for index in range(rng.integers(1, 12)):
        dots = "".join(rng.choice(list(DOT_MARKS), rng.choice(3, p=[0.7, 0.2, 0.1]))) * bool(index)
        if dots:
            line += [read(dots), read(dots[0]), read(dots[-1]), [UNSEEN_DOT]][rng.integers(4)]
        elif index and rng.random() < 0.1:
            line.append([SPECK, UNSEEN_DOT][rng.integers(2)])
        character = rng.choice(list(PRINTED + string.digits * 4))
        text += dots + " " * (rng.random() < 0.2) + character
        line += read(character)
    return text + rng.choice(["", "", ".", ".:"]), line


def test_the_true_text_passes_and_no_text_with_one_character_changed_added_or_dropped():
    rng = np.random.default_rng(0)
    for _ in range(60):
        text, line = random_line(rng)
        assert said(line, text) == said(line, text.replace(" ", "")) == []
        for at, old in enumerate(text):
            others = {*rng.choice(list(PRINTED), 5), old.swapcase(), "8"} - {old}
            wrong = [text[:at] + new + text[at:] for new in others - {" ", *DOT_MARKS}]
            if old in PRINTED:
                others = (others | {"", ".", ":"}) - ({"O", "0"} if old in "O0" else set())
                wrong += [text[:at] + new + text[at + 1 :] for new in others]
            for other in (each for each in wrong if each.strip(DOT_MARKS + " ")):
                assert said(line, other), (text, other)


def test_no_reason_says_that_it_reads_what_is_expected():
    rng = np.random.default_rng(1)
    for _ in range(400):
        text, line = random_line(rng)
        line = [c._replace(probability=rng.choice([0.3, 1])) for c in line]
        line = [Character("?", 0, False) if rng.random() < 0.1 else c for c in line]
        hidden = re.sub("[^ .,:]", "?", text)
        for expected in stated_text(text), *texts_at(hidden, None, 0):
            for reason in nearest_text([line], [expected])[0]:
                assert not re.search(r"reads (.*) where \1 is expected", reason)
    reasons = nearest_text([read("###")], texts_at("###", None, 0))[0]
    assert reasons == ["line 1 reads ### where a digit, then a digit, then a digit is expected"]


def test_characters_in_doubt_are_named_as_such():
    doubt = "line 1 characters 1, 2, 3 are not clearly as expected"
    assert said(read("123", probability=0.5), "123") == [doubt]
    assert said(read("12", *read("3", probability=0.5)), "123") == [
        "line 1 character 3 is not clearly 3"
    ]


@pytest.mark.parametrize(
    ("reading", "text", "passes"),
    [
        *((f"SCAD{dots}10-2023", "SCAD.:10-2023", True) for dots in (".", ":", ".:")),
        ("SCAD10-2023", "SCAD.:10-2023", False),
        ("SCAD.:10-2023", "SCAD::10-2023", False),
        ("12.50", "1250", False),
        ("12.50", "1.250", False),
        ("12.50", "12,50", False),
        ("L0T", "LOT", True),
        ("2O26", "2026", True),
        ("A-0", "A-O", True),
        ("2026", "2O26", False),
        ("LOT", "L0T", False),
        ("2026□03□", "2026年03月", True),
        ("202603", "2026年03月", True),
        ("2026□03□", "202603", True),
        ("2026903", "2026年03", False),
        ("2026?03", "202603", False),
        ("202□03", "202603", False),
    ],
)
def test_marks_and_the_letter_o(reading, text, passes):
    assert (not said(read(reading), text)) == passes


@pytest.mark.parametrize(
    ("pattern", "passes"),
    [("LOT*", True), ("LOT*1", True), ("*OT.#?", True), ("LOT?41*", True), ("LOT#41", False)],
)
def test_a_speck_does_not_shift_the_wildcards(pattern, passes):
    line = read("L", SPECK, "OT", UNSEEN_DOT, "41")
    assert (not nearest_text([line], texts_at(pattern, None, 0))[0]) == passes

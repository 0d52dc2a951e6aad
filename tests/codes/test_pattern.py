from datetime import date, datetime

import pytest

from aoi.pipeline.catalog.local_time import time_in
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.params import CodeTraining
from aoi.pipeline.tasks.codes.pattern import WILDCARDS, stated_text, texts_at

SYMBOLS = {place: symbol for symbol, place in WILDCARDS.items()}


def spelt(text):
    return "|".join("".join(SYMBOLS.get(place, place.name) for place in line) for line in text)


@pytest.mark.parametrize(
    ("pattern", "moment", "texts"),
    [
        ("L ##@|BY {+540d:%d%b%Y}", datetime(2026, 9, 25, 12), ["L##@|BY18MAR2028"]),
        ("{%Y%m%d}", datetime(2026, 12, 31, 23, 59), ["20261231", "20270101"]),
        ("{%Y%m%d}", datetime(2027, 1, 1, 0, 0), ["20270101", "20261231"]),
        ("{%Y%m%d}", datetime(2027, 1, 1, 0, 1), ["20270101"]),
        ("{%H:%M:%S}", datetime(2027, 1, 1, 9, 0), ["09:00:##", "08:59:##", "09:01:##"]),
        ("{+1m:%d.%m.%y} {+1y:%j}", date(2028, 1, 31), ["29.02.28031"]),
        ("{%y%j %H}", date(2026, 2, 1), ["26032##"]),
        ("{%d%b}*", None, ["##@@@*"]),
    ],
)
def test_a_pattern_gives_the_texts_of_its_moment(pattern, moment, texts):
    assert list(map(spelt, texts_at(pattern, moment, 1))) == texts


def test_a_stated_text_has_no_wildcards_and_a_pattern_can_escape_them():
    assert [place.allowed for place in stated_text("# *")[0]] == ["#", "*"]
    assert texts_at(r"\#\*", None, 0) == (stated_text("#*"),)


@pytest.mark.parametrize("text", ["", " ", "A||B", "12?4", "Größe", "..."])
def test_a_text_that_no_code_could_have_is_refused(text):
    with pytest.raises(InputError, match="expected text"):
        stated_text(text)


@pytest.mark.parametrize("pattern", ["{%Q}", "{date}", "{+540:%d}", "{%d", "*A*", "{+99999y:%Y}"])
def test_a_wrong_pattern_is_refused_with_the_parameters(pattern):
    with pytest.raises(ValueError, match="expect"):
        CodeTraining(expect=pattern)


def test_a_model_that_cannot_read_takes_no_pattern():
    with pytest.raises(ValueError, match="no use for expect"):
        CodeTraining(model="shufflenet", expect="####")


@pytest.mark.parametrize(
    ("path", "moment"),
    [
        ("cam/2026-03-27/134501.bmp", datetime(2026, 3, 27, 13, 45, 1)),
        ("20250101_000000/f_20260327T13-45-01_7.bmp", datetime(2026, 3, 27, 13, 45, 1)),
        ("2026-03-27/991234.bmp", None),
        ("2026-03-27/frame.bmp", None),
    ],
)
def test_the_time_in_a_path(path, moment):
    assert time_in(path) == moment

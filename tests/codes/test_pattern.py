import time
from datetime import date, datetime, timedelta

import numpy as np
import pytest

from aoi.pipeline.catalog.local_time import time_in
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.params import CodeTraining
from aoi.pipeline.tasks.codes.pattern import (
    WILDCARDS,
    barcodes_at,
    stated_barcodes,
    stated_text,
    texts_at,
)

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
        ("{%d %H:%M;day=06:00}", datetime(2027, 3, 1, 2, 0), ["2802:00", "2801:59", "2802:01"]),
        ("{%d;day=06:00}", datetime(2027, 3, 1, 6, 0), ["01", "28"]),
        ("{%d;day=06:00}", datetime(2027, 3, 1, 6, 1), ["01"]),
        ("{%d;day=06:00}", date(2027, 3, 1), ["01", "28"]),
        ("{+1d:%d; Day = 22.00}", datetime(2027, 3, 1, 23), ["02"]),
        ("{+6m:%d%b%y;rollover}|{+6m:%d%b%y}", date(2026, 8, 31), ["03MAR27|28FEB27"]),
        ("{+1y:%d%b;rollover} {+1y-1d:%d%b} {+2w:%d}", date(2028, 2, 29), ["01MAR27FEB14"]),
        ("{%G %g %1g W%V %u %1y}", date(2027, 1, 1), ["2026266W5357"]),
        ("{%-d/%-m %-j %-I%p}", datetime(2027, 1, 9, 0, 30), ["9/1912AM"]),
        ("{%-d%b}", None, ["##@@@", "#@@@"]),
        ("{%1y%b%d;months=ABCDEFGHJKLM}", date(2027, 9, 5), ["7J05"]),
        ("{%b;months=123456789XYZ}", None, ["#", "@"]),
        ("{%b;months=Jan,Feb,Mrz,Apr,Mai,Juni,Juli,Aug,Sep,Okt,Nov,Dez}", date(7, 6, 1), ["Juni"]),
        ("{%Y年%m月}", date(2026, 3, 8), ["2026年03月"]),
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


@pytest.mark.parametrize(
    "pattern",
    [
        *("{%Q}", "{date}", "{+540:%d}", "{%d", "*A*", "{+99999y:%Y}", "{%-b}", "{%1d}", "{%d%}"),
        *(
            "{%d;day=24:00}",
            "{%d;day=6}",
            "{%d;roll}",
            "{%d;rollover=no}",
            "{%d;day=06:00;day=07:00}",
        ),
        *("{%b;months=ABC}", "{%b;months=A,B,C,D,E,F,G,H,I,J,K,}", "{%b;months=ABCDEFGHIJKÄ}"),
        *("{%-d}" * 9, "A" * 201, "A|[]", "A|[(10)]", "A|[(10)1(10)2]", "A [B]", "[{%d]", "[{%Q}]"),
    ],
    ids=lambda pattern: pattern[:30],
)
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


def calendar_days():
    """Each (year, month, day, day of the year, weekday), counted from Monday, 1 January 2024."""
    weekday = 0
    for year in range(2024, 2041):
        number = 0
        for month, length in enumerate([31, 28 + (year % 4 == 0), *[31, 30, 31, 30, 31] * 2], 1):
            for day in range(1, length + 1):
                number, weekday = number + 1, weekday % 7 + 1
                yield year, month, day, number, weekday


def test_the_date_rules_agree_with_a_calendar_that_counts_days():
    days, rng = list(calendar_days()), np.random.default_rng(0)
    firsts = [index for index, day in enumerate(days) if day[2] == 1]
    for _ in range(1500):
        index = firsts[rng.integers(2, 90)] + int(rng.integers(-4, 4))  # around a month's end
        hour, starts, months, extra, rolls = rng.integers([24, 24, 60, 40, 2]).tolist()
        made = index - (hour < starts)
        month = 12 * (days[made][0] - 2024) + days[made][1] - 1 + months
        due = firsts[month] + days[made][2] - 1
        due = (due if rolls else min(due, firsts[month + 1] - 1)) + extra - 9
        year, month, day, number, weekday = days[due]
        week_year, _, _, thursday, _ = days[due - weekday + 4]  # a week is in its Thursday's year
        form = "%Y-%1y-%m-%-d-%j-%G-%1g-%V-%u-%b-%H"
        options = f";day={starts}:00;months=ABCDEFGHJKLM" + ";rollover" * rolls
        pattern = f"{{+{months}m{extra - 9:+}d:{form}{options}}}"
        (text,) = texts_at(pattern, datetime(*days[index][:3], hour), 0)
        assert spelt(text) == (
            f"{year}-{year % 10}-{month:02}-{day}-{number:03}-{week_year}-{week_year % 10}-"
            f"{(thursday + 6) // 7:02}-{weekday}-{'ABCDEFGHJKLM'[month - 1]}-{hour:02}"
        )


def test_the_directives_of_strftime_mean_what_they_do_there():
    form = "%Y %y %m %d %j %G %g %V %u %H %I %M"
    for step in range(300):
        moment = datetime(2026, 12, 20) + timedelta(hours=step * 61.3)
        expected = stated_text(time.strftime(form, moment.timetuple()))
        assert texts_at(f"{{{form}}}", moment, 0) == (expected,)


@pytest.mark.parametrize(
    "typed",
    ["L-12|A3", "\ufeffL\u201312 | A\u00a03\r\n", "L-12\r\nA3", "L-12|\nA\uff13", "L-12|[x]|A3"],
)
def test_a_text_means_the_same_however_it_was_typed(typed):
    assert spelt(stated_text(typed)) == spelt(texts_at(typed, None, 0)[0]) == "L-12|A3"


def test_a_line_in_brackets_is_a_barcode():
    gs1, other = stated_barcodes("A| [(17)280318 (10)a*] |[x|y [1]?]")
    assert gs1.fields["10"].fullmatch("a*") and not gs1.fields["10"].fullmatch("ab")
    assert gs1.fields["17"].fullmatch("280318") and other.shown == "x|y [1]?"
    assert stated_text("[x]") == () and stated_barcodes("A|B") == ()
    (dated,) = barcodes_at("A|[(17){+1y:%y%m%d}(10)@#*]", datetime(2027, 1, 1), 1)
    assert dated.shown == "(17)280101(10)@#*" and dated.fields["10"].fullmatch("a1-ü")
    days = [day for day in ("271230", "271231", "280101") if dated.fields["17"].fullmatch(day)]
    assert days == ["271231", "280101"]

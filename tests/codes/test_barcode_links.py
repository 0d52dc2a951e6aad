"""How a barcode's date and lot are printed is learnt, and then holds for dates and lots to come."""

import random
from datetime import date, timedelta

import pytest

from aoi.pipeline.inference.result import Barcode
from aoi.pipeline.tasks.codes.barcodes.contents import contents_of
from aoi.pipeline.tasks.codes.barcodes.links import LinkExample, learn_links
from aoi.pipeline.tasks.codes.barcodes.spellings import KNOWN_MONTHS
from tests.codes.symbols import GTIN

DAY, LOT = date(2028, 3, 18), "A4471"
ITALIAN = ["GEN", "FEB", "MAR", "APR", "MAG", "GIU", "LUG", "AGO", "SET", "OTT", "NOV", "DIC"]
POLISH = ["STY", "LUT", "MRC", "KWI", "MAJ", "CZE", "LIP", "SIE", "WRZ", "PAZ", "LIS", "GRU"]
SYMBOLS = {
    "GS1": f"(01){GTIN}(17){{0:%y%m%d}}(10){{1}}",
    "no FNC1": f"01{GTIN}17{{0:%y%m%d}}10{{1}}",
    "link": f"https://id.example.com/01/{GTIN}/10/{{1}}?17={{0:%y%m%d}}",
    "ISO 15434": "[)>␞06␝9N111234568408␝1T{1}␝D{0:%y%m%d}␞␄",
    "words": "LOT={1};EXP={0:%d.%m.%Y}",
}
PRINTS = {
    "numbers": lambda day, lot: [f"LOT {lot}", f"{day:%d.%m.%Y}"],
    "one line": lambda day, lot: [f"{day:%y%m%d}{lot} 12:45"],
    "American": lambda day, lot: [f"BEST BY {day.month}/{day.day}/{day:%y} {lot}"],
    "names": lambda day, lot: [f"L{lot}", f"{day.day}{day:%b%Y}".upper().replace("O", "0")],
    "Italian": lambda day, lot: [f"SCAD.: {day:%d} {ITALIAN[day.month - 1]} {day:%y}", lot],
    "day of the year": lambda day, lot: [f"{lot} {day:%y%j}"],
    "twice": lambda day, lot: [f"{lot} {day:%Y-%m-%d}", f"EXP {day:%d%m%y} {lot}"],
}


def contents(day, lot, symbol="GS1"):
    return contents_of(Barcode("Data Matrix", SYMBOLS[symbol].format(day, lot)))


def learnt(printed, good=((DAY, LOT),) * 6, symbol="GS1", months=KNOWN_MONTHS):
    """A function of the symbol's (day, lot) and the print's lines: whether they agree."""
    examples = [LinkExample(contents(*each, symbol), printed(*each)) for each in good]
    values = examples[0].contents.values
    links = learn_links(examples, [k for k in values if k and not values[k].isalpha()], months)
    return lambda own, lines: all(link.holds(contents(*own, symbol), lines) for link in links)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [*(("GS1", name) for name in PRINTS), *((symbol, "numbers") for symbol in list(SYMBOLS)[1:])],
)
def test_one_day_of_one_lot_is_enough(symbol, name):
    rng, printed = random.Random(0), PRINTS[name]
    agree = learnt(printed, symbol=symbol)
    for _ in range(150):
        day, lot = DAY + timedelta(rng.randrange(3000)), rng.choice("AB")
        lot += "".join(rng.choices("0123456789", k=rng.randint(3, 5)))
        assert agree((day, lot), printed(day, lot))
        other = day + timedelta(rng.choice([-1, 1, 10, 31, 365, rng.randrange(2, 999)]))
        assert not agree((other, lot), printed(day, lot))
        at = rng.randrange(len(lot))
        for wrong in lot[:at] + "X" + lot[at + 1 :], lot[:-1], lot[1:], lot + "1":
            assert not agree((day, wrong), printed(day, lot))
            assert not agree((day, lot), printed(day, wrong))


def test_a_print_of_month_and_year_or_of_a_part_of_the_lot():
    def printed(day, lot):
        return [f"LOTTO: {lot[1:]}", f"SCAD.: {day:%m-%Y}"]

    agree, lines = learnt(printed), printed(date(2029, 10, 1), "A5000")
    assert agree((date(2029, 10, 31), "A5000"), lines)
    assert not agree((date(2029, 11, 1), "A5000"), lines)
    assert not agree((date(2029, 10, 31), "A5001"), lines)


def test_a_second_print_of_the_lot_must_agree_too():
    lines = PRINTS["twice"](DAY, LOT)
    assert not learnt(PRINTS["twice"])((DAY, LOT), [lines[0], lines[1].replace(LOT, "A4477")])


def test_what_matches_by_chance_is_no_link():
    def printed(day, lot):
        return [f"MFG {day - timedelta(731):%d.%m.%y}", f"EXP {day:%d.%m.%y}"]

    later = date(2029, 1, 2), "77"
    for lot in "18", "0328", "1803":
        assert learnt(printed, [(DAY, lot)] * 6)(later, printed(*later))


def test_a_misread_good_frame_neither_loses_a_link_nor_widens_it():
    good = [LinkExample(contents(DAY, LOT), [f"L {LOT}", "18.03.2028"])] * 4
    good += [
        LinkExample(contents(DAY, LOT), [f"L {lot}", "18.03.2023"]) for lot in ("A4477", "A44711")
    ]
    links = learn_links(good, ["10", "17"], KNOWN_MONTHS)
    for lines, agree in (
        ([f"L {LOT}", "18.03.2028"], True),
        (["L A4477", "18.03.2028"], False),
        (["L A44711", "18.03.2028"], False),
        ([f"L {LOT}", "18.03.2023"], False),
    ):
        assert all(link.holds(contents(DAY, LOT), lines) for link in links) == agree


def test_a_second_day_tells_the_day_from_the_month():
    printed, good = PRINTS["numbers"], [(date(2028, 3, 3), LOT)] * 5 + [(date(2028, 3, 4), LOT)]
    assert not learnt(printed, good)((date(2028, 5, 6), LOT), printed(date(2028, 6, 5), LOT))


def test_months_in_another_language_are_learnt_one_by_one_unless_they_are_given():
    def printed(day, lot):
        return [f"{day:%d} {POLISH[day.month - 1]} {day:%Y}"]

    march, may, june = (date(2030, month, 2) for month in (3, 5, 6))
    for months, knows_may in (KNOWN_MONTHS, False), ([tuple(POLISH)], True):
        agree = learnt(printed, months=months)
        assert agree((march, LOT), printed(march, LOT))
        assert agree((may, LOT), printed(may, LOT)) == knows_may
        assert not agree((may, LOT), printed(june, LOT))


def test_a_misread_space_neither_fails_the_lot_nor_passes_a_part_of_it():
    agree = learnt(PRINTS["numbers"])
    for line in "LOTA4471", "LOT A447 1", "L OT A4471":
        assert agree((DAY, LOT), [line, "18.03.2028"])
        assert not agree((DAY, LOT[:-1]), [line, "18.03.2028"])

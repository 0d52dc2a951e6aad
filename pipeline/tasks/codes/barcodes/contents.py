"""Splits a barcode's contents into fields: GS1 elements by biip, and anything else into words."""

import re
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache
from typing import NamedTuple

from aoi.pipeline.inference.result import Barcode
from aoi.pipeline.tasks.codes.pattern import WHOLE

GTINS = "01", "02"  # GS1 application identifiers: of the item itself, and of those that it holds
_NAMES = dict.fromkeys(GTINS, "GTIN") | {"10": "lot", "21": "serial number"}
_NAMES |= {"11": "production date", "13": "packaging date", "15": "best-before date"}
_NAMES |= {"16": "sell-by date", "17": "expiry date"}
_RETAIL = "EAN-13", "EAN-8", "UPC-A", "UPC-E"
_WORD = re.compile(r"\d{4}[-/.]\d\d[-/.]\d\d|\d\d[-/.]\d\d[-/.]\d{2,4}|[^\W_]+")
_DATE_ENDING = re.compile(r"(?<!\d)(\d{6}|\d{8})$")
_DATE_FORMS = {6: ("%y%m%d", "%d%m%y", "%m%d%y"), 8: ("%Y%m%d", "%d%m%Y", "%m%d%Y")}


class BarcodeContents(NamedTuple):
    """`values` are by GS1 application identifier, or else under keys such as "word 2".

    `dates` has each day that a value may stand for. Only GS1 says which it is.
    """

    values: dict[str, str]
    dates: dict[str, dict[str, date]]  # by key, and then by the order of day, month and year
    is_valid_gs1: bool = False

    def describe(self, key: str) -> str:
        """One field in words, such as "the lot 4471" or "the expiry date 2028-03-18"."""
        if not key.isdigit():
            return self.values[key]
        return f"the {name_of(key)} {self.dates.get(key, {}).get('GS1', self.values[key])}"


def name_of(key: str) -> str:
    """What a message calls a field."""
    return _NAMES.get(key, f"element ({key})" if key.isdigit() else key)


def contents_of(barcode: Barcode) -> BarcodeContents:
    """Its fields. The whole text is among the values, under WHOLE."""
    return _parse(barcode.format, barcode.text, barcode.gs1)


@lru_cache(maxsize=64)
def _parse(kind: str, text: str, gs1: str | None) -> BarcodeContents:
    from biip import ParseError  # it loads tables, which a line without barcodes has no use for
    from biip.gs1_digital_link_uris import GS1DigitalLinkURI
    from biip.gs1_messages import GS1Message

    if kind in _RETAIL or (kind.startswith("ITF") and len(text) == 14):
        gs1 = "01" + text.zfill(14)
    elif not gs1 and re.match(r"01\d{16}", text):  # from a coder that leaves out the leading FNC1
        gs1 = text.replace("<GS>", "\x1d")
    with suppress(ParseError, ValueError):
        if gs1:
            elements = GS1Message.parse(gs1).element_strings
        elif text.startswith("("):
            elements = GS1Message.parse_hri(text).element_strings
        else:
            elements = GS1DigitalLinkURI.parse(text).element_strings
        return BarcodeContents(
            {WHOLE: text} | {element.ai.ai: element.value for element in elements},
            {element.ai.ai: {"GS1": element.date} for element in elements if element.date},
            not any(element.gtin_error or element.sscc_error for element in elements),
        )
    words = {f"word {number}": word for number, word in enumerate(_WORD.findall(text), 1)}
    dates = {key: days for key, word in words.items() if (days := _days_in(word))}
    return BarcodeContents({WHOLE: text} | words, dates)


def _days_in(word: str) -> dict[str, date]:
    """By its form, each date of this century that the digits at the end of `word` can be."""
    days = {}
    if digits := _DATE_ENDING.search(re.sub("[-/.]", "", word)):
        for form in _DATE_FORMS[len(digits[0])]:
            with suppress(ValueError):
                days[form] = datetime.strptime(digits[0], form).date()
    return {form: day for form, day in days.items() if day.year // 100 == 20}

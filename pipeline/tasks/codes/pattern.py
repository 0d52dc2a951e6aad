"""The text that a code must have: stated outright, or as a pattern with wildcards and dates.

Its lines are parted by |. One in square brackets is for a barcode, and the others for the print.
"""

import math
import re
import string
import unicodedata
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import chain, product
from typing import NamedTuple, TypeVar

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.date_fields import MOST_SPELLINGS, DateField, parse_date_field

MARKS, DOT_MARKS = "/-+#()*%&", ".,:"  # the latter are so small that a speck looks the same
READABLE = string.digits + string.ascii_letters + MARKS + DOT_MARKS
WHOLE = ""  # in place of a GS1 application identifier: all of a barcode's contents
_LONGEST_LINE, _LONGEST_TEXT = 200, 10_000  # characters of a line of print, and of everything


class Place(NamedTuple):
    """One character of an expected text: its name in a message, and all that may stand there.

    Nothing is `allowed` for a character that the reader does not know, such as 年.
    """

    name: str
    allowed: str


class ExpectedBarcode(NamedTuple):
    """By GS1 application identifier, or else under WHOLE, a regular expression for the value."""

    shown: str  # in a message
    fields: dict[str, re.Pattern[str]]


Text = tuple[tuple[Place, ...], ...]  # by line; empty if only barcodes are expected
ANY_RUN = Place("any characters", READABLE)
WILDCARDS = {
    "?": Place("a character", READABLE),
    "#": Place("a digit", string.digits),
    "@": Place("a letter", string.ascii_letters),
    "*": ANY_RUN,
}
_SYMBOLS = {place: symbol for symbol, place in WILDCARDS.items()}
_EXPRESSIONS = dict(zip(WILDCARDS.values(), (".", "[0-9]", "[A-Za-z]", ".*")))
_TOKEN = re.compile(r"\{([^{}]*)\}|\\(.)|(.)", re.DOTALL)
_LINE = re.compile(r"\s*\[(.*?)\]\s*\||([^|]*)\|", re.DOTALL)
_IDENTIFIER = re.compile(r"\(([0-9]{2,4})\)")
_DASHES = dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-")

Item = TypeVar("Item")
_Speller = Callable[[str], list[list[Place]]]  # from a part of a text to each way to read it


@lru_cache(maxsize=256)
def stated_text(text: str) -> Text:
    """The lines of print of a text without wildcards. Raises InputError if it is wrong."""
    return tuple(_checked(_literally(line)[0], text) for line in split_lines(text)[0])


@lru_cache(maxsize=256)
def stated_barcodes(text: str) -> tuple[ExpectedBarcode, ...]:
    """The barcodes of a text without wildcards."""
    return tuple(_barcode(contents, _literally) for contents in split_lines(text)[1])


@lru_cache(maxsize=256)
def texts_at(pattern: str, moment: date | None, tolerance: int) -> tuple[Text, ...]:
    """Each print that `pattern` gives within `tolerance` minutes of `moment`, the nearest first.

    If `moment` is only a day, any time of day will do, and if it is None, any date.
    Raises InputError if the pattern is wrong.
    """
    lines, texts = split_lines(pattern)[0], list[Text]()
    for spell in _spellers(pattern, moment, tolerance):
        choices = [[_checked(places, pattern) for places in spell(line)] for line in lines]
        texts += _combinations(choices, pattern)
    return tuple(dict.fromkeys(texts))


@lru_cache(maxsize=256)
def barcodes_at(pattern: str, moment: date | None, tolerance: int) -> tuple[ExpectedBarcode, ...]:
    """As `texts_at`, for the pattern's barcodes."""

    def spell(part: str) -> list[list[Place]]:
        return [way for speller in _spellers(pattern, moment, tolerance) for way in speller(part)]

    return tuple(_barcode(contents, spell) for contents in split_lines(pattern)[1])


@lru_cache(maxsize=256)
def split_lines(text: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The lines of print, with what word processors put in undone, and the barcodes' contents."""
    if len(text) > _LONGEST_TEXT:
        raise InputError(f"an expected text has at most {_LONGEST_TEXT:,} characters")
    text = "".join(c for c in text if unicodedata.category(c) != "Cf").strip()
    parted = text if "|" in text else re.sub(r"[\r\n]+", "|", text)
    found = [line.groups() for line in _LINE.finditer(parted + "|")]
    printed = (unicodedata.normalize("NFKC", line) for _, line in found if line is not None)
    barcodes = tuple(contents.strip() for contents, _ in found if contents is not None)
    if not all(barcodes):
        raise InputError(f"the expected text {text!r} has empty brackets; write a barcode in them")
    return tuple(line.translate(_DASHES) for line in printed), barcodes


def date_fields_of(pattern: str) -> list[DateField]:
    """All that `pattern` has in braces."""
    tokens = chain.from_iterable(map(_tokens, chain(*split_lines(pattern))))
    return [token for token in tokens if isinstance(token, DateField)]


def spelt(places: Iterable[Place]) -> str:
    """As a pattern writes them."""
    return "".join(_SYMBOLS.get(place, place.name) for place in places)


def _literally(part: str) -> list[list[Place]]:
    return [[Place(c, c) for c in part]]


def _spellers(pattern: str, moment: date | None, tolerance: int) -> list[_Speller]:
    """One for each moment at which the code may have been printed."""
    moments: list[datetime | None] = [None]
    if knows_clock := isinstance(moment, datetime):
        steps = sorted(range(-tolerance, tolerance + 1), key=abs)
        moments = [moment + timedelta(minutes=step) for step in steps]
    elif moment:  # a calendar day can have parts of two production days
        starts = {field.day_starts for field in date_fields_of(pattern)}
        moments = [datetime.combine(moment, at) for at in sorted({time(), *starts}, reverse=True)]

    def speller(at: datetime | None) -> _Speller:
        def ways(token: Place | DateField) -> list[list[Place]]:
            if isinstance(token, Place):
                return [[token]]
            texts = token.spellings(at, knows_clock=knows_clock)
            return [[WILDCARDS.get(c, Place(c, c)) for c in text] for text in texts]

        return lambda part: [
            list(chain(*way)) for way in _combinations(list(map(ways, _tokens(part))), pattern)
        ]

    return list(map(speller, moments))


@lru_cache(maxsize=256)
def _tokens(part: str) -> list[Place | DateField]:
    tokens: list[Place | DateField] = []
    for field, escaped, plain in (token.groups() for token in _TOKEN.finditer(part)):
        if field is not None:
            tokens.append(parse_date_field(field))
        elif plain in ("{", "}"):
            raise InputError(f"the expected text {part!r} has a {plain} without its partner")
        else:
            tokens.append(WILDCARDS.get(plain) or Place(plain or escaped, plain or escaped))
    if tokens.count(ANY_RUN) > 1:
        raise InputError(f"the expected text {part!r} has more than one * in a line")
    return tokens


def _combinations(choices: Sequence[Sequence[Item]], source: str) -> list[tuple[Item, ...]]:
    if math.prod(map(len, choices)) > MOST_SPELLINGS:
        raise InputError(f"the expected text {source!r} has too many parts whose length varies")
    return list(product(*choices))


def _checked(line: list[Place], source: str) -> tuple[Place, ...]:
    """One line of print, without its spaces."""
    places = []
    for place in line:
        if unicodedata.category(place.allowed[0]) == "Lo":
            places.append(Place(place.name, ""))
        elif place.allowed[0] in READABLE:
            places.append(place)
        elif not place.name.isspace():
            advice = "; a barcode is a line of its own, as in LOT 12|[(10)12]"
            raise InputError(
                f"the expected text {source!r} has {place.name!r}, which cannot be read; only "
                f"digits, Latin letters and {MARKS}{DOT_MARKS} can{advice * (place.name in '[]')}"
            )
    if all(place.allowed in DOT_MARKS for place in places):
        raise InputError(f"the expected text {source!r} has an empty line")
    if len(places) > _LONGEST_LINE:
        raise InputError(f"a line of an expected text has at most {_LONGEST_LINE} characters")
    return tuple(places)


def _barcode(contents: str, spell: _Speller) -> ExpectedBarcode:
    before, *elements = _IDENTIFIER.split(contents)
    parts = [(WHOLE, contents)] if before else list(zip(elements[::2], elements[1::2]))
    fields, shown = {}, ""
    for identifier, value in parts:
        if identifier in fields or not value.strip():
            raise InputError(f"the expected text [{contents}] needs one value for ({identifier})")
        ways = spell(value.strip())
        expressions = (
            "".join(_EXPRESSIONS.get(place) or re.escape(place.name) for place in way)
            for way in ways
        )
        fields[identifier] = re.compile("|".join(dict.fromkeys(expressions)), re.DOTALL)
        shown += (identifier and f"({identifier})") + spelt(ways[0])
    return ExpectedBarcode(shown, fields)

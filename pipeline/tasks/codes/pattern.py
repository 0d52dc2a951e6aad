"""The text that a code must have: stated outright, or as a pattern with wildcards and dates."""

import calendar
import re
import string
from datetime import date, datetime, timedelta
from functools import lru_cache
from typing import NamedTuple

from aoi.pipeline.system.errors import InputError

MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
MARKS, DOT_MARKS = "/-+#()*%&", ".,:"  # the latter are so small that a speck looks the same
READABLE = string.digits + string.ascii_letters + MARKS + DOT_MARKS


class Place(NamedTuple):
    """One character of an expected text: its name in a message, and all that may stand there."""

    name: str
    allowed: str


Text = tuple[tuple[Place, ...], ...]  # by line
ANY_RUN = Place("any characters", READABLE)
WILDCARDS = {
    "?": Place("a character", READABLE),
    "#": Place("a digit", string.digits),
    "@": Place("a letter", string.ascii_letters),
    "*": ANY_RUN,
}
_TOKEN = re.compile(r"\{(?:([+-]\d{1,5})([dmy]):)?([^{}]*)\}|\\(.)|(.)", re.DOTALL)
_DAY_FIELDS = {"Y": "####", "y": "##", "m": "##", "d": "##", "j": "###", "V": "##", "u": "#"}
_DAY_FIELDS |= {"b": "@@@"}
_CLOCK_FIELDS = {"H": "##", "M": "##", "S": "##"}


@lru_cache(maxsize=256)
def stated_text(text: str) -> Text:
    """A text without wildcards, with | between its lines. Raises InputError if none can be read."""
    return _checked([[Place(c, c) for c in line] for line in text.split("|")], text)


@lru_cache(maxsize=256)
def texts_at(pattern: str, moment: date | None, tolerance: int) -> tuple[Text, ...]:
    """Each text that `pattern` gives within `tolerance` minutes of `moment`, the nearest first.

    If `moment` is only a day, any time of day will do, and if it is None, any date.
    Raises InputError if the pattern is wrong.
    """
    moments = [moment]
    if isinstance(moment, datetime):
        steps = sorted(range(-tolerance, tolerance + 1), key=abs)
        moments = [moment + timedelta(minutes=step) for step in steps]
    return tuple(dict.fromkeys(_text_at(pattern, each) for each in moments))


def _text_at(pattern: str, moment: date | None) -> Text:
    lines: list[list[Place]] = [[]]
    for token in _TOKEN.finditer(pattern):
        amount, unit, form, escaped, plain = token.groups()
        if form is not None:
            later = moment and _after(moment, int(amount or 0), unit)
            lines[-1] += [WILDCARDS.get(c, Place(c, c)) for c in _formatted(form, later)]
        elif plain == "|":
            lines.append([])
        else:
            lines[-1].append(WILDCARDS.get(plain) or Place(plain or escaped, plain or escaped))
    if any(line.count(ANY_RUN) > 1 for line in lines):
        raise InputError(f"the expected text {pattern!r} has more than one * in a line")
    return _checked(lines, pattern)


def _after(moment: date, amount: int, unit: str | None) -> date:
    """So many days, months or years later. A month that is too short gives its last day."""
    if unit not in ("m", "y"):
        return moment + timedelta(amount)
    year, month = divmod(
        12 * moment.year + moment.month - 1 + amount * (12 if unit == "y" else 1), 12
    )
    if not 1 < year < date.max.year:
        raise InputError(f"a shelf life of {amount}{unit} leads out of the calendar")
    return moment.replace(year, month + 1, min(moment.day, calendar.monthrange(year, month + 1)[1]))


def _formatted(form: str, moment: date | None) -> str:
    """As `strftime`, with English months in capitals, and wildcards for what is not known."""
    fields = _DAY_FIELDS | _CLOCK_FIELDS

    def value(field: re.Match[str]) -> str:
        if (key := field[1]) not in fields:
            raise InputError(f"{{{form}}} has %{key}, which is none of %{' %'.join(fields)}")
        # No printer's clock agrees with the camera's to the second.
        if not moment or key == "S" or (key in _CLOCK_FIELDS and not isinstance(moment, datetime)):
            return fields[key]
        return MONTHS[moment.month - 1] if key == "b" else moment.strftime(field[0])

    if not re.match(r"[^+-]*%", form):
        raise InputError(f"{{{form}}} is no date, such as {{%d%b%Y}} or {{+540d:%d%b%Y}}")
    return re.sub("%(.?)", value, form)


def _checked(lines: list[list[Place]], source: str) -> Text:
    text = []
    for line in lines:
        places: list[Place] = []
        for place in (place for place in line if not place.name.isspace()):
            if place.allowed[0] not in READABLE:
                raise InputError(
                    f"the expected text {source!r} has {place.name!r}, which cannot be read; only "
                    f"digits, Latin letters and {MARKS}{DOT_MARKS} can"
                )
            # A dot is only looked for between two other characters.
            if place.name not in DOT_MARKS or (places and places[-1].name not in DOT_MARKS):
                places.append(place)
        text.append(tuple(places[:-1] if places and places[-1].name in DOT_MARKS else places))
    if not all(text):
        raise InputError(f"the expected text {source!r} has an empty line")
    return tuple(text)

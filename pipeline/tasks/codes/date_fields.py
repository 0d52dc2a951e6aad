"""A date in a pattern, such as {+6m:%d%b%Y;rollover}: its grammar, and the calendar behind it."""

import calendar
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from itertools import product

from aoi.pipeline.system.errors import InputError

MONTHS = ("JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC")
MOST_SPELLINGS = 256  # of one pattern at one moment, where its dates are not known

# By directive: the number of digits, and the value on a day.
_DAY: dict[str, tuple[int, Callable[[date], int]]] = {
    "Y": (4, lambda day: day.year),
    "y": (2, lambda day: day.year % 100),
    "1y": (1, lambda day: day.year % 10),
    "m": (2, lambda day: day.month),
    "d": (2, lambda day: day.day),
    "j": (3, lambda day: day.timetuple().tm_yday),
    "G": (4, lambda day: day.isocalendar().year),
    "g": (2, lambda day: day.isocalendar().year % 100),
    "1g": (1, lambda day: day.isocalendar().year % 10),
    "V": (2, lambda day: day.isocalendar().week),
    "u": (1, lambda day: day.isoweekday()),
}
_CLOCK: dict[str, Callable[[time], int]] = {
    "H": lambda clock: clock.hour,
    "I": lambda clock: (clock.hour - 1) % 12 + 1,
    "M": lambda clock: clock.minute,
}
_DIRECTIVES = (*_DAY, "b", *_CLOCK, "p", "S", "-d", "-m", "-j", "-V", "-H", "-I")
_DIRECTIVE = re.compile(r"%([-1]?.?)")
_STEP = re.compile(r"([+-][0-9]{1,5})([dwmy])")
_FIELD = re.compile(rf"\s*(?:(?P<steps>(?:{_STEP.pattern}\s*)+):)?(?P<form>[^+%-]*%.*)", re.DOTALL)
_DAY_START = re.compile(r"([01]?[0-9]|2[0-3])[:.]([0-5][0-9])")


@dataclass(frozen=True)
class DateField:
    """What stands between one pair of braces."""

    form: str
    steps: tuple[tuple[int, str], ...] = ()  # the shelf life: amounts, each with its unit
    day_starts: time = time()
    rolls_over: bool = False
    months: tuple[str, ...] = MONTHS

    def spellings(self, moment: datetime | None, *, knows_clock: bool = True) -> list[str]:
        """The text at `moment`. What is not known is # for a digit and @ for a letter.

        There are several if what is not known can have several lengths.
        """
        day = moment and self._day_at(moment)
        clock = moment.time() if moment and knows_clock else None
        parts = _DIRECTIVE.split(self.form)
        choices = [
            self._values(part, day, clock) if index % 2 else [part]
            for index, part in enumerate(parts)
        ]
        if math.prod(map(len, choices)) > MOST_SPELLINGS:
            raise InputError(f"{{{self.form}}} has too many parts whose length varies")
        return ["".join(each) for each in product(*choices)]

    def _day_at(self, moment: datetime) -> date:
        """The production day of `moment`, and then the shelf life."""
        day = moment.date() - timedelta(moment.time() < self.day_starts)
        for amount, unit in self.steps:
            try:
                if unit in "dw":
                    day += timedelta(amount * (7 if unit == "w" else 1))
                else:
                    day = self._months_later(day, amount * (12 if unit == "y" else 1))
            except (ValueError, OverflowError):
                raise InputError(
                    f"a shelf life of {amount}{unit} leads out of the calendar"
                ) from None
        return day

    def _months_later(self, day: date, months: int) -> date:
        year, month = divmod(12 * day.year + day.month - 1 + months, 12)
        first, length = date(year, month + 1, 1), calendar.monthrange(year, month + 1)[1]
        return first + timedelta((day.day if self.rolls_over else min(day.day, length)) - 1)

    def _values(self, directive: str, day: date | None, clock: time | None) -> list[str]:
        key = directive.removeprefix("-")
        if key == "b":
            shapes = (re.sub("[0-9]", "#", re.sub("[A-Za-z]", "@", name)) for name in self.months)
            return [self.months[day.month - 1]] if day else list(dict.fromkeys(shapes))
        if key == "p":
            return ["@M" if clock is None else "AM" if clock.hour < 12 else "PM"]
        width, value = 2, None  # %S stays unknown: no printer's clock is right to the second
        if key in _DAY:
            width, value = _DAY[key][0], day and _DAY[key][1](day)
        elif key in _CLOCK and clock is not None:
            value = _CLOCK[key](clock)
        least = width if key == directive else 1
        if value is None:
            return ["#" * digits for digits in range(width, least - 1, -1)]
        return [str(value).zfill(least)]


@lru_cache(maxsize=256)
def parse_date_field(source: str) -> DateField:
    """The field `source`, without its braces. Raises InputError if it is wrong."""
    head, *listed = source.split(";")
    if not (found := _FIELD.fullmatch(head)):
        raise InputError(f"{{{source}}} is no date, such as {{%d%b%Y}} or {{+540d:%d%b%Y}}")
    for directive in _DIRECTIVE.findall(found["form"]):
        if directive not in _DIRECTIVES:
            known = " %".join(_DIRECTIVES)
            raise InputError(f"{{{source}}} has %{directive}, which is none of %{known}")
    pairs = ["".join(option.split()).partition("=")[::2] for option in listed if option.strip()]
    options = {name.lower(): value for name, value in pairs}
    is_known = options.keys() <= {"day", "months", "rollover"} and not options.get("rollover")
    if not is_known or len(options) < len(pairs):
        raise InputError(
            f"{{{source}}} may end in ;day=06:00, ;rollover and ;months=JAN,FEB,..., each once"
        )
    if not (start := _DAY_START.fullmatch(options.get("day", "0:00"))):
        raise InputError(f"{{{source}}} needs the time when a day starts, as in ;day=06:00")
    names = options.get("months", ",".join(MONTHS))
    months = tuple(names.split(",") if "," in names else names)
    if len(months) != len(MONTHS) or not all(name.strip(".").isalnum() for name in months):
        raise InputError(
            f"{{{source}}} needs 12 months, as in ;months=ABCDEFGHJKLM or ;months=GEN,FEB,MAR,..."
        )
    steps = tuple((int(amount), unit) for amount, unit in _STEP.findall(found["steps"] or ""))
    day_starts = time(int(start[1]), int(start[2]))
    return DateField(found["form"], steps, day_starts, "rollover" in options, months)

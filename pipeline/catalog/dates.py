"""Parses dates in the forms that people and spreadsheets write. Ambiguous ones are refused."""

import calendar
import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache

from dateutil import parser

from aoi.pipeline.system.errors import InputError

_TIME = re.compile(r"(?:T|_|,? (?:at )?)(\d\d?:\d\d(?!.* \d{4}$).*)$")
_YEAR_LAST = re.compile(r"(\d\d?)([./ -]) ?(\d\d?)\2 ?(\d{4}|\d\d)\.?(?: (\d\d?[.h]\d\d.*))?")
# Two separators, or else two digits each: 2026-11 is a month, and not 2026-1-1.
_YEAR_FIRST = re.compile(
    r"(\d{4})(?:[./:_年 -] ?(\d\d?)[./:_月 -] ?(\d\d?)[日.]?|(\d\d)(\d\d))(?:[T_ -]+(.+)|(\d{6}))?"
)
_SHORT_YEAR = re.compile(r"(\d\d?)[-/. ]+([^\W\d]+)[-/. ]+(\d\d)")  # Excel's 13-Mar-26
_SERIAL = re.compile(r"[45]\d{4}(?:[.,]\d+)?")  # Excel's count of days, from 2009 to 2064
_SERIAL_ZERO = datetime(1899, 12, 30)
_HAS_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
PLAUSIBLE_YEARS = range(1971, 2200)  # 1970 is what an unset clock writes
_LONGEST = 100  # characters
_CENTURY = 2000
_LEADING_YEARS = range(20, 32)  # the two-digit numbers that can be a recent year or a day
_MONTHS = 12  # a larger number can only be the day
_ADVICE = "write it as 2026-04-03, or set ingest.date_format in params.yaml, such as '%d/%m/%Y'"


def day_comes_first(column: Iterable[str]) -> bool | None:
    """Whether a column's dates put the day before the month; None if they do not show it.

    13/04/2026 proves that they do, and 04/13/2026 that they do not. 26/03/15 may start with the
    year, so such dates count only if their first number takes more than two values.
    """
    found = [m for text in set(column) if (m := _YEAR_LAST.fullmatch(_without_time(text)))]
    if len({m[1] for m in found}) <= 2 and all(map(_may_start_with_year, found)):
        return None
    pairs = [(int(m[1]), int(m[3])) for m in found]
    proofs = {first > _MONTHS for first, second in pairs if (first > _MONTHS) != (second > _MONTHS)}
    return proofs.pop() if len(proofs) == 1 else None


def has_times(column: Iterable[str]) -> bool:
    """Whether a column has times of day. Spreadsheets and pandas write a bare day as midnight."""
    midnight = re.compile(r"[T\s](0?0:00(:00(\.0+)?)?(Z|[-+]\d\d:?\d\d)?|12:00(:00)?\s?AM)$")
    return not all(midnight.search(text) for text in column if text)


@lru_cache(maxsize=4096)
def production_day(
    text: str, date_format: str | None = None, day_first: bool | None = None, starts_at: float = 0
) -> date:
    """Parse a date. A time before the hour `starts_at` counts as the day before's night shift.

    Raises InputError if `text` names no day, or if day and month could be swapped.
    """
    try:
        moment, has_time = _read(" ".join(text.split()), date_format, day_first)
        day = (moment - timedelta(hours=starts_at if has_time else 0)).date()
    except (ValueError, OverflowError):
        raise InputError(f"{text!r} is not a date; {_ADVICE}") from None
    if day.year not in PLAUSIBLE_YEARS:
        raise InputError(f"date {text} is in the year {day.year}; {_ADVICE}")
    return day


def _read(text: str, date_format: str | None, day_first: bool | None) -> tuple[datetime, bool]:
    """The moment that `text` names, and whether it includes a time of day."""
    if len(text) > _LONGEST:
        raise ValueError(text)
    if date_format:
        with suppress(ValueError, re.error):
            return datetime.strptime(text, date_format), bool(re.search("%[HI]", date_format))
    if _SERIAL.fullmatch(text) and not date_format:
        days = float(text.replace(",", "."))
        return _SERIAL_ZERO + timedelta(seconds=round(days * 86400)), not days.is_integer()
    day, clock = _day(_without_time(text), date_format, day_first)
    if found := _TIME.search(text):
        if clock:
            raise ValueError(text)
        clock = found[1]
    return datetime.combine(day, _time(clock) if clock else time()), bool(clock)


def _without_time(text: str) -> str:
    return _TIME.sub("", " ".join(text[:_LONGEST].split()))


def _day(text: str, date_format: str | None, day_first: bool | None) -> tuple[date, str | None]:
    """The day that `text` names, and any time after it that is written without colons."""
    if date_format:
        with suppress(ValueError, re.error):
            return datetime.strptime(text, date_format).date(), None
    if match := _YEAR_FIRST.fullmatch(text):
        month, day = match[2] or match[4], match[3] or match[5]
        return date(int(match[1]), int(month), int(day)), match[6] or match[7]
    if (match := _YEAR_LAST.fullmatch(text)) and not date_format:
        return _year_last(match, day_first), match[5]
    if match := _SHORT_YEAR.fullmatch(text):
        text = f"{match[1]} {match[2]} {_CENTURY + int(match[3])}"
    if _HAS_MONTH_NAME.search(text) and re.search(r"\d{4}", text):
        # If two different defaults give one result, the text names its year, month and day.
        moment, check = (
            parser.parse(text, default=default, ignoretz=True)
            for default in (datetime(2000, 1, 1), datetime(2004, 3, 20))
        )
        if moment == check:
            return moment.date(), f"{moment:%H:%M}" if moment.time() != time() else None
    raise ValueError(text)


def _year_last(match: re.Match[str], day_first: bool | None) -> date:
    text, first, second, year = match[0], int(match[1]), int(match[3]), int(match[4])
    if day_first is None and _may_start_with_year(match) and first != year:
        raise InputError(f"date {text} could start or end with its two-digit year; {_ADVICE}")
    if max(first, second) > _MONTHS:
        day_first = first > _MONTHS
    elif day_first is None and first != second and min(first, second) > 0:
        months = " or ".join(calendar.month_name[n] for n in sorted((first, second)))
        raise InputError(f"date {text} could be in {months}; {_ADVICE}")
    month, day = (second, first) if day_first else (first, second)
    return date(year + _CENTURY if len(match[4]) == 2 else year, month, day)


def _may_start_with_year(match: re.Match[str]) -> bool:
    return len(match[4]) == 2 and int(match[1]) in _LEADING_YEARS and int(match[4]) <= 31


def _time(text: str) -> time:
    if re.fullmatch(r"\d{4}|\d{6}|\d\d([-._]\d\d){1,2}", text):  # as file names must spell it
        text = ":".join(re.findall(r"\d\d", text))
    return parser.parse(f"2000-01-01 {text}", ignoretz=True).time()

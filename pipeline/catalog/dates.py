"""Dates as people spell them. Day and month are never guessed."""

import calendar
import re
from collections.abc import Iterable
from datetime import date, datetime, timedelta
from functools import lru_cache

from dateutil import parser

from aoi.pipeline.errors import InputError

_YEAR_LAST = re.compile(r"(\d\d?)[./ -]+(\d\d?)[./ -]+\d{4}(?!\d)")
_YEAR_FIRST = re.compile(r"(\d{4})[./:_年-]? ?(\d\d?)[./:_月-]? ?(\d\d?)日?(?:[T_ ]+(.+))?")
_HAS_MONTH_NAME = re.compile(r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec", re.IGNORECASE)
_PLAUSIBLE_YEARS = range(1970, 2200)
_MONTHS = 12  # a larger number can only be the day
_ADVICE = "write it as 2026-04-03, or set ingest.date_format in params.yaml, such as '%d/%m/%Y'"


def day_comes_first(column: Iterable[str]) -> bool | None:
    """Whether a column's dates put the day before the month; None if it does not show.

    13/04/2026 proves that they do, and 04/13/2026 that they do not.
    """
    pairs = [(int(m[1]), int(m[2])) for text in column if (m := _YEAR_LAST.match(text))]
    proofs = {first > _MONTHS for first, second in pairs if (first > _MONTHS) != (second > _MONTHS)}
    return proofs.pop() if len(proofs) == 1 else None


@lru_cache(maxsize=4096)
def production_day(
    text: str, date_format: str | None = None, day_first: bool | None = None, starts_at: float = 0
) -> date:
    """Parse a date. A time before the hour `starts_at` counts as the day before's night shift.

    Raises InputError if `text` is no date, or if day and month could be swapped.
    """
    try:
        moment, has_time = _read(text, date_format, day_first)
        day = (moment - timedelta(hours=starts_at if has_time else 0)).date()
    except (ValueError, OverflowError):
        raise InputError(f"{text!r} is not a date; {_ADVICE}") from None
    if day.year not in _PLAUSIBLE_YEARS:
        raise InputError(f"date {text} is in the year {day.year}; {_ADVICE}")
    return day


def _read(text: str, date_format: str | None, day_first: bool | None) -> tuple[datetime, bool]:
    """The moment that `text` names, and whether it includes a time of day."""
    if date_format:
        for time in ("", " %H:%M", " %H:%M:%S"):
            try:
                has_time = "%H" in date_format + time or "%I" in date_format
                return datetime.strptime(text, date_format + time), has_time
            except (ValueError, re.error):
                continue
    if (match := _YEAR_FIRST.fullmatch(text)) and not (text.isdigit() and len(text) != 8):
        day = datetime(int(match[1]), int(match[2]), int(match[3]))
        if not match[4]:
            return day, False
        time = match[4]
        if re.fullmatch(r"\d{6}|\d\d([-.]\d\d){1,2}", time):  # as file names must spell it
            time = ":".join(re.findall(r"\d\d", time))
        return parser.parse(f"{day:%Y-%m-%d} {time}", ignoretz=True), True
    if _HAS_MONTH_NAME.search(text) and re.search(r"\d{4}", text):
        # Two different defaults show whether the text really names a day.
        moment, check = (
            parser.parse(text, default=datetime(2000, 1, day), ignoretz=True) for day in (1, 2)
        )
        if moment == check:
            return moment, ":" in text
    if (match := _YEAR_LAST.match(text)) and not date_format:
        first, second = int(match[1]), int(match[2])
        if first != second and max(first, second) <= _MONTHS and day_first is None:
            months = " or ".join(calendar.month_name[n] for n in sorted((first, second)))
            raise InputError(f"date {text} could be in {months}; {_ADVICE}")
        return parser.parse(text, dayfirst=bool(day_first), ignoretz=True), ":" in text
    raise ValueError(text)

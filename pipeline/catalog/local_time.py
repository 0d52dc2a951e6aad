"""A frame's capture time in this machine's time zone, against which printed dates are checked."""

import re
from contextlib import suppress
from datetime import date, datetime, time

from aoi.pipeline.catalog.dates import PLAUSIBLE_YEARS
from aoi.pipeline.system.errors import InputError

_ISO = re.compile(r"\d{4}-?\d\d-?\d\d(?P<clock>[T_ ]\d\d[\d:.,]*(Z|[-+][\d:]+)?)?")
_IN_PATH = re.compile(
    r"""(?<!\d)(?P<year>20\d\d) [-_./\\]? (?P<month>\d\d) [-_./\\]? (?P<day>\d\d)
    (?: (?P<iso>T) | [-_ /\\]? )
    (?P<hour>\d\d) [-_.:]? (?P<minute>\d\d) [-_.:]? (?P<second>\d\d)
    (?: (?: [-_.,]? \d{1,9} )??
        # A minus is a zone only after a T, since 134501-0100 is more often a counter.
        (?P<zone> Z(?![A-Za-z]) | (?(iso)[-+]|\+) (?:0\d|1[0-4]) [-_:]? (?:00|30|45)(?!\d) )
    | (?!\d) )""",
    re.VERBOSE,
)
_NOON = time(12)  # for a bare date, so that no tolerance for clock error reaches another day


def frame_time(given: date | str | None, path: str | None = None) -> datetime | None:
    """The local time that is `given`, or else the one in `path`; None if there is neither."""
    return time_in(path or "") if given is None else local_time(given)


def local_time(given: date | str) -> datetime:
    """Convert a date, a time or ISO 8601 text to a naive datetime in this machine's time zone.

    A time without a zone is taken as local. A bare date gives the present time if it is today, and
    else its noon.
    """
    try:
        moment = _from_iso(given.strip().upper()) if isinstance(given, str) else given
        if moment.year not in PLAUSIBLE_YEARS:
            raise ValueError(given)
    except (ValueError, AttributeError):
        raise InputError(
            f"{given!r} is not a time; write it as 2027-01-05T08:30:00, with or without a zone"
        ) from None
    if not isinstance(moment, datetime):
        now = datetime.now()
        return now if now.date() == moment else datetime.combine(moment, _NOON)
    return moment.astimezone().replace(tzinfo=None) if moment.tzinfo else moment


def time_in(path: str) -> datetime | None:
    """The last date and time in a path, as in 2026-03-27/134501.bmp, or None."""
    for found in reversed(list(_IN_PATH.finditer(path))):
        clock = "{year}{month}{day}T{hour}{minute}{second}".format_map(found.groupdict())
        zone = found["zone"] or ""
        with suppress(InputError):
            return local_time(clock + zone[:1] + re.sub(r"\D", "", zone))
    return None


def _from_iso(text: str) -> date:
    """Parse ISO 8601 strictly. `fromisoformat` alone would read some Unix timestamps as dates."""
    if not (found := _ISO.fullmatch(text)):
        raise ValueError(text)
    return datetime.fromisoformat(text) if found["clock"] else date.fromisoformat(text)

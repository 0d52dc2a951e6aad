"""The ways in which a barcode's field may be printed beside it. Spaces and marks are left out."""

import re
from collections.abc import Iterator, Sequence
from datetime import date, datetime, time
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from aoi.pipeline.tasks.codes.barcodes.contents import BarcodeContents
from aoi.pipeline.tasks.codes.date_fields import MONTHS, DateField

Months = tuple[str, ...]  # 12 names; one that is not known is empty

# Good frames show few months, so the others come from whichever of these agrees with them.
KNOWN_MONTHS: tuple[Months, ...] = (
    MONTHS,
    *(
        tuple(names.split())
        for names in (
            "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER",
            "JA FE MR AL MA JN JL AU SE OC NO DE",  # Canada's, for both its languages
            "JAN FEB MRZ APR MAI JUN JUL AUG SEP OKT NOV DEZ",
            "JAN FEB MRT APR MEI JUN JUL AUG SEP OKT NOV DEC",
            "JAN FEV MAR AVR MAI JUN JUL AOU SEP OCT NOV DEC",
            "GEN FEB MAR APR MAG GIU LUG AGO SET OTT NOV DIC",
            "ENE FEB MAR ABR MAY JUN JUL AGO SEP OCT NOV DIC",
            "JAN FEV MAR ABR MAI JUN JUL AGO SET OUT NOV DEZ",
            "A B C D E F G H I J K L",
            "A B C D E F G H J K L M",
        )
    ),
)
_DAYS, _YEARS = ("%d", "%-d"), ("%Y", "%y", "%1y")
LEAST_KEPT, _MOST_TRIMMED = 4, 8  # characters of a value of which only a part is printed


class Spelling(NamedTuple):
    """A value without `trim` characters at its two ends, or else its date in a pattern's `form`."""

    trim: tuple[int, int] = (0, 0)
    form: str = ""
    months: Months = ()
    order: str = ""  # the key of the date in BarcodeContents.dates

    def spell(self, contents: BarcodeContents, key: str) -> str:
        """The field `key`, `folded`. It is empty if this spelling cannot give it."""
        if not self.form:
            value = folded(contents.values.get(key, ""))
            return value[self.trim[0] : max(len(value) - self.trim[1], 0)]
        day = contents.dates.get(key, {}).get(self.order)
        return _spell_date(self.form, self.months, day) if day else ""

    @property
    def has_fixed_length(self) -> bool:
        """Whether it is a date with every number padded."""
        return bool(self.form) and "%-" not in self.form


def folded(text: str) -> str:
    """Its digits and Latin letters alone, in capitals, and with O as 0."""
    return re.sub("[^0-9A-Za-z]", "", text).upper().replace("O", "0")


def full_date_forms(month: str) -> Iterator[str]:
    """Each usual order and length of day, month and year, where `month` is its directive."""
    for day, year in product(_DAYS, _YEARS):
        yield from (day + month + year, month + day + year, year + month + day)


def possible_spellings(
    contents: BarcodeContents, key: str, tables: Sequence[Months]
) -> list[Spelling]:
    """All that are worth looking for in the print. `tables` name the months."""
    spare = min(max(len(folded(contents.values[key])) - LEAST_KEPT, 0), _MOST_TRIMMED)
    if key.isdigit() and key in contents.dates:
        spare = 0
    spellings = [Spelling((n, total - n)) for total in range(spare + 1) for n in range(total + 1)]
    forms: list[tuple[str, Months]] = [
        (form, ()) for year in _YEARS for form in (year + "%j", "%j" + year)
    ]
    for month, names in [("%m", ()), ("%-m", ()), *(("%b", table) for table in tables)]:
        parts = (form for other in ("%Y", "%y", "%d") for form in (month + other, other + month))
        forms += [(form, names) for form in (*full_date_forms(month), *parts)]
    orders = contents.dates.get(key, ())
    return spellings + [Spelling((0, 0), *form, order) for form in forms for order in orders]


@lru_cache(maxsize=4096)
def _spell_date(form: str, months: Months, day: date) -> str:
    if months and not months[day.month - 1]:
        return ""
    return folded(DateField(form, months=months).spellings(datetime.combine(day, time()))[0])

"""Reads CSV as spreadsheets save it, and writes CSV whose text they will not run as formulas."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from aoi.pipeline.classes import class_key
from aoi.pipeline.errors import InputError, LineError

IMAGE_COLUMN = dict.fromkeys(
    ("filename", "file", "imagename", "imagepath", "imagefile", "filepath", "path"), "image"
)
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines
# A spreadsheet that is set to another separator starts a new cell after a semicolon or a tab.
_CELL_START, _FORMULA = r"(?:^|(?<=[;\t]))", r"(?='*+\s*?[=+\-@\t\r])"
_UNGUARDED, _GUARD = re.compile(_CELL_START + _FORMULA), re.compile(f"{_CELL_START}'{_FORMULA}")


@dataclass(frozen=True)
class CsvTable:
    """A CSV file's header, the rows under it, and the character that separates its cells."""

    columns: list[str]
    rows: list[tuple[int, list[str]]]  # with their line numbers, each as long as `columns`
    separator: str


def read_csv(
    text: str, needs: Collection[str], known: Collection[str], aliases: Mapping[str, str]
) -> CsvTable | None:
    """The table under the first row that has the columns `needs`, or None if no row has.

    Headers in `known` or `aliases` are matched whatever their case and spacing.
    """

    def header_of(cells: list[str]) -> list[str]:
        keys = [class_key(cell) for cell in cells]
        names = [key if key in known else _unguard(cell) for key, cell in zip(keys, cells)]
        for alias, name in aliases.items():
            if name not in names and alias in keys:
                names[keys.index(alias)] = name
        return names

    headers = []
    for separator in _SEPARATORS:
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        try:
            for cells in islice(reader, _HEADER_WITHIN):
                if set(needs) <= set(names := header_of(cells)):
                    headers.append((len(names), reader.line_num, separator, names))
                    break
        except csv.Error:
            continue
    if not headers:
        return None
    _, header_line, separator, columns = max(headers, key=lambda header: header[0])
    if twice := [name for name in columns if name and columns.count(name) > 1]:
        raise LineError(header_line, f"has two columns named {twice[0]}")

    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    rows = []
    try:
        for cells in reader:
            cells = [_unguard(cell) for cell in cells]
            if reader.line_num <= header_line or not any(cells):
                continue
            if any(cells[len(columns) :]):
                raise LineError(reader.line_num, f"has more cells than the {len(columns)} headers")
            rows.append((reader.line_num, (cells + [""] * len(columns))[: len(columns)]))
    except csv.Error as error:
        raise LineError(reader.line_num, f"is not valid CSV: {error}") from None
    return CsvTable(columns, rows, separator)


def read_number(cell: str, separator: str = ",") -> float:
    """A number with a decimal point or comma, and perhaps thousands marks.

    1,234 could be either, and is refused. So is 1.234 where semicolons suggest decimal commas.
    """
    if re.fullmatch(r"-?[1-9]\d{0,2}" + ("[.,]" if separator == ";" else ",") + r"\d{3}", cell):
        raise InputError(f"{cell} could have a decimal or a thousands mark; write it another way")
    text = cell
    grouped = re.fullmatch(r"-?\d{1,3}([.,'\s])\d{3}((?!\1)[.,]\d+)?", cell)
    if grouped and (grouped[2] or grouped[1] not in ".,"):
        text = cell.replace(grouped[1], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"{cell!r} is not a number") from None


def csv_text(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV in which text that a spreadsheet would run as a formula has a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    for row in (columns, *rows):
        writer.writerow([_UNGUARDED.sub("'", c) if isinstance(c, str) else c for c in row])
    return text.getvalue()


def _unguard(cell: str) -> str:
    return _GUARD.sub("", cell.strip()) if "'" in cell else cell.strip()

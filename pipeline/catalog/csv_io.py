"""Reads CSV as spreadsheets save it, and writes CSV whose text they will not run as formulas."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from types import SimpleNamespace

from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.system.errors import InputError, LineError

IMAGE_COLUMN = dict.fromkeys(
    ("filename", "file", "imagename", "imagepath", "imagefile", "filepath", "path"), "image"
)
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # lines
# A mark is decimal if it is not followed by exactly three digits, or comes after 0 or four digits.
_DECIMAL_PROOFS = {
    mark: re.compile(rf"[{mark}](\d\d?|\d{{4,}})$|(^-?0|\d{{4}})[{mark}]\d+$", re.MULTILINE)
    for mark in ".,"
}
_LINE_END = re.compile(r"\r{0,2}\n|\r")
# A spreadsheet that is set to another separator starts a cell after a semicolon, tab or line end.
_CELL_START, _FORMULA = r"(?:^|(?<=[;\t\r\n]))", r"(?='*+[^\S\n]*?[=+\-@\t\r])"
_UNGUARDED, _GUARD = re.compile(_CELL_START + _FORMULA), re.compile(f"{_CELL_START}'{_FORMULA}")
# Matches a first cell that starts with #, unless it is a file's name such as `#12.png`.
_LIKE_A_COMMENT = re.compile(r"'*+#(?!\w[\w -]*\.[a-zA-Z]{3,4}\b)")


@dataclass(frozen=True)
class CsvTable:
    """A CSV file's header, the rows under it, and the character that separates its cells."""

    columns: list[str]
    rows: list[tuple[int, list[str]]]  # with their line numbers, each as long as `columns`
    separator: str

    def number_reader(self, columns: Collection[str]) -> Callable[[str], float]:
        """A `read_number` for `columns`, with the decimal mark inferred from all their cells."""
        indices = [nth for nth, name in enumerate(self.columns) if name in columns]
        text = "\n".join(cells[nth] for _, cells in self.rows for nth in indices)
        marks = [mark for mark, proof in _DECIMAL_PROOFS.items() if proof.search(text)]
        decimal = marks[0] if len(marks) == 1 else None
        return partial(read_number, separator=self.separator, decimal=decimal)


def read_csv(
    text: str, needs: Collection[str], known: Collection[str], aliases: Mapping[str, str]
) -> CsvTable | None:
    """Parse CSV, detecting its separator and its header: the first row with the columns `needs`.

    Returns None if there is no such row. Headers in `known` or `aliases` match whatever their case
    and spacing. White space around a cell is dropped. Within a quoted cell, only the file's own
    line end becomes a line feed.
    """
    if line_end := _LINE_END.search(text):
        text = text.replace(line_end[0], "\n")

    def header_of(cells: list[str]) -> list[str]:
        keys = [class_key(cell) for cell in cells]
        names = [key if key in known else _unguard(cell) for key, cell in zip(keys, cells)]
        for alias, name in aliases.items():
            if name not in names and alias in keys:
                names[keys.index(alias)] = name
        return names

    headers = []
    for separator in _SEPARATORS:
        try:
            for line, cells in islice(_records(text, separator), _HEADER_WITHIN):
                if set(needs) <= set(names := header_of(cells)):
                    headers.append((len(names), line, separator, names))
                    break
        except LineError:
            continue
    if not headers:
        return None
    _, header_line, separator, columns = max(headers, key=lambda header: header[0])
    if twice := [name for name in columns if name and columns.count(name) > 1]:
        raise LineError(header_line, f"has two columns named {twice[0]}")

    rows = []
    for line, cells in _records(text, separator, header_line, len(columns)):
        cells = [_unguard(cell) for cell in cells]
        if cells and cells[0].startswith("'") and _LIKE_A_COMMENT.match(cells[0]):
            cells[0] = cells[0][1:]
        if any(cells[len(columns) :]):
            raise LineError(line, f"has more cells than the {len(columns)} headers")
        if any(cells):
            rows.append((line, (cells + [""] * len(columns))[: len(columns)]))
    return CsvTable(columns, rows, separator)


def _records(
    text: str, separator: str, after: int = 0, width: int | None = None
) -> Iterator[tuple[int, list[str]]]:
    """Yield the line number and cells of each record after line `after`, skipping comments.

    `width` is the number of columns, once the header has been found.
    """
    number, between_records = after, True

    def lines() -> Iterator[str]:
        nonlocal number, between_records
        for line in islice(io.StringIO(text, newline=""), after, None):
            number += 1
            if not (between_records and _is_comment(line, separator, width)):
                between_records = False
                yield line

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True, strict=bool(width))
    try:
        for cells in reader:
            between_records = True
            yield number, cells
    except csv.Error as error:
        raise LineError(number, f"is not valid CSV: {error}") from None


def _is_comment(line: str, separator: str, width: int | None) -> bool:
    """Whether a line starts with #, and is not a header or row such as `#12.png,train`."""
    if not line.startswith(("#", '"#')):
        return False
    cells = [cell.strip() for cell in line.split(separator)]
    if line.lstrip('"').startswith(("# ", "##")):
        return True
    names_a_file = re.search(r"\.[a-zA-Z]{3,4}\b", cells[0])
    return not names_a_file and (len(cells) < (width or 0) or not any(cells[1:]))


def read_number(cell: str, separator: str = ",", decimal: str | None = None) -> float:
    """Parse a number with a decimal point or comma, and perhaps a thousands separator.

    1,234 is ambiguous, and raises InputError unless the decimal mark `decimal` is given. So does
    1.234 in a file whose `separator` is a semicolon, which suggests decimal commas.
    """
    text = cell
    if ambiguous := re.fullmatch(r"-?[1-9]\d{0,2}([.,])\d{3}", cell):
        if decimal is None and (ambiguous[1] == "," or separator == ";"):
            cause = "could have a decimal or a thousands mark; write it another way"
            raise InputError(f"{cell} {cause}")
        if decimal not in (None, ambiguous[1]):
            text = cell.replace(ambiguous[1], "")
    grouped = re.fullmatch(r"-?\d{1,3}([.,'\s])\d{3}((?!\1)[.,]\d+)?", cell)
    if grouped and (grouped[2] or grouped[1] not in ".,"):
        text = cell.replace(grouped[1], "")
    try:
        return float(text.replace(",", "."))
    except ValueError:
        raise InputError(f"{cell!r} is not a number") from None


def csv_text(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """CSV from which `read_csv` gets the same cells, whatever characters they hold.

    Text that would be taken for a formula or a comment gets a leading apostrophe. A byte of a
    file's name that is not UTF-8 is written like \\udce9.
    """
    lines: list[str] = []
    # The writer quotes only the characters of its own line end, so it keeps its default, CR LF.
    writer = csv.writer(SimpleNamespace(write=lambda line: lines.append(line[:-2] + "\n")))
    for row in (columns, *rows):
        writer.writerow(
            _guard(c, nth == 0) if isinstance(c, str) else c for nth, c in enumerate(row)
        )
    return "".join(lines).encode(errors="backslashreplace").decode()


def _guard(cell: str, starts_the_row: bool) -> str:
    """Escape with apostrophes whatever in a cell would be read as a formula or a comment."""
    text = cell.strip()
    prefix = "'" if starts_the_row and _LIKE_A_COMMENT.match(text) else ""
    return cell.replace(text, prefix + _UNGUARDED.sub("'", text), 1)


def _unguard(cell: str) -> str:
    """Strip a cell, and remove the apostrophes that `_guard` put before formulas."""
    return _GUARD.sub("", cell.strip()) if "'" in cell else cell.strip()

"""Reads a pick-and-place file as KiCad, Altium, EasyEDA and JLCPCB's template write it."""

import math
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from aoi.pipeline.catalog import csv_io
from aoi.pipeline.system.errors import Finding, InputError, LineError, raise_errors

MAX_BYTES, MAX_PARTS = 10_000_000, 20_000
_HEADER_WITHIN = 50  # lines
# By column, its headers in lower case and without marks or unit. The first that is present counts.
_HEADERS = {
    "name": "designator ref refdes reference references referencedesignator part name",
    "x": "midx centerx centrex posx positionx locationx x refx",
    "y": "midy centery centrey posy positiony locationy y refy",
    "angle": "rotation rot angle orientation",
    "side": "layer side tb",
    "value": "val value comment",
    "package": "package footprint pattern",
    "fitted": "fitted populate populated mounted variation",
    "unfitted": "dnp dnf donotpopulate",
}
_MM_PER_UNIT = {"mm": 1, "mil": 0.0254, "thou": 0.0254, "in": 25.4}
_UNIT = r"(mm|mil|thou|in)(?:s|ch|ches)?"
_SIDES = {
    **dict.fromkeys(("top", "toplayer", "t", "f", "fcu", "front", "topside"), "top"),
    **dict.fromkeys(("bottom", "bottomlayer", "b", "bcu", "back", "bot", "bottomside"), "bottom"),
}
_NO = "0", "no", "n", "false"
# Beside other words, NC is normally closed, NP is non-polar, and nF and nm are units.
_NOT_FITTED = re.compile(
    r"(^\s*|/)n\.?[cfmp]\.?\s*$|(?<![a-z0-9])(dn[pfim]|nopop|no[ _-]?(fit|stuff|load)|"
    r"(not|un)[ _-]?(fitted|populated|mounted)|do[ _-]not[ _-][a-z]+)(?![a-z0-9])",
    re.IGNORECASE,
)
_NO_PART = re.compile(r"fiducial|mounting_?hole|test_?point|logo|net_?tie|solder_?jumper", re.I)
_NO_PART_NAME = re.compile(
    r"(FID|FD|MH|MARK|LOGO)_?\d*|(SUB|GRAND )?TOTALS?:?|SUM|(REF|G)\*+", re.IGNORECASE
)
# KiCad's and Altium's text formats part their cells by spaces. Altium quotes a cell that has one.
_SPACED_CELL = re.compile(r'"(.*?)"(?=\s|$)|(\S+)')


@dataclass(frozen=True)
class PlacedPart:
    """One row of a pick-and-place file. Lengths are in mm, with y upwards, as seen from the top."""

    name: str
    x: float
    y: float
    angle: float = 0  # degrees anticlockwise
    side: str | None = None  # top or bottom, if the file says
    value: str | None = None
    package: str | None = None
    is_fitted: bool = True


def read_placement(path: str | os.PathLike[str]) -> list[PlacedPart]:
    """The parts of both sides, without fiducials, holes and logos. Raises InputError."""
    try:
        return _read(Path(path))
    except LineError as error:
        raise InputError(
            f"{path}:{error.line} {error}" if error.line else f"{path} {error}"
        ) from None


def _read(path: Path) -> list[PlacedPart]:
    text = _text_of(path)
    table, titles = _table_of(text)
    header = _columns_of(table.columns)
    if len(table.rows) > MAX_PARTS:
        raise LineError(None, f"has {len(table.rows):,} parts; the limit is {MAX_PARTS:,}")
    numeric = [header[key] for key in ("x", "y", "angle") if key in header]
    units = set()
    for _, cells in table.rows:
        for nth in numeric:
            if suffix := re.search(rf"\s*(?:{_UNIT}|°|deg)$", cells[nth], re.IGNORECASE):
                cells[nth] = cells[nth][: suffix.start()]
                units |= {suffix[1].lower()} if suffix[1] else set()
    stated = re.search(rf"(?:\Wunits?\b[a-z ]*[=:] *|[xy] *[(\[]){_UNIT}\b", titles, re.IGNORECASE)
    units = units or ({stated[1].lower()} if stated else set())
    if len(units) > 1:
        raise LineError(None, f"mixes the units {' and '.join(sorted(units))}")
    number = table.number_reader([table.columns[nth] for nth in numeric])
    parts: dict[tuple[str, str | None], PlacedPart] = {}
    findings = []
    for line, cells in table.rows:
        row = {key: cells[nth] for key, nth in header.items()}
        try:
            if not (row["x"] or row["y"]) and not re.fullmatch(r"[A-Za-z]+\d+", row["name"]):
                continue  # a note or a total
            if _NO_PART_NAME.fullmatch(row["name"]) or _NO_PART.search(row.get("package", "")):
                continue
            x, y, angle = number(row["x"]), number(row["y"]), number(row.get("angle") or "0")
            if not row["name"] or not all(map(math.isfinite, (x, y, angle))):
                raise InputError("needs a designator, and numbers for its position")
            value, package = row.get("value") or None, row.get("package") or None
            part = PlacedPart(row["name"], x, y, angle, _side(row), value, package, _is_fitted(row))
            if parts.setdefault((part.name, part.side), part) != part:
                raise InputError(f"lists {part.name} a second time; give one board, not a panel")
        except InputError as error:
            findings.append(Finding("error", "placement", path.name, str(error), line))
    raise_errors(findings, path)
    if len({side is None for _, side in parts}) > 1:
        unplaced = next(name for name, side in parts if side is None)
        raise LineError(None, f"gives no side for {unplaced}, though it does for other parts")
    if not parts:
        raise LineError(None, "lists no part")
    factor = _MM_PER_UNIT[units.pop() if units else _likely_unit(list(parts.values()))]
    return [replace(part, x=part.x * factor, y=part.y * factor) for part in parts.values()]


def _text_of(path: Path) -> str:
    """Altium writes Windows' code page, as in 10µF, and EasyEDA writes UTF-16."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise LineError(None, f"cannot be read: {error.strerror}") from None
    if len(data) > MAX_BYTES:
        raise LineError(None, f"is larger than {MAX_BYTES // 10**6} MB")
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise LineError(None, "is a workbook or a zip; save the placement as CSV")
    try:
        return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", "replace")


def _table_of(text: str) -> tuple[csv_io.CsvTable, str]:
    """The table, and the text down to the end of its header."""
    lines = re.split(r"\r*\n|\r", text)
    for number, line in enumerate(lines[:_HEADER_WITHIN], 1):
        titles, line = "\n".join(["", *lines[:number]]), line.lstrip("# ")
        body = lines[number:]
        for separator in ",;\t|":
            if _columns_of(line.split(separator)):
                body = [_quotes_doubled(each, line, separator) for each in body]
                whole = "\n".join([*[""] * (number - 1), line, *body])
                first = next(filter(None, (cell.strip('" ') for cell in line.split(separator))))
                if table := csv_io.read_csv(whole, [first], (), {}):
                    return table, titles
        names = re.findall(r"(?:(?:Mid|Ref|Pad) [XY]\b)\S*|\S+", line)  # older Altium has Mid X
        if _columns_of(names):
            rows = [
                (n, _spaced_cells(each, names, n))
                for n, each in enumerate(body, number + 1)
                if each.strip() and not each.startswith("#")
            ]
            return csv_io.CsvTable(names, rows, " "), titles
    raise LineError(None, "is no pick-and-place file: no header names a designator, an X and a Y")


def _quotes_doubled(line: str, header: str, separator: str) -> str:
    """Altium quotes every cell, but does not double a quote within one, such as an inch sign."""
    between = f'"{separator}"'
    cells = line[1:-1].split(between)
    if line[:1] + line[-1:] != '""' or not 1 < len(cells) == header.count(separator) + 1:
        return line
    return '"' + between.join(re.sub('"+', '""', cell) for cell in cells) + '"'


def _spaced_cells(line: str, names: list[str], number: int) -> list[str]:
    cells = [quoted or plain for quoted, plain in _SPACED_CELL.findall(line)]
    last = len(names) - 1
    ends_in_text = _key(names[last]) in ("comment", "description")
    if len(cells) == len(names) or (ends_in_text and len(cells) >= last):
        return [*cells[:last], " ".join(cells[last:])]
    raise LineError(number, f"has {len(cells)} cells under {len(names)} headers; save it as CSV")


def _key(header: str) -> str:
    return re.sub(rf"[(\[]\s*({_UNIT}|deg\w*|°)\s*[)\]]|[\W_]", "", header.casefold())


def _columns_of(headers: list[str]) -> dict[str, int]:
    """The position of each column that we know. It is empty if `headers` are no header."""
    keys, found = list(map(_key, headers)), {}
    for column, spellings in _HEADERS.items():
        if present := [keys.index(each) for each in spellings.split() if each in keys]:
            found[column] = present[0]
    return found if {"name", "x", "y"} <= found.keys() else {}


def _side(row: dict[str, str]) -> str | None:
    if (key := _key(row.get("side", ""))) and key not in _SIDES:
        raise InputError(f"the side {row['side']!r} is neither top nor bottom")
    return _SIDES.get(key)


def _is_fitted(row: dict[str, str]) -> bool:
    fitted, unfitted = (row.get(key, "").casefold() for key in ("fitted", "unfitted"))
    if fitted in _NO or _NOT_FITTED.search(f"{fitted} {row.get('value', '')}"):
        return False
    return unfitted in ("", *_NO)


def _likely_unit(parts: list[PlacedPart]) -> str:
    """KiCad's CSV names no unit, but neighbouring parts lie 0.6 to 12 mm apart."""
    places = np.unique([(part.x, part.y) for part in parts], axis=0)
    distances = np.linalg.norm(places[:200, None] - places, axis=2)
    gap = np.median(np.where(distances > 0, distances, np.inf).min(1))
    return "in" if gap < 0.5 else "mil" if 24 < gap < np.inf else "mm"

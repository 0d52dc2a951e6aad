"""The verdicts (marks) that an operator set, changed or withdrew after a frame was collected.

A raw file is never rewritten, so each `aoi collect` puts the changes into a new, numbered file.
It has the columns `hash` and `suggested`, and overrules the manifests and the files before it.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path

from aoi.pipeline.catalog.csv_io import csv_text, read_csv
from aoi.pipeline.catalog.images import Catalog
from aoi.pipeline.catalog.listing import Listing
from aoi.pipeline.catalog.sampling_columns import SUGGESTED
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding, InputError

MARKS_FILE = re.compile(r"(?:^|/)operator-marks-(\d+)\.csv$")
_COLUMNS = ("hash", SUGGESTED)


def write_marks(folder: Path, marks: Mapping[str, str | None], present: Iterable[str]) -> None:
    """Write `marks`, by image hash, numbered after the marks files among the paths `present`."""
    number = max((number for number, _ in _numbered(present)), default=0) + 1
    files.write_text(folder / f"operator-marks-{number}.csv", csv_text(_COLUMNS, marks.items()))


def with_marks(catalog: Catalog, listing: Listing) -> Catalog:
    """`catalog` with the latest mark of each image in its column `suggested`."""
    marks: dict[str, str] = {}
    findings = list(catalog.findings)
    for _, path in _numbered(listing.others):
        try:
            table = read_csv(files.read_text(listing.root / path), _COLUMNS, _COLUMNS, {})
            if table is None:
                raise InputError(f"lacks the columns {' and '.join(_COLUMNS)}")
            key, value = map(table.columns.index, _COLUMNS)
            marks |= {cells[key]: cells[value] for _, cells in table.rows}
        except InputError as error:
            findings.append(Finding.of_error("manifest", path, error))
    rows = list(catalog.rows)
    for number, row in enumerate(rows):
        if row["hash"] in marks:
            cells = dict(row["columns"]) | {SUGGESTED: marks[row["hash"]]}
            rows[number] = {**row, "columns": sorted(cell for cell in cells.items() if cell[1])}
    return replace(catalog, rows=rows, findings=findings)


def _numbered(paths: Iterable[str]) -> list[tuple[int, str]]:
    return sorted((int(match[1]), path) for path in paths if (match := MARKS_FILE.search(path)))

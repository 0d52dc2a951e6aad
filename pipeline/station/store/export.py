"""Writes a store's verdicts, or its changes, as CSV, as a workbook or as Parquet."""

import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path

from aoi.pipeline.catalog.csv_io import csv_text
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.station.store.history import CHANGE_COLUMNS
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError

Rows = Sequence[Sequence[object]]
_NUMBERS = "part", "after_part"
_SHEET_ROWS = 2**20  # the most that Excel opens


def write_table(path: Path, columns: Sequence[str], pages: Iterable[Rows]) -> int:
    """Write the kind of file that the extension of `path` names. Returns the number of rows."""
    writers = {".csv": _write_csv, ".xlsx": _write_workbook, ".parquet": _write_parquet}
    if path.suffix.lower() not in writers:
        raise InputError(f"{path} must end in .csv, .xlsx or .parquet")
    sizes = []

    def counting() -> Iterator[Rows]:
        for page in pages:
            sizes.append(len(page))
            yield page

    with files.atomic(path) as scratch:
        writers[path.suffix.lower()](scratch, columns, counting())
    return sum(sizes)


def csv_pieces(columns: Sequence[str], pages: Iterable[Rows]) -> Iterator[str]:
    """CSV in which no cell is a formula. Its byte-order mark tells spreadsheets it is UTF-8."""
    yield "\ufeff" + (header := csv_text(columns, []))
    for page in pages:
        yield csv_text(columns, page).removeprefix(header)


def change_rows(changes: Sequence[JsonObject]) -> Rows:
    """Rows of CHANGE_COLUMNS, oldest first, of what `find_changes` gives."""
    return [
        [json.dumps(c) if isinstance(c, dict) else c for c in map(change.get, CHANGE_COLUMNS)]
        for change in reversed(changes)
    ]


def _write_csv(path: Path, columns: Sequence[str], pages: Iterable[Rows]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.writelines(csv_pieces(columns, pages))


def _write_workbook(path: Path, columns: Sequence[str], pages: Iterable[Rows]) -> None:
    """Each text is a text cell, so that a serial number such as 007 or 1E5 stays as it is."""
    import xlsxwriter

    with path.open("wb") as file, xlsxwriter.Workbook(file, {"constant_memory": True}) as workbook:
        sheet = workbook.add_worksheet()
        for number, row in enumerate(
            itertools.chain([columns], itertools.chain.from_iterable(pages))
        ):
            if number >= _SHEET_ROWS:
                raise InputError("there are more rows than a sheet holds; filter them, or use .csv")
            for column, cell in enumerate(row):
                if isinstance(cell, str):
                    sheet.write_string(number, column, cell)
                elif cell is not None:
                    sheet.write_number(number, column, cell)


def _write_parquet(path: Path, columns: Sequence[str], pages: Iterable[Rows]) -> None:
    import pyarrow as pa  # which the small install lacks
    import pyarrow.parquet as pq

    kinds = dict.fromkeys(_NUMBERS, pa.int64()) | {"time": pa.timestamp("ms", "UTC")}
    schema = pa.schema([(name, kinds.get(name, pa.string())) for name in columns])
    with pq.ParquetWriter(path, schema) as writer:
        for page in filter(None, pages):
            cells: dict[str, Sequence[object]] = dict(zip(columns, zip(*page)))
            cells["time"] = [datetime.fromisoformat(str(text)) for text in cells["time"]]
            writer.write_table(pa.table(cells, schema))

"""Every stored table's schema, and the one way to read and write them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, TypeVar

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aoi.pipeline import files
from aoi.pipeline.errors import Finding, InputError
from aoi.pipeline.rows import OfImage

FORMAT_VERSION = 1
Row = TypeVar("Row")
ImageOwned = TypeVar("ImageOwned", bound=OfImage)

_text, _int, _float = pa.string(), pa.int32(), pa.float64()
_corners = {"x1": _float, "y1": _float, "x2": _float, "y2": _float}
_window = {"x": _int, "y": _int, "width": _int, "height": _int}
_rectangles = pa.list_(pa.list_(_int))
_parts = pa.list_(
    pa.struct({"x": _int, "y": _int, "scan": _text, "template": _text, "masked": _rectangles})
)
_regions = pa.list_(pa.struct({"label": _text, **_corners}))
_tile_boxes = pa.list_(
    pa.struct({"label": _text, **_corners, "painted": pa.bool_(), "box_id": _text})
)


def _schema(name: str, /, **columns: pa.DataType) -> pa.Schema:
    return pa.schema(columns, {"aoi.table": name, "aoi.format_version": str(FORMAT_VERSION)})


IMAGES = _schema(
    "images",
    image=_text,
    template=_text,
    date=pa.date32(),
    group=_text,
    width=_int,
    height=_int,
    hash=_text,
    template_hash=_text,
    orientation=_int,
    given_split=_text,
    given_verdict=_text,
    columns=pa.map_(_text, _text),
)
TILES = _schema(
    "tiles",
    image=_text,
    **_window,
    quality=_float,
    uncovered=_float,
    differing=_int,
    scan=_text,
    scan_shard=_text,
    template=_text,
    template_shard=_text,
    row=_int,
)
ALIGNMENTS = _schema(
    "alignments",
    image=_text,
    pair=_text,
    angle=_float,
    scale=_float,
    shift=_float,
    quality=_float,
    uncovered=_float,
    brightness=_float,
    contrast=_float,
    midtones=_float,
    warp=pa.binary(),
    look=pa.binary(),
    marks=pa.binary(),
)
LABELS = _schema(
    "labels", image=_text, state=_text, verdict=_text, source=_text, ignored=_regions, text=_text
)
BOXES = _schema("boxes", image=_text, box_id=_text, label=_text, **_corners)
SPLITS = _schema(
    "splits",
    image=_text,
    split=_text,
    seen_group=pa.bool_(),
    copy_of=_text,
    design=_text,
    moved_from=_text,
)
# By table, the columns that earlier releases did not write. They are read as null.
_ADDED_COLUMNS = {
    "labels.parquet": ("ignored", "text"),
    "trainset.parquet": ("image_size",),
    "inspections.parquet": ("text",),
    "splits.parquet": ("copy_of", "design", "moved_from"),
}
TRAINSET = _schema(
    "trainset",
    image=_text,
    hash=_text,
    split=_text,
    state=_text,
    **_window,
    on_grid=pa.bool_(),
    image_size=pa.list_(_int),
    parts=_parts,
    boxes=_tile_boxes,
)
SYNTHETIC = _schema(
    "synthetic",
    sample=_text,
    source=_text,
    split=_text,
    method=_text,
    **_window,
    scan=_text,
    scan_shard=_text,
    template=_text,
    template_shard=_text,
    row=_int,
    boxes=_tile_boxes,
)
PREDICTIONS = _schema("predictions", image=_text, label=_text, score=_float, **_corners)
INSPECTIONS = _schema(
    "inspections",
    image=_text,
    verdict=_text,
    score=_float,
    reason=_text,
    text=_text,
    pair=_text,
    key=_text,
)
FINDINGS = _schema(
    "findings",
    severity=_text,
    check=_text,
    file=_text,
    cause=_text,
    line=_int,
    image=_text,
    score=_float,
)


def file_name(schema: pa.Schema) -> str:
    """The name under which a table is stored."""
    return f"{schema.metadata[b'aoi.table'].decode()}.parquet"


def from_rows(rows: Sequence[Mapping[str, object]], schema: pa.Schema) -> pd.DataFrame:
    """A frame with the schema's columns and types, even when there are no rows."""
    return pa.Table.from_pylist(list(rows), schema).to_pandas()


def from_columns(columns: Mapping[str, Sequence[object]], schema: pa.Schema) -> pd.DataFrame:
    """A frame with the schema's columns and types, from a list for each column."""
    return pa.Table.from_pydict(columns, schema).to_pandas()


def write(path: Path, frame: pd.DataFrame, schema: pa.Schema) -> None:
    """Write the schema's columns of `frame`. Equal rows give equal bytes, which DVC relies on."""
    columns = [pa.array(frame[field.name], field.type, from_pandas=True) for field in schema]
    table = pa.Table.from_arrays(columns, schema=schema).combine_chunks()
    with files.atomic(path) as scratch:
        pq.write_table(table, scratch, compression="zstd", write_page_checksum=True)


def read(path: Path, schema: pa.Schema) -> pd.DataFrame:
    """Read a stored table, and check that it is whole and not of a newer format."""
    if not path.is_file():
        raise InputError(f"{path} is missing; run `dvc repro`, or `dvc pull`")
    try:
        table = pq.ParquetFile(path, page_checksum_verification=True).read()
        stored = table.schema.metadata or {}
        if int(stored.get(b"aoi.format_version", 0)) > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer aoi; upgrade aoi-pipeline")
        for name in _ADDED_COLUMNS.get(file_name(schema), ()):
            if name not in table.column_names:
                table = table.append_column(name, pa.nulls(len(table), schema.field(name).type))
        return table.select(schema.names).to_pandas()
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is damaged ({str(error).splitlines()[0]}); `dvc repro` makes it again"
        ) from None


def write_findings(path: Path, findings: list[Finding]) -> None:
    """Store findings as a table."""
    write(path, from_rows([asdict(finding) for finding in findings], FINDINGS), FINDINGS)


def records(frame: pd.DataFrame, kind: type[Row]) -> list[Row]:
    """The rows of `frame` as the TypedDict `kind`, with None for each missing value."""
    required: frozenset[str] = getattr(kind, "__required_keys__", frozenset())
    if lacking := required - set(frame.columns):
        raise TypeError(f"the table lacks {sorted(lacking)}, and so holds no {kind.__name__}")
    return _plain_rows(frame)


def by_image(frame: pd.DataFrame, kind: type[ImageOwned]) -> dict[str, list[ImageOwned]]:
    """The `records` of each image. An image with none gives an empty list."""
    rows = defaultdict(list)
    for row in records(frame, kind):
        rows[row["image"]].append(row)
    return rows


def is_in(names: pd.Series, others: Iterable[str]) -> pd.Series:
    """`names.isin(others)` for text. Pandas converts `others` one by one, 30 times as slowly."""
    ours, theirs = (pa.array(own, pa.large_string(), from_pandas=True) for own in (names, others))
    return pd.Series(pc.is_in(ours, theirs).to_numpy(zero_copy_only=False), names.index)


def _plain_rows(frame: pd.DataFrame) -> list[Any]:
    names, cells = list(frame.columns), frame.astype(object).where(frame.notna(), None)
    return [dict(zip(names, row)) for row in cells.to_numpy().tolist()]


def read_findings(path: Path) -> list[Finding]:
    """Read what `write_findings` stored."""
    return [Finding(**row) for row in _plain_rows(read(path, FINDINGS).astype({"line": "Int32"}))]

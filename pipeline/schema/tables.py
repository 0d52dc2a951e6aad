"""Every stored table's schema, and the one way to read and write them."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar, is_typeddict

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from aoi.pipeline.schema.rows import OfImage
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding, InputError

FORMAT_VERSION = 1
_PART_ROWS = 32_768
Row = TypeVar("Row")
ImageOwned = TypeVar("ImageOwned", bound=OfImage)

_text, _int, _float = pa.string(), pa.int32(), pa.float64()
_corners = {"x1": _float, "y1": _float, "x2": _float, "y2": _float}
_window = {"x": _int, "y": _int, "width": _int, "height": _int}
_pixels = dict.fromkeys(("scan", "scan_shard", "template", "template_shard"), _text) | {"row": _int}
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
OTHER_FILES = _schema("other_files", file=_text, hash=_text)
TILES = _schema(
    "tiles", image=_text, **_window, quality=_float, uncovered=_float, differing=_int, **_pixels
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
    "trainset.parquet": ("image_size", "text"),
    "inspections.parquet": ("text", "barcodes"),
    "predictions.parquet": ("part",),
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
    text=_text,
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
    **_pixels,
    boxes=_tile_boxes,
)
PREDICTIONS = _schema("predictions", image=_text, label=_text, score=_float, **_corners, part=_text)
INSPECTIONS = _schema(
    "inspections",
    image=_text,
    verdict=_text,
    score=_float,
    reason=_text,
    text=_text,
    barcodes=_text,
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


def from_rows(rows: Iterable[Mapping[str, object]], schema: pa.Schema) -> pd.DataFrame:
    """A DataFrame of `rows` with the schema's columns and types, even when there are no rows."""
    return joined(parts_of(rows, schema), schema)


def from_columns(columns: Mapping[str, Sequence[object]], schema: pa.Schema) -> pd.DataFrame:
    """A DataFrame with the schema's columns and types, from a list for each column."""
    return pa.Table.from_pydict(columns, schema).to_pandas()


def slices_of(frame: pd.DataFrame) -> Iterator[pd.DataFrame]:
    """Yield a DataFrame in slices of `_PART_ROWS` rows, to bound the memory of work on it."""
    return (frame.iloc[start : start + _PART_ROWS] for start in range(0, len(frame), _PART_ROWS))


def parts_of(rows: Iterable[Mapping[str, object]], schema: pa.Schema) -> Iterator[pa.Table]:
    """Yield `rows` as Arrow tables of at most `_PART_ROWS` rows each."""
    rest = iter(rows)
    while part := list(islice(rest, _PART_ROWS)):
        yield pa.Table.from_pylist(part, schema)


def joined(parts: Iterable[pa.Table], schema: pa.Schema) -> pd.DataFrame:
    """Concatenate Arrow tables into one DataFrame, which has the schema's columns even if empty."""
    frames = [*map(_as_frame, parts)] or [_as_frame(schema.empty_table())]
    return pd.concat(frames, ignore_index=True)


def _as_frame(part: pa.Table) -> pd.DataFrame:
    frame = part.to_pandas()
    if "columns" in frame:  # equal lists share one object, or they would take most of the memory
        known: dict[object, object] = {}
        shared = [cells and known.setdefault(tuple(cells), cells) for cells in frame["columns"]]
        frame["columns"] = pd.Series(shared, dtype=object)
    return frame


def write(path: Path, frame: pd.DataFrame, schema: pa.Schema) -> None:
    """Write the schema's columns of `frame`. Equal rows give equal bytes, which DVC relies on."""

    def convert(part: pd.DataFrame) -> pa.Table:
        columns = [pa.array(part[field.name], field.type, from_pandas=True) for field in schema]
        return pa.Table.from_arrays(columns, schema=schema)

    write_parts(path, map(convert, slices_of(frame)), schema)


def write_parts(path: Path, parts: Iterable[pa.Table], schema: pa.Schema) -> None:
    """Write a table that need not fit in memory. Equal parts give equal bytes."""
    with (
        files.atomic(path) as scratch,
        pq.ParquetWriter(scratch, schema, compression="zstd", write_page_checksum=True) as writer,
    ):
        for part in parts:
            writer.write_table(part.combine_chunks())


def read(path: Path, schema: pa.Schema, only: Collection[str] | None = None) -> pd.DataFrame:
    """Read a stored table, or `only` some of its columns."""
    return joined(read_parts(path, schema, only), schema)


def read_rows(path: Path, schema: pa.Schema, kind: type[Row]) -> Iterator[Row]:
    """The rows of a stored table as the TypedDict `kind`, without holding all of them."""
    for part in read_parts(path, schema, _keys_of(kind, schema.names)):
        yield from part.to_pylist()


def read_parts(
    path: Path, schema: pa.Schema, only: Collection[str] | None = None
) -> Iterator[pa.Table]:
    """Yield a stored table by Parquet row group. Raises InputError if it is damaged or too new."""
    if not path.is_file():
        raise InputError(f"{path} is missing; run `dvc repro`, or `dvc pull`")
    names = [name for name in schema.names if only is None or name in only]
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            stored = file.schema_arrow
            if int((stored.metadata or {}).get(b"aoi.format_version", 0)) > FORMAT_VERSION:
                raise InputError(f"{path} was written by a newer aoi; upgrade aoi-pipeline")
            absent = set(_ADDED_COLUMNS.get(file_name(schema), ())) - set(stored.names)
            present = [name for name in names if name not in absent]
            groups = (file.read_row_group(n, present) for n in range(file.num_row_groups))
            for part in groups if file.num_row_groups else [stored.empty_table()]:
                for name in absent:
                    part = part.append_column(name, pa.nulls(len(part), schema.field(name).type))
                yield part.select(names)
    except (pa.ArrowException, OSError, KeyError, ValueError) as error:
        raise InputError(
            f"{path} is damaged ({str(error).splitlines()[0]}); `dvc repro` makes it again"
        ) from None


def write_findings(path: Path, findings: list[Finding]) -> None:
    """Store findings as a table."""
    write(path, from_rows([asdict(finding) for finding in findings], FINDINGS), FINDINGS)


def records(frame: pd.DataFrame, kind: type[Row]) -> list[Row]:
    """The rows of `frame` as the TypedDict `kind`, with None for each missing value."""
    _keys_of(kind, frame.columns)
    return [row for part in slices_of(frame) for row in _plain_rows(part)]


def each_record(frame: pd.DataFrame, kind: type[Row]) -> Iterator[Row]:
    """Like `records`, but lazy, and only with the columns that `kind` has."""
    for part in slices_of(frame[_keys_of(kind, frame.columns)]):
        yield from _plain_rows(part)


def _keys_of(kind: type, columns: Iterable[str]) -> list[str]:
    """The names in `columns` that are keys of the TypedDict `kind`; all of them for a plain dict.

    Raises TypeError if a required key is not among `columns`.
    """
    if not is_typeddict(kind):
        return list(columns)
    if lacking := kind.__required_keys__ - set(columns):  # type: ignore[attr-defined]
        raise TypeError(f"the table lacks {sorted(lacking)}, and so holds no {kind.__name__}")
    return [name for name in columns if name in kind.__annotations__]


def by_image(frame: pd.DataFrame, kind: type[ImageOwned]) -> dict[str, list[ImageOwned]]:
    """The `records` of `frame`, grouped by image. Any other image gives an empty list."""
    rows = defaultdict(list)
    for row in records(frame, kind):
        rows[row["image"]].append(row)
    return rows


def is_in(names: pd.Series, others: Iterable[str]) -> pd.Series:
    """`names.isin(others)` for text. Pandas converts `others` one by one, 30 times as slowly."""
    ours, theirs = (pa.array(each, pa.large_string(), from_pandas=True) for each in (names, others))
    return pd.Series(pc.is_in(ours, theirs).to_numpy(zero_copy_only=False), names.index)


def _plain_rows(frame: pd.DataFrame) -> list[Any]:
    names, cells = list(frame.columns), frame.astype(object).where(frame.notna(), None)
    return [dict(zip(names, row)) for row in cells.to_numpy().tolist()]


def read_findings(path: Path) -> list[Finding]:
    """Read what `write_findings` stored."""
    return [Finding(**row) for row in _plain_rows(read(path, FINDINGS).astype({"line": "Int32"}))]

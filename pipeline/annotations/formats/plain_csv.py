"""CSV with the columns image, label, x1, y1, x2, y2. A row with only an image marks it clean."""

from collections.abc import Iterator, Sequence

from aoi.pipeline.annotations.documents import (
    Document,
    Entry,
    is_flagged,
    refuse_scores,
    stated_size,
)
from aoi.pipeline.annotations.pictures import Picture
from aoi.pipeline.annotations.shapes import Shape
from aoi.pipeline.catalog.csv_io import IMAGE_COLUMN, CsvTable, csv_text, read_csv
from aoi.pipeline.geometry.boxes import XYXY
from aoi.pipeline.system.errors import InputError

SUFFIXES = ("csv", "tsv")
IMAGE_FOLDER = "images"
COLUMNS = ("image", "label", *XYXY, "x", "y", "width", "height", "score")
ALIASES = {
    **IMAGE_COLUMN,
    **dict.fromkeys(("class", "classname", "category", "defect", "type", "name"), "label"),
    **dict(zip(("xmin", "ymin", "xmax", "ymax"), XYXY)),
    **dict(zip(("left", "top", "right", "bottom"), XYXY)),
    **dict.fromkeys(("confidence", "conf"), "score"),
}


def _table(document: Document) -> CsvTable | None:
    return read_csv(document.content, ("image", "label"), COLUMNS, ALIASES) or read_csv(
        document.content, ("x1", "y1"), COLUMNS, ALIASES
    )


def recognises(document: Document) -> bool:
    """Whether a header row names the columns image and label, or x1 and y1."""
    return _table(document) is not None


def read(document: Document) -> Iterator[Entry]:
    """Yield an entry for each image, with the boxes of all its rows."""
    table = _table(document)
    assert table is not None
    if missing := [name for name in ("image", "label", *XYXY) if name not in table.columns]:
        raise InputError(f"lacks the columns {', '.join(missing)}; a box is its two corners")
    entries: dict[str, Entry] = {}
    scores = []
    number = table.number_reader((*XYXY, "width", "height", "score"))
    extra_columns = [name for name in table.columns if name not in COLUMNS]
    for line, cells in table.rows:
        row = dict(zip(table.columns, cells))
        try:
            if not row["image"]:
                raise InputError("the image cell is empty")
            if row["image"] not in entries:
                size = [number(row.get(side) or "0") for side in ("width", "height")]
                entries[row["image"]] = Entry([row["image"]], [], stated_size(*size), line)
            if row["label"] or any(row[name] for name in XYXY):
                scores.append(number(row.get("score") or "1"))
                x1, y1, x2, y2 = (number(row[name]) for name in XYXY)
                ignored = is_flagged((name, row[name]) for name in extra_columns)
                shape = Shape(row["label"], x1, y1, x2, y2, line, ignored=ignored)
                entries[row["image"]].shapes.append(shape)
        except InputError as error:
            document.problem(line, str(error))
    refuse_scores(scores)
    yield from entries.values()


def write(pictures: Sequence[Picture], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and text of boxes.csv. It gets a column `score` or `ignore` if needed."""
    columns = ["image", "label", *XYXY]
    if any(picture.scores for picture in pictures):
        columns.append("score")
    elif any(picture.ignored for picture in pictures):
        columns.append("ignore")
    rows: list[Sequence[object]] = []
    for picture in pictures:
        for box, score, is_ignored in picture.shapes:
            last = int(is_ignored) if score is None else score
            row = [picture.name, box.label, *(round(edge, 3) for edge in box.xyxy), last]
            rows.append(row[: len(columns)])
        if not picture.shapes:
            rows.append([picture.name, *[""] * (len(columns) - 1)])
    # The byte-order mark tells a spreadsheet that the text is UTF-8.
    yield "boxes.csv", "\ufeff" + csv_text(columns, rows)

"""CSV with the columns image, label, x1, y1, x2, y2. A row with only an image marks it clean."""

from collections.abc import Iterator, Sequence

from aoi.pipeline.annotations.documents import Document, Entry, refuse_scores, stated_size
from aoi.pipeline.annotations.pictures import Picture
from aoi.pipeline.boxes import XYXY
from aoi.pipeline.catalog.sheet import IMAGE_COLUMN, Sheet, read_number, read_sheet, sheet_text
from aoi.pipeline.errors import InputError

SUFFIXES = ("csv", "tsv")
IMAGE_FOLDER = "images"
_KNOWN = ("image", "label", *XYXY, "x", "y", "width", "height", "score")
_ALIASES = {
    **IMAGE_COLUMN,
    **dict.fromkeys(("class", "classname", "category", "defect", "type", "name"), "label"),
    **dict(zip(("xmin", "ymin", "xmax", "ymax"), XYXY)),
    **dict(zip(("left", "top", "right", "bottom"), XYXY)),
    "confidence": "score",
}


def _sheet(document: Document) -> Sheet | None:
    return read_sheet(document.content, ("image", "label"), _KNOWN, _ALIASES) or read_sheet(
        document.content, ("x1", "y1"), _KNOWN, _ALIASES
    )


def recognises(document: Document) -> bool:
    return _sheet(document) is not None


def read(document: Document) -> Iterator[Entry]:
    table = _sheet(document)
    assert table is not None
    if missing := [name for name in ("image", "label", *XYXY) if name not in table.columns]:
        raise InputError(f"lacks the columns {', '.join(missing)}; a box is its two corners")
    entries: dict[str, Entry] = {}
    scores = []
    for line, cells in table.rows:
        row = dict(zip(table.columns, cells))
        try:
            if not row["image"]:
                raise InputError("the image cell is empty")
            if row["image"] not in entries:
                size = [read_number(row.get(side) or "0") for side in ("width", "height")]
                entries[row["image"]] = Entry([row["image"]], [], stated_size(*size), line=line)
            if row["label"] or any(row[name] for name in XYXY):
                scores.append(read_number(row.get("score") or "1"))
                x1, y1, x2, y2 = (read_number(row[name], table.separator) for name in XYXY)
                entries[row["image"]].shapes.append((row["label"], x1, y1, x2, y2, line))
        except InputError as error:
            document.problem(line, str(error))
    refuse_scores(scores)
    yield from entries.values()


def write(pictures: Sequence[Picture], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    scored = any(box.score is not None for picture in pictures for box in picture.boxes)
    columns = ["image", "label", *XYXY, "score"][: 6 + scored]
    rows: list[Sequence[object]] = []
    for picture in pictures:
        rows += [
            [picture.name, box.label, *(round(v, 3) for v in box[1:5]), box.score][: len(columns)]
            for box in picture.boxes
        ] or [[picture.name, *[""] * (len(columns) - 1)]]
    # The byte-order mark tells a spreadsheet that the text is UTF-8.
    yield "boxes.csv", "\ufeff" + sheet_text(columns, rows)

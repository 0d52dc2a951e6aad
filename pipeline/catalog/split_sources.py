"""Reads which images a list or a label file names, so that its split can be given to them.

Only the names are read here. The stage `annotate` reads the labels, and reports malformed files.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from aoi.pipeline.catalog import csv_io
from aoi.pipeline.catalog.finder import path_in_url
from aoi.pipeline.catalog.listing import IMAGE_REFERENCE
from aoi.pipeline.catalog.split_names import split_in, split_name
from aoi.pipeline.schema import deeppcb
from aoi.pipeline.system.errors import LineError

SPLIT_COLUMNS = ("split", "subset", "set", "partition", "phase", "usage")
_BOX = re.compile(r"([\s,;]{1,3}-?[\d.]+){4}")
_VOC_PRESENCE = re.compile(r"\s-?[01]$")  # ends each line of VOC's lists for one class


class Mention(NamedTuple):
    """A reference to an image in a list or a label file."""

    names: tuple[str, ...]  # ways to find the image, best first
    split: str | None = None  # if the file gives one for this image; else the file's name does
    line: int | None = None
    deeppcb_names: bool = False


def in_list(text: str) -> Iterator[Mention]:
    """Yield the image on each line of a list. It may be quoted, and followed by a label or class.

    Raises LineError at a line that has boxes, which would otherwise be lost.
    """
    for number, line in enumerate(text.splitlines(), 1):
        line = line.strip()
        if pair := deeppcb.listed_image(line):
            yield Mention((pair.strip(),), line=number, deeppcb_names=True)
        elif line:
            start = IMAGE_REFERENCE.match(line)
            if start and _BOX.search(line, start.end()):
                raise LineError(number, "has boxes after the image's name, in no known format")
            bare = start[0] if start else _VOC_PRESENCE.sub("", line)
            names = dict.fromkeys((bare.strip(" \t\"'"), line))
            yield Mention(tuple(names)[:: 1 if start else -1], line=number)


def in_json(content: Any) -> Iterator[Mention]:
    """The images of a COCO file, of Label Studio's tasks, or of lists under keys like `train`."""
    if isinstance(content, list):
        for task in content:
            data = task.get("data", task) if isinstance(task, dict) else {"image": task}
            yield from (Mention((path,)) for path in map(path_in_url, data.values()) if path)
    elif "images" in content:
        for image in content["images"]:
            yield Mention((image["file_name"],), split_name(str(image.get("split", ""))))
    else:
        for key, names in content.items():
            if (split := split_name(key)) and isinstance(names, list):
                yield from (Mention((str(name),), split) for name in names)


def in_cvat(root: Any) -> Iterator[Mention]:
    """The images of CVAT's XML. An export of a project states each one's subset."""
    for image in root.findall("image"):
        name, subset = image.attrib["name"], image.get("subset", ".")
        yield Mention((f"{subset}/{name}", name), split_name(subset))


def in_csv(text: str) -> Iterator[Mention]:
    """The images in a table, with the split in a column such as `split` or `subset`."""
    aliases = csv_io.IMAGE_COLUMN | dict.fromkeys(("imageid", "img", "name", "id"), "image")
    table = csv_io.read_csv(text, ["image"], ("image", *SPLIT_COLUMNS), aliases)
    if table is None:
        return
    column = split_column(table)
    for line, cells in table.rows:
        row = dict(zip(table.columns, cells))
        yield Mention((row["image"],), split_name(row[column]) if column else None, line)


def split_column(table: csv_io.CsvTable) -> str | None:
    """The column with a name like `subset`, if all of its cells name splits."""
    for nth, column in enumerate(table.columns):
        if column.casefold() in SPLIT_COLUMNS:
            values = {cells[nth] for _, cells in table.rows} - {""}
            if values and all(map(split_in, values)):
                return column
    return None

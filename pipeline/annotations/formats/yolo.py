"""YOLO text: `class cx cy width height` as shares of the image, or `class x y x y ...` outlines.

Class numbers mean what the nearest data.yaml, classes.txt or obj.names says, so two exports
that number their classes differently can lie side by side.
"""

import io
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from ruamel.yaml import YAML, MappingNode, ScalarNode, SequenceNode, YAMLError
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from aoi.pipeline import files
from aoi.pipeline.annotations.documents import Document, Entry, bounding_box, refuse_scores
from aoi.pipeline.annotations.formats import deeppcb
from aoi.pipeline.annotations.pictures import Picture, by_split, format_number
from aoi.pipeline.boxes import Box
from aoi.pipeline.deeppcb import CLASS_OF_NUMBER
from aoi.pipeline.errors import InputError

SUFFIXES = ("txt",)
IMAGE_FOLDER = "images"
NAMES_FILE = re.compile(r"(^|/)([^/]+\.ya?ml|classes\.txt|[^/]+\.names|_darknet\.labels)$", re.I)
_RELATIVE_LINE = re.compile(r"^\s*\d+(\.0*)?(\s+-?([01]?[.,]\d+|[01]|[\d.]+e-\d+)){4,}\s*$", re.M)
_LARGEST_SHARE = 1.5  # a larger value is in pixels, and no share that overhangs the image
_SHARE_DIGITS = 9  # decimals written, which keep 0.01 px in the largest image
_MAX_NAMES_BYTES = 1_000_000


def recognises(document: Document) -> bool:
    """Whether the text is YOLO's and not DeepPCB's, unless `annotate.text_format` decides."""
    if document.params.text_format != "auto":
        return document.params.text_format != "deeppcb" and deeppcb.recognises(document)
    if _RELATIVE_LINE.search(document.content):
        return True
    # Whole numbers fit both text formats. Beside YOLO's class list they are taken for YOLO, and
    # so refused as pixels, unless only DeepPCB's reading gives every line a class.
    names = document.class_names()
    if not names or "," in document.content or not deeppcb.recognises(document):
        return False
    rows = [line.split() for line in document.content.splitlines() if line.strip()]
    return all(row[0] in names for row in rows) or any(r[-1] not in CLASS_OF_NUMBER for r in rows)


def read(document: Document) -> Iterator[Entry]:
    """Yield the file's one entry. A malformed line is noted in `document.problems`."""
    names = document.class_names() or document.params.aliases
    if not names:
        raise InputError("is YOLO, but no data.yaml, classes.txt or obj.names names its classes")
    in_pixels = document.params.text_format == "yolo-pixels"
    boxes: list[Box] = []
    box_lines: list[int] = []
    for line, text in enumerate(document.content.split("\n"), 1):
        if not (fields := text.replace(",", ".").split()):
            continue
        try:
            index, *values = map(float, fields)
            if len(values) == 5:
                refuse_scores([values.pop()])
            label = names.get(f"{index:g}", "")
            if len(values) == 4:
                x, y, width, height = values
                box = Box(label, x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            elif len(values) >= 6:
                box = bounding_box(label, zip(values[::2], values[1::2], strict=True))
            else:
                raise ValueError(text)
        except ValueError:
            document.problem(line, f"expected `class cx cy width height`, found {text[:60]!r}")
            continue
        if max(values) > _LARGEST_SHARE and not in_pixels:
            document.problem(
                line,
                "has pixel values where YOLO has shares from 0 to 1; if they are centre and size, "
                "set annotate.text_format to yolo-pixels, and if it is DeepPCB text, to deeppcb",
            )
        elif not label:
            document.problem(line, f"class number {fields[0]} is not in the export's class list")
        else:
            boxes.append(box)
            box_lines.append(line)
    # Even with yolo-pixels, a file that stays within 0 to 1 holds shares.
    relative = not in_pixels or all(max(box.xyxy) <= _LARGEST_SHARE for box in boxes)
    yield Entry([document.stem], boxes, relative=relative, box_lines=box_lines)


def read_class_names(path: Path) -> dict[str, str] | None:
    """Names by number from a file that NAMES_FILE matches; None if it lists none."""
    if path.stat().st_size > _MAX_NAMES_BYTES:
        raise InputError("is too large to be a class list")
    text = files.read_text(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        return {
            str(n): name for n, name in enumerate(filter(None, map(str.strip, text.splitlines())))
        }
    try:
        # Nodes keep every name as text: `007` is a class, not a number.
        content = YAML(typ="safe", pure=True).compose(text)
    except (YAMLError, RecursionError, AssertionError):  # the last, for an unknown %YAML version
        raise InputError("is not valid YAML, or is nested too deeply") from None
    pairs = content.value if isinstance(content, MappingNode) else []
    sections = {key.value: node for key, node in pairs if isinstance(key, ScalarNode)}
    if "kpt_shape" in sections:
        raise InputError("describes key points, which would pass for outlines; export boxes")
    names = sections.get("names")
    if names is None or not names.value:
        return None
    if isinstance(names, SequenceNode) and all(isinstance(n, ScalarNode) for n in names.value):
        return {str(n): name.value for n, name in enumerate(names.value)}
    if isinstance(names, MappingNode) and all(
        isinstance(node, ScalarNode) for pair in names.value for node in pair
    ):
        return {key.value: name.value for key, name in names.value}
    raise InputError("its names are not a list of class names")


def write(pictures: Sequence[Picture], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and text of each picture's labels, each split's list, and data.yaml."""
    for picture in pictures:
        lines = []
        for (label, x1, y1, x2, y2), score in picture.boxes_with_scores:
            w, h = picture.width, picture.height
            values = [(x1 + x2) / 2 / w, (y1 + y2) / 2 / h, (x2 - x1) / w, (y2 - y1) / h]
            values += [] if score is None else [score]
            numbers = " ".join(format_number(value, _SHARE_DIGITS) for value in values)
            lines.append(f"{classes.index(label)} {numbers}\n")
        yield f"labels/{picture.stem}.txt", "".join(lines)
    splits = by_split(pictures)
    for split, members in splits.items():
        yield f"{split}.txt", "".join(f"./{IMAGE_FOLDER}/{p.name}\n" for p in members)
    # Quoted, because Ultralytics reads YAML 1.1, in which a bare `no` is False.
    names = dict(enumerate(map(DoubleQuotedScalarString, classes)))
    description = io.StringIO()
    YAML().dump({split: f"{split}.txt" for split in splits} | {"names": names}, description)
    yield "data.yaml", description.getvalue()

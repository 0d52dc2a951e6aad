"""YOLO text: `class cx cy width height` normalised to 0 to 1, or `class x y x y ...` outlines.

Class numbers mean what the nearest data.yaml, classes.txt or obj.names says, so two exports
that number their classes differently can lie side by side.
"""

import io
import re
from collections.abc import Iterator, Sequence

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString

from aoi.pipeline.annotations.class_lists import ClassList
from aoi.pipeline.annotations.documents import Document, Entry, refuse_scores
from aoi.pipeline.annotations.formats import deeppcb
from aoi.pipeline.annotations.formats.label_studio import MAYBE_UNOPENED
from aoi.pipeline.annotations.pictures import Picture, by_split, format_number
from aoi.pipeline.annotations.shapes import Shape, bounding_box
from aoi.pipeline.schema.deeppcb import CLASS_OF_NUMBER
from aoi.pipeline.system.errors import InputError

SUFFIXES = ("txt",)
IMAGE_FOLDER = "images"
_CLASS = r"^[ \t]*\d+(?:\.\d*)?(?:e[-+]?\d+)?"
_SHARE = r"-?(?:[01]?\.\d+|[01]\.?|\d(?:\.\d*)?e-\d+|[01](?:\.\d*)?e\+?0+)"
_RELATIVE_LINE = re.compile(
    rf"{_CLASS}(?:(?:[ \t;]+(?:{_SHARE}|-?[01]?,\d+)){{4}}(?![^\s;])"
    rf"|(?=[^.e\n]{{,20}}[.e])(?:[ \t]*,[ \t]*{_SHARE}){{4}}(?![^\s,]))",
    re.MULTILINE | re.IGNORECASE,
)
_LARGEST_SHARE = 1.5  # a larger value is taken for pixels, not for a normalised overhang
_SHARE_DIGITS = 9  # decimals written, which keep 0.01 px in the largest image
_BOX_VALUES = 4
_VISIBLE = 2  # a key point is 0 if it was not labelled, 1 if it is hidden, and 2 if it is visible
_IN_PIXELS = (
    "has pixel values where YOLO has shares from 0 to 1; if they are centre and size, "
    "set annotate.text_format to yolo-pixels, and if it is DeepPCB text, to deeppcb"
)


def recognises(document: Document) -> bool:
    """Whether the text is YOLO's and not DeepPCB's, unless `annotate.text_format` decides."""
    text_format = document.params.text_format
    if text_format != "deeppcb" and _RELATIVE_LINE.search(document.content):
        return True
    if text_format != "auto":
        return text_format != "deeppcb" and deeppcb.recognises(document)
    # Whole numbers fit both text formats. Beside YOLO's class list they are taken for YOLO, and
    # so refused as pixels, unless only DeepPCB's reading gives every line a class.
    classes = document.class_list()
    if not classes or "," in document.content or not deeppcb.recognises(document):
        return False
    rows = [text.split() or [""] for _, text in document.lines()]
    return all(row[0] in classes.names for row in rows) or any(
        row[-1] not in CLASS_OF_NUMBER for row in rows
    )


def read(document: Document) -> Iterator[Entry]:
    """Yield the file's one entry. A malformed line is noted in `document.findings`."""
    listed = document.class_list()
    if listed and not (listed.names or listed.ambiguous):
        return  # the list is malformed, and has been reported
    classes, lines = listed or ClassList(document.params.aliases), document.lines()
    if lines and not (listed or classes.names):
        raise InputError("is YOLO, but no data.yaml, classes.txt or obj.names names its classes")
    in_pixels = document.params.text_format == "yolo-pixels"
    shapes = []
    for line, text in lines:
        try:
            index, *values = map(float, _fields(text))
            number = f"{index:g}"
            if len(values) != _BOX_VALUES:
                values = _coordinates(values, classes.keypoint_values)
            shape = _shape(classes.names.get(number, ""), values, line)
        except ValueError:
            document.problem(line, f"expected `class cx cy width height`, found {text[:60]!r}")
            continue
        if max(values) > _LARGEST_SHARE and not in_pixels:
            document.problem(line, _IN_PIXELS)
        elif not shape.label:
            unknown = f"class number {number} is not in the export's class list"
            document.problem(line, classes.ambiguous.get(number, unknown))
        else:
            shapes.append(shape)
    # Even with yolo-pixels, a file that stays within 0 to 1 holds shares.
    if in_pixels and any(max(shape.x2, shape.y2) > _LARGEST_SHARE for shape in shapes):
        shapes = [shape._replace(relative=False) for shape in shapes]
    if not classes.from_label_studio:
        yield Entry([document.stem], shapes)
    else:  # it writes a turned box as the box around it, which may reach over the edge
        shapes = [shape._replace(may_overhang=True) for shape in shapes]
        yield Entry([document.stem], shapes, maybe_unopened=None if lines else MAYBE_UNOPENED)


def _fields(text: str) -> list[str]:
    """Split a line at spaces or semicolons, where a comma is a decimal mark, or else at commas."""
    fields = text.replace(";", " ").split()
    if "," not in text:
        return fields
    if len(fields) > _BOX_VALUES and not re.search(r",\s|\s,", text):
        return [field.replace(",", ".") for field in fields]
    return text.split(",")


def _coordinates(values: list[float], keypoint_values: int) -> list[float]:
    """The values of the box or outline, without the key points, score or track id after them."""
    if keypoint_values and len(values) >= _BOX_VALUES + keypoint_values:
        values = values[:_BOX_VALUES] + values[_BOX_VALUES + keypoint_values :]
    elif _are_keypoints(values[_BOX_VALUES:]):
        return values[:_BOX_VALUES]
    if len(values) % 2:
        if not values[-1].is_integer():  # a whole number is a track id
            refuse_scores(values[-1:])
        return values[:-1]
    if len(values) > _BOX_VALUES and _ends_with_score_and_track(values):
        refuse_scores(values[-2:-1])
        return values[:-2]
    return values


def _ends_with_score_and_track(values: list[float]) -> bool:
    """Whether the last value is a track id: a whole number too large to be normalised."""
    return values[-1].is_integer() and max(values[:-1]) <= _LARGEST_SHARE < values[-1]


def _are_keypoints(values: list[float]) -> bool:
    """Whether values are triples of x, y and visibility, which no outline could be."""
    if not values or len(values) % 3:
        return False
    points = list(zip(values[::3], values[1::3], values[2::3]))
    return all(point[2] in range(_VISIBLE + 1) for point in points) and any(
        point[2] == _VISIBLE or point == (0, 0, 0) for point in points
    )


def _shape(label: str, values: list[float], line: int) -> Shape:
    if len(values) == _BOX_VALUES:
        x, y, width, height = values
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        return Shape(label, *corners, line, relative=True)
    if len(values) < _BOX_VALUES:
        raise ValueError("too few values")
    outline = bounding_box(label, zip(values[::2], values[1::2]))
    return outline._replace(line=line, relative=True)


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
    yield "classes.txt", "".join(f"{name}\n" for name in classes)  # for Label Studio

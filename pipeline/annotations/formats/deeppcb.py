"""DeepPCB text: `x1 y1 x2 y2 class` in pixels, with spaces or commas, in a file for each image.

Its submission format, `x1,y1,x2,y2,confidence,class` in whole pixels, is read and written too.
"""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from aoi.pipeline.annotations.documents import Document, Entry, refuse_scores
from aoi.pipeline.annotations.pictures import SCORE_DIGITS, Picture, format_number
from aoi.pipeline.annotations.shapes import Shape
from aoi.pipeline.schema import deeppcb
from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.schema.params import AnnotateParams
from aoi.pipeline.system.errors import InputError

SUFFIXES = ("txt",)
IMAGE_FOLDER = None  # a submission holds text files only
_STARTS_WITH_A_BOX = re.compile(r"^[ \t]*(-?[\d.]+[\s,;]+){4}", re.MULTILINE)
# Matches a class field that is really more columns of another format: two numbers, or a score.
_NO_CLASS = re.compile(r"(^|[\s,;])-?[\d.]+[\s,;]+-?[\d.]+($|[\s,;])|(^|[\s,;])0\.\d+($|[\s,;])")
_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")


def recognises(document: Document) -> bool:
    """Whether some line of the text starts with four numbers."""
    return _STARTS_WITH_A_BOX.search(document.content) is not None


def read(document: Document) -> Iterator[Entry]:
    """Yield the file's one entry. A malformed line is noted in `document.findings`."""
    shapes = []
    params = document.params
    names, known = _class_names(params), {*params.classes, *params.aliases, *params.ignore}
    for line, text in document.lines():
        fields = _SEPARATOR.split(text, 4) if "," in text or ";" in text else text.split(None, 4)
        try:
            x1, y1, x2, y2, label = fields
            if label not in names and label not in known:
                if scored := re.fullmatch(r"(0|1|[\d.]*[.e][\d-]+),([^,]+)", label):
                    refuse_scores([scored[1]])
                    label = scored[2].strip()
                elif _NO_CLASS.search(label):
                    raise ValueError(label)
            corners = float(x1), float(y1), float(x2), float(y2)
            shapes.append(Shape(names.get(label, label), *corners, line))
        except ValueError:
            document.problem(line, f"expected `x1 y1 x2 y2 class`, found {text[:60]!r}")
    yield Entry([document.stem], shapes, deeppcb_names=True)


def _class_names(params: AnnotateParams) -> dict[str, str]:
    """The words in the class column that stand for another name: aliases, and DeepPCB's numbers.

    The number 1 means `open` only in a dataset that knows that name, and has no class `1`.
    """
    known = (*params.classes, *params.aliases, *params.ignore)
    return _numbered_classes(known, tuple(params.classes)) | params.aliases


@cache
def _numbered_classes(known: tuple[str, ...], classes: tuple[str, ...]) -> dict[str, str]:
    keys = set(map(class_key, known))
    return {
        number: name
        for number, name in deeppcb.CLASS_OF_NUMBER.items()
        if class_key(name) in keys and number not in classes
    }


def write(pictures: Sequence[Picture], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and text of a submission file for each picture. A label's score is 1."""
    if broken := [name for name in classes if re.search(r"[,\r\n]", name)]:
        raise InputError(f"the class {broken[0]!r} cannot be written in this format")
    for picture in pictures:
        lines = []
        for box, score in picture.boxes_with_scores:
            x1, y1, x2, y2 = (round(value) for value in box.xyxy)
            confidence = format_number(1 if score is None else score, SCORE_DIGITS)
            lines.append(
                f"{x1},{y1},{max(x2, x1 + 1)},{max(y2, y1 + 1)},{confidence},{box.label}\n"
            )
        yield f"{deeppcb.pair_name(picture.stem.rpartition('/')[2])}.txt", "".join(lines)

"""DeepPCB text: `x1 y1 x2 y2 class` in pixels, with spaces or commas, in a file for each image.

Its submission format, `x1,y1,x2,y2,confidence,class` in whole pixels, is read and written too.
"""

import re
from collections.abc import Iterator, Sequence

from aoi.pipeline.annotations.documents import Document, Entry, Shape, refuse_scores
from aoi.pipeline.annotations.pictures import Picture, number
from aoi.pipeline.classes import DEFECT_CLASSES
from aoi.pipeline.errors import InputError

SUFFIXES = ("txt",)
IMAGE_FOLDER = None  # a submission holds text files only
CLASSES = {str(number): name for number, name in enumerate(DEFECT_CLASSES, 1)}
_STARTS_WITH_A_BOX = re.compile(r"^\s*(-?[\d.]+[\s,;]+){4}", re.MULTILINE)
_SEPARATOR = re.compile(r"\s*[,;]\s*|\s+")


def recognises(document: Document) -> bool:
    return _STARTS_WITH_A_BOX.search(document.content) is not None


def read(document: Document) -> Iterator[Entry]:
    shapes: list[Shape] = []
    names = CLASSES | document.params.aliases
    for line, text in enumerate(document.content.split("\n"), 1):
        if not (text := text.strip(" \t,;")):
            continue
        fields = _SEPARATOR.split(text, 4) if "," in text or ";" in text else text.split(None, 4)
        try:
            x1, y1, x2, y2, label = fields
            if label not in names and (scored := re.fullmatch(r"([\d.e-]+),(.+)", label)):
                refuse_scores([scored[1]])
                label = scored[2].strip()
            shapes.append(
                (names.get(label, label), float(x1), float(y1), float(x2), float(y2), line)
            )
        except ValueError:
            document.problem(line, f"expected `x1 y1 x2 y2 class`, found {text[:60]!r}")
    yield Entry([document.stem], shapes)


def write(pictures: Sequence[Picture], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    if broken := [name for name in classes if re.search(r"[,\r\n]", name)]:
        raise InputError(f"the class {broken[0]!r} cannot be written in this format")
    for picture in pictures:
        lines = []
        for box in picture.boxes:
            x1, y1, x2, y2 = (round(value) for value in box[1:5])
            confidence = number(1 if box.score is None else box.score, 7)
            lines.append(
                f"{x1},{y1},{max(x2, x1 + 1)},{max(y2, y1 + 1)},{confidence},{box.label}\n"
            )
        yield f"{picture.stem.rpartition('/')[2].removesuffix('_test')}.txt", "".join(lines)

"""DOTA text: `x1 y1 x2 y2 x3 y3 x4 y4 class difficult`, the corners of a turned box in pixels."""

import re
from collections.abc import Iterator

from aoi.pipeline.annotations.documents import Document, Entry, refuse_scores
from aoi.pipeline.annotations.shapes import bounding_box

SUFFIXES = ("txt",)
_CORNERS = r"(?:-?\d[\d.]*(?:e[-+]?\d+)?[ \t,]+){8}"
# The class is a word. Eight corners and a number could as well be an outline in YOLO's text.
_STARTS_A_SHAPE = re.compile(rf"^[ \t]*{_CORNERS}(?![-+\d.e]*\d(?:[\s,]|$))[^\s,]", re.MULTILINE)
_SHAPE = re.compile(rf"({_CORNERS})(.+?)(?:[ \t,](?:([012])|(\d*\.\d+)))?")
_HEADER = re.compile(r"^(imagesource|gsd|acquisition dates):", re.MULTILINE)


def recognises(document: Document) -> bool:
    """Whether the text has DOTA's header, or a line of eight numbers and then a word."""
    return bool(_STARTS_A_SHAPE.search(document.content) or _HEADER.match(document.content))


def read(document: Document) -> Iterator[Entry]:
    """Yield the file's one entry, with the upright box around each turned one."""
    shapes = []
    for line, text in document.lines():
        if _HEADER.match(text):
            continue
        try:
            if not (match := _SHAPE.fullmatch(text)):
                raise ValueError(text)
            corners, label, difficult, score = match.groups()
            refuse_scores([score])
            flat = [float(value) for value in corners.replace(",", " ").split()]
            box = bounding_box(label.strip(" \t,"), zip(flat[::2], flat[1::2]))
            shapes.append(box._replace(line=line, ignored=difficult in ("1", "2")))
        except ValueError:
            document.problem(line, f"expected four corners and a class, found {text[:60]!r}")
    yield Entry([document.stem], shapes)

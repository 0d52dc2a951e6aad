"""A label file's text, parsed by its kind within limits, and what every format reads it into."""

import json
import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from xml.etree import ElementTree

from aoi.pipeline import files
from aoi.pipeline.errors import InputError, LineError
from aoi.pipeline.params import AnnotateParams

MAX_BYTES = 500_000_000
MAX_DEPTH = 32

Shape = tuple[str, float, float, float, float, int | None]  # label, x1, y1, x2, y2, line


class Entry(NamedTuple):
    """What a file says of one image. With no shapes, the image is clean."""

    names: Sequence[str]  # ways to find the image, best first
    shapes: list[Shape]
    size: tuple[float, float] | None = None  # as the file states it
    relative: bool = False  # shapes are shares of the image's size
    line: int | None = None


@dataclass
class Document:
    path: str
    content: Any  # JSON value, XML root, or text
    params: AnnotateParams
    class_names: Callable[[], dict[str, str] | None]  # YOLO's numbering that governs this file
    problems: list[LineError] = field(default_factory=list)

    @property
    def stem(self) -> str:
        return self.path.rpartition("/")[2].rpartition(".")[0]

    def problem(self, line: int | None, cause: str) -> None:
        """Note a bad line and read on, so that all are listed at once."""
        self.problems.append(LineError(line, cause))


def load(path: str, suffix: str) -> Any:
    if os.path.getsize(path) > MAX_BYTES:
        raise InputError(f"is larger than {MAX_BYTES // 10**6} MB; export it in parts")
    text = files.read_text(path)
    return {"json": _parse_json, "xml": _parse_xml}.get(suffix, str)(text)


def _parse_json(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise LineError(error.lineno, f"is not valid JSON: {error.msg}") from None
    except RecursionError:
        raise InputError("is nested too deeply to be a label file") from None
    except ValueError as error:
        raise InputError(f"is not valid JSON: {error}") from None


def _parse_xml(text: str) -> ElementTree.Element:
    if "<!ENTITY" in text or "\0" in text:
        raise InputError("declares XML entities or holds binary data, which no label file does")
    try:
        root = ElementTree.fromstring(text.lstrip())
    except ElementTree.ParseError as error:
        raise LineError(error.position[0], f"is not valid XML: {error}") from None
    level = [root]
    for _ in range(MAX_DEPTH):
        if not (level := [child for parent in level for child in parent if len(child)]):
            return root
    raise InputError(f"is nested more than {MAX_DEPTH} deep, too deeply to be a label file")


def enclose(label: str, points: Iterable[Sequence[float]], line: int | None = None) -> Shape:
    xs, ys = ([float(value) for value in axis] for axis in zip(*points, strict=True))
    if not math.isfinite(sum(xs) + sum(ys)):
        raise ValueError("a point is not a finite number")
    return label, min(xs), min(ys), max(xs), max(ys), line


def turned(
    points: Iterable[Sequence[float]], about: Sequence[float], degrees: float
) -> list[tuple[float, float]]:
    """`points` turned clockwise, as seen on a screen."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = ((x - about[0], y - about[1]) for x, y in points)
    return [(about[0] + x * cos - y * sin, about[1] + x * sin + y * cos) for x, y in offsets]


def ellipse(label: str, centre: Sequence[float], rx: float, ry: float, degrees: float) -> Shape:
    (ax, ay), (bx, by) = turned([(rx, 0), (0, ry)], (0, 0), degrees)
    x, y, across, down = *centre, math.hypot(ax, bx), math.hypot(ay, by)
    return label, x - across, y - down, x + across, y + down, None


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """Tools write nothing, or 0, where they do not know."""
    size = float(width or 0), float(height or 0)
    return size if min(size) > 0 else None


def refuse_scores(scores: Iterable[Any]) -> None:
    if any(score is not None and float(score) < 1 for score in scores):
        raise InputError("holds a model's predictions with scores, not labels")


def says_clean(tags: Iterable[str]) -> bool:
    """Whether an image with these tags and no shape is clean. Tagged otherwise, perhaps as
    defective, it has just not been boxed.
    """
    return all(tag.casefold() in ("good", "clean", "ok", "pass") for tag in tags)


def rotated_box(label: str, x1: float, y1: float, x2: float, y2: float, degrees: float) -> Shape:
    """The box around one that is turned about its centre, as CVAT writes in all its formats."""
    if not degrees:
        return label, x1, y1, x2, y2, None
    corners = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
    return enclose(label, turned(corners, ((x1 + x2) / 2, (y1 + y2) / 2), degrees))

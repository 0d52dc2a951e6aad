"""Loads a label file within limits, and holds the helpers that the label formats share."""

import json
import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from xml.etree import ElementTree

from aoi.pipeline import files
from aoi.pipeline.boxes import Box
from aoi.pipeline.errors import InputError, LineError
from aoi.pipeline.params import AnnotateParams

MAX_BYTES = 500_000_000
MAX_DEPTH = 32  # of nested XML elements
_CLEAN_TAGS = ("good", "clean", "ok", "pass")


class Entry(NamedTuple):
    """What a label file says of one image, not yet checked. With no boxes, the image is clean."""

    names: Sequence[str]  # ways to find the image, best first
    boxes: list[Box]  # in the file's own class names and units
    size: tuple[float, float] | None = None  # width and height, as the file states them
    relative: bool = False  # whether the boxes are shares of the image's size, from 0 to 1
    line: int | None = None  # where the file first names the image
    box_lines: Sequence[int] = ()  # the line of each box, in formats that have one box to a line
    deeppcb_names: bool = False  # whether `names` follow DeepPCB's conventions


@dataclass
class Document:
    """A label file's parsed content, and the bad lines that were found in it so far."""

    path: str
    content: Any  # JSON value, XML root, or text
    params: AnnotateParams
    class_names: Callable[[], dict[str, str] | None]  # YOLO's numbering that governs this file
    problems: list[LineError] = field(default_factory=list)

    @property
    def stem(self) -> str:
        """The file's name without folder and extension."""
        return self.path.rpartition("/")[2].rpartition(".")[0]

    def problem(self, line: int | None, cause: str) -> None:
        """Note a bad line and read on, so that all are listed at once."""
        self.problems.append(LineError(line, cause))


def load(path: str, suffix: str) -> Any:
    """Parse a file by its suffix: a JSON value, an XML root element, or else its text."""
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


def bounding_box(label: str, points: Iterable[Sequence[float]]) -> Box:
    """The smallest upright box around (x, y) points. Raises ValueError if one is not finite."""
    xs, ys = ([float(value) for value in axis] for axis in zip(*points, strict=True))
    if not math.isfinite(sum(xs) + sum(ys)):
        raise ValueError("a point is not a finite number")
    return Box(label, min(xs), min(ys), max(xs), max(ys))


def rotate_points(
    points: Iterable[Sequence[float]], about: Sequence[float], degrees: float
) -> list[tuple[float, float]]:
    """Rotate (x, y) points clockwise, as seen on a screen, around the point `about`."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = ((x - about[0], y - about[1]) for x, y in points)
    return [(about[0] + x * cos - y * sin, about[1] + x * sin + y * cos) for x, y in offsets]


def ellipse_box(label: str, centre: Sequence[float], rx: float, ry: float, degrees: float) -> Box:
    """The upright box around an ellipse with radii `rx` and `ry`, rotated by `degrees`."""
    (ax, ay), (bx, by) = rotate_points([(rx, 0), (0, ry)], (0, 0), degrees)
    x, y, across, down = *centre, math.hypot(ax, bx), math.hypot(ay, by)
    return Box(label, x - across, y - down, x + across, y + down)


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """The image size that a file states; None if it gives 0 or nothing, as some tools do."""
    size = float(width or 0), float(height or 0)
    return size if min(size) > 0 else None


def refuse_scores(scores: Iterable[Any]) -> None:
    """Raise InputError if a score is below 1: the file then holds predictions, not labels."""
    if any(score is not None and float(score) < 1 for score in scores):
        raise InputError("holds a model's predictions with scores, not labels")


def says_clean(tags: Iterable[str]) -> bool:
    """Whether an image that has these tags and no box is clean.

    With any other tag, such as `defective`, it has just not been labelled yet.
    """
    return all(tag.casefold() in _CLEAN_TAGS for tag in tags)


def rotated_box(label: str, x1: float, y1: float, x2: float, y2: float, degrees: float) -> Box:
    """The upright box around a box that is rotated about its centre, as CVAT writes it."""
    if not degrees:
        return Box(label, x1, y1, x2, y2)
    corners = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
    return bounding_box(label, rotate_points(corners, ((x1 + x2) / 2, (y1 + y2) / 2), degrees))

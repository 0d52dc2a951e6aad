"""Turns the boxes that a label file states into checked boxes on the image as displayed."""

import math
import zlib
from collections.abc import Callable
from functools import cache
from itertools import repeat

from aoi.pipeline.annotations.documents import Entry
from aoi.pipeline.boxes import Box
from aoi.pipeline.classes import class_key
from aoi.pipeline.errors import Severity
from aoi.pipeline.params import AnnotateParams
from aoi.pipeline.rows import ImageRow

Report = Callable[[Severity, str, str, int | None], None]  # severity, check, cause, line

_ROUNDING = 2.0  # px by which a box may overhang its image
_RELATIVE_ROUNDING = 0.002  # the same as a share of the longer side, for boxes given as shares
_NOTEWORTHY_CLIP = 0.01  # px; a box that is clipped by less gets no note
_ASPECT_TOLERANCE = 0.01  # within which a stated size counts as a resized copy of the image
_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
_MIRRORS_X, _MIRRORS_Y = (6, 7), (7, 8)  # those that also mirror an axis after the swap


def identify(boxes: list[Box]) -> dict[str, Box]:
    """Give each box an id: a checksum of its class and corners, with -2, -3 for exact copies.

    A correction that names an id thus notices when its box has changed.
    """
    named: dict[str, Box] = {}
    copies: dict[str, int] = {}
    for box in boxes:
        box_id = "%08x" % zlib.crc32(("%s %.2f %.2f %.2f %.2f" % box).encode())  # noqa: UP031
        if box_id in named:
            copies[box_id] = copies.get(box_id, 1) + 1
            box_id = f"{box_id}-{copies[box_id]}"
        named[box_id] = box
    return named


def class_namer(params: AnnotateParams, open_classes: bool) -> Callable[[str], str | None]:
    """Make a function that gives the dataset's class for a name in a label file.

    It returns "" for an ignored name, and None for an unknown one. With `open_classes`, an unknown
    name becomes a new class instead.
    """
    known = {class_key(name): name for name in params.classes}
    known |= {class_key(alias): known[class_key(name)] for alias, name in params.aliases.items()}
    known |= {class_key(name): "" for name in params.ignore}

    @cache
    def name_of(spelling: str) -> str | None:
        if open_classes and class_key(spelling):
            return known.setdefault(class_key(spelling), spelling.strip())
        return known.get(class_key(spelling))

    return name_of


def place_boxes(
    entry: Entry,
    image: ImageRow,
    params: AnnotateParams,
    name_of: Callable[[str], str | None],
    report: Report,
) -> list[Box]:
    """Convert an entry's boxes to the dataset's classes and to pixels of the displayed image.

    A box that cannot be used is reported and left out. `name_of` comes from `class_namer`.
    """
    width, height = image["width"], image["height"]
    frame, orientation = entry.size or (width, height), 1
    if frame != (width, height):
        stated = f"states {frame[0]:g} x {frame[1]:g} px"
        same_shape = math.isclose(frame[0] / frame[1], width / height, rel_tol=_ASPECT_TOLERANCE)
        if image["orientation"] in _QUARTER_TURNS and frame == (height, width):
            orientation = image["orientation"]
            report(
                "note", "turned-labels", f"{stated}, so its boxes were turned as EXIF says", None
            )
        elif not (params.rescale or (entry.relative and same_shape)):
            advice = "; if it was labelled at that size, set annotate.rescale" if same_shape else ""
            cause = f"{stated}, but {image['image']} is {width} x {height}{advice}"
            report("error", "size-mismatch", cause, entry.line)
            return []
    relative, slack = entry.relative, _ROUNDING
    if relative:
        frame, slack = (1, 1), max(slack, _RELATIVE_ROUNDING * max(width, height))
    across, down = (height, width) if orientation in _QUARTER_TURNS else (width, height)
    scale_x, scale_y = across / frame[0], down / frame[1]

    boxes: list[Box] = []
    for (spelling, x1, y1, x2, y2), line in zip(entry.boxes, entry.box_lines or repeat(None)):
        label = name_of(spelling)
        if not label:
            if label is None:
                cause = f"class {spelling!r} is not in annotate.classes; add it there, or to "
                report("error", "unknown-class", cause + "annotate.aliases or ignore", line)
            continue
        if not relative and x2 <= 1 and 0 <= min(x1, y1, x2, y2) < max(x1, y1, x2, y2) <= 1:
            cause = "has a box from 0 to 1, like shares of the image; this format needs pixels"
            report("error", "degenerate-box", cause, line)
            continue
        x1, y1, x2, y2 = x1 * scale_x, y1 * scale_y, x2 * scale_x, y2 * scale_y
        if not (0 <= x1 < x2 <= across and 0 <= y1 < y2 <= down):
            repaired = _repair((x1, y1, x2, y2), (across, down), slack, line, report)
            if repaired is None:
                continue
            x1, y1, x2, y2 = repaired
        if orientation in _QUARTER_TURNS:
            x1, y1, x2, y2 = y1, x1, y2, x2
            x1, x2 = (width - x2, width - x1) if orientation in _MIRRORS_X else (x1, x2)
            y1, y2 = (height - y2, height - y1) if orientation in _MIRRORS_Y else (y1, y2)
        boxes.append(Box(label, x1, y1, x2, y2))
    return boxes


def _repair(
    box: tuple[float, ...], size: tuple[int, int], slack: float, line: int | None, report: Report
) -> tuple[float, float, float, float] | None:
    """Put swapped corners in order, and clip an overhang of up to `slack` px. None if unusable."""
    shown = "box " + " ".join(f"{round(value, 1):g}" for value in box)
    if not math.isfinite(sum(box)):
        report("error", "degenerate-box", f"{shown} is not four finite numbers", line)
        return None
    if box[0] > box[2] or box[1] > box[3]:
        report("warning", "swapped-corners", f"{shown} had its corners swapped", line)
    (x1, x2), (y1, y2) = sorted(box[::2]), sorted(box[1::2])
    overhang = max(-x1, -y1, x2 - size[0], y2 - size[1])
    if overhang > slack:
        cause = f"{shown} reaches {overhang:.0f} px outside the {size[0]} x {size[1]} image"
        report("error", "box-outside", cause, line)
        return None
    x1, y1, x2, y2 = max(x1, 0.0), max(y1, 0.0), min(x2, size[0]), min(y2, size[1])
    if x2 <= x1 or y2 <= y1:
        report("error", "degenerate-box", f"{shown} has no area", line)
        return None
    if overhang > _NOTEWORTHY_CLIP:
        report("note", "clipped-box", f"{shown} was clipped by {overhang:.2g} px", line)
    return x1, y1, x2, y2

"""Turns the boxes that a label file states into checked boxes on the image as displayed."""

import math
import zlib
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from aoi.pipeline.annotations.documents import Entry
from aoi.pipeline.annotations.pictures import IGNORE_CLASS
from aoi.pipeline.annotations.shapes import Shape
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.schema.params import AnnotateParams
from aoi.pipeline.schema.rows import ImageRow
from aoi.pipeline.system.errors import Severity

Report = Callable[[Severity, str, str, int | None], None]  # severity, check, cause, line

_ROUNDING = 2.0  # px by which a box may overhang its image
_RELATIVE_ROUNDING = 0.002  # the same as a share of the longer side, for boxes given as shares
_NOTEWORTHY_CLIP = 0.01  # px; a box that is clipped by less gets no note
_LEAST_INSIDE = 0.1  # share of a turned box or an outline that must lie within the image
_ASPECT_TOLERANCE = 0.01  # within which a stated size counts as a resized copy of the image
_QUARTER_TURNS = (5, 6, 7, 8)  # the EXIF orientations that swap width and height
_MIRRORS_X, _MIRRORS_Y = (6, 7), (7, 8)  # orientations that mirror x, or y, after the swap
_IGNORE_ADVICE = "; annotate.ignore leaves a class out"
# The names that LabelMe, KITTI and VisDrone give to a region that holds objects of any class.
_IGNORE_CLASSES = frozenset(map(class_key, (IGNORE_CLASS, "DontCare", "ignored regions")))


class PlacedBoxes(NamedTuple):
    """An image's boxes, and its regions that are neither learnt nor scored.

    A region's label is "" if it hides objects of any class.
    """

    boxes: list[Box]
    ignored: list[Box]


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


def place_shapes(
    entry: Entry,
    image: ImageRow,
    params: AnnotateParams,
    name_of: Callable[[str], str | None],
    report: Report,
) -> PlacedBoxes:
    """Convert an entry's shapes to the dataset's classes and to pixels of the displayed image.

    A shape that cannot be used is reported and left out. `name_of` comes from `class_namer`.
    """
    placed, width, height = PlacedBoxes([], []), image["width"], image["height"]
    if not (found := _frame(entry, image, params, report)):
        return placed
    frame, orientation = found
    across, down = (height, width) if orientation in _QUARTER_TURNS else (width, height)
    for shape in entry.shapes:
        spelling, x1, y1, x2, y2, line = shape[:6]
        hides_any_class = _is_ignore_class(spelling)
        label = None if hides_any_class else name_of(spelling)
        if label == "":
            continue
        is_region = shape.ignored or hides_any_class
        if problem := _problem(shape, is_known=bool(label) or is_region):
            report("error", *problem, line)
            continue
        units = (1, 1) if shape.relative else frame
        scale_x, scale_y = across / units[0], down / units[1]
        x1, y1, x2, y2 = x1 * scale_x, y1 * scale_y, x2 * scale_x, y2 * scale_y
        if not (0 <= x1 < x2 <= across and 0 <= y1 < y2 <= down):
            repaired = _repair(shape, (x1, y1, x2, y2), (across, down), report)
            if repaired is None:
                continue
            x1, y1, x2, y2 = repaired
        if orientation in _QUARTER_TURNS:
            x1, y1, x2, y2 = y1, x1, y2, x2
            x1, x2 = (width - x2, width - x1) if orientation in _MIRRORS_X else (x1, x2)
            y1, y2 = (height - y2, height - y1) if orientation in _MIRRORS_Y else (y1, y2)
        (placed.ignored if is_region else placed.boxes).append(Box(label or "", x1, y1, x2, y2))
    return placed


@cache
def _is_ignore_class(spelling: str) -> bool:
    return class_key(spelling) in _IGNORE_CLASSES


def _frame(
    entry: Entry, image: ImageRow, params: AnnotateParams, report: Report
) -> tuple[tuple[float, float], int] | None:
    """The size on which the shapes were drawn, and the EXIF orientation that they still lack.

    None if the stated size cannot be the image's.
    """
    width, height = image["width"], image["height"]
    frame = entry.size or (width, height)
    if frame == (width, height):
        return frame, 1
    stated = f"states {frame[0]:g} x {frame[1]:g} px"
    if image["orientation"] in _QUARTER_TURNS and frame == (height, width):
        if entry.as_displayed:
            return (width, height), 1
        report("note", "turned-labels", f"{stated}, so its boxes were turned as EXIF says", None)
        return frame, image["orientation"]
    same_shape = math.isclose(frame[0] / frame[1], width / height, rel_tol=_ASPECT_TOLERANCE)
    if params.rescale or (same_shape and entry.shapes and all(s.relative for s in entry.shapes)):
        return frame, 1
    advice = "; if it was labelled at that size, set annotate.rescale" if same_shape else ""
    cause = f"{stated}, but {image['image']} is {width} x {height}{advice}"
    report("error", "size-mismatch", cause, entry.line)
    return None


def _problem(shape: Shape, is_known: bool) -> tuple[str, str] | None:
    """The (check, cause) if a shape is malformed, of an unknown class or not in pixels; or None."""
    label, x1, y1, x2, y2 = shape[:5]
    if shape.fault:
        which = f"a shape of class {label!r}" if label else "a shape"
        return "label-line", f"{which} {shape.fault}{_IGNORE_ADVICE if label else ''}"
    if not is_known:
        cause = f"class {label!r} is not in annotate.classes; add it there, or to "
        return "unknown-class", cause + "annotate.aliases or ignore"
    if not shape.relative and x2 <= 1 and 0 <= min(x1, y1, x2, y2) < max(x1, y1, x2, y2) <= 1:
        cause = "has a box from 0 to 1, like shares of the image; this format needs pixels"
        return "degenerate-box", cause
    return None


def _repair(
    shape: Shape, box: tuple[float, ...], size: tuple[int, int], report: Report
) -> tuple[float, float, float, float] | None:
    """Put the swapped corners of a shape's `box` in order, and clip it. None if it is unusable."""
    shown, line = "box " + " ".join(f"{round(value, 1):g}" for value in box), shape.line
    if not math.isfinite(sum(box)):
        report("error", "degenerate-box", f"{shown} is not four finite numbers", line)
        return None
    if box[0] > box[2] or box[1] > box[3]:
        report("warning", "swapped-corners", f"{shown} had its corners swapped", line)
    (x1, x2), (y1, y2) = sorted(box[::2]), sorted(box[1::2])
    overhang, area = max(-x1, -y1, x2 - size[0], y2 - size[1]), (x2 - x1) * (y2 - y1)
    x1, y1, x2, y2 = max(x1, 0.0), max(y1, 0.0), min(x2, size[0]), min(y2, size[1])
    inside = max(x2 - x1, 0) * max(y2 - y1, 0)
    slack = max(_ROUNDING, _RELATIVE_ROUNDING * max(size)) if shape.relative else _ROUNDING
    if overhang > slack and not (shape.may_overhang and inside > _LEAST_INSIDE * area):
        cause = f"{shown} reaches {overhang:.0f} px outside the {size[0]} x {size[1]} image"
        report("error", "box-outside", cause, line)
        return None
    if not inside:
        advice = _IGNORE_ADVICE if shape.may_overhang else ""
        cause = f"{shown} of class {shape.label!r} has no area{advice}"
        report("error", "degenerate-box", cause, line)
        return None
    if overhang > _NOTEWORTHY_CLIP:
        report("note", "clipped-box", f"{shown} was clipped by {overhang:.3g} px", line)
    return x1, y1, x2, y2

"""Turns the shapes that labelling tools draw into the upright boxes around them."""

import math
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from aoi.pipeline.system.errors import MALFORMED, InputError

LINE_WIDTH = 2.0  # px, of the box around a horizontal or vertical line


class Shape(NamedTuple):
    """The box around one shape, in the label file's own class name and units, not yet checked."""

    label: str
    x1: float
    y1: float
    x2: float
    y2: float
    line: int | None = None  # in formats that have one shape to a line
    relative: bool = False  # whether the corners are shares of the image's size, from 0 to 1
    may_overhang: bool = False  # tools let a turned box or an outline reach over the image's edge
    ignored: bool = False  # whether it is a region that is neither learnt nor scored
    fault: str | None = None  # why the shape gives no box; no error if its class is ignored


def describe_malformed(error: Exception) -> str:
    """A short message for an exception of one of the types in MALFORMED."""
    return f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:100]


def read_shape(label: str, read: Callable[[], Shape]) -> Shape:
    """Return `read()`. If that raises, return an empty shape with the message as its `fault`."""
    try:
        return read()
    except InputError as error:
        fault = str(error)
    except MALFORMED as error:
        fault = f"is malformed: {describe_malformed(error)}"
    return Shape(label, 0, 0, 0, 0, fault=fault)


def bounding_box(label: str, points: Iterable[Sequence[float]]) -> Shape:
    """The smallest upright box around (x, y) points. Raises ValueError if one is not finite."""
    axes = [[float(value) for value in axis] for axis in zip(*points, strict=True)]
    if len(axes) != 2:
        raise ValueError("it has no points of x and y")
    xs, ys = axes
    if not math.isfinite(sum(xs) + sum(ys)):
        raise ValueError("a point is not a finite number")
    return Shape(label, min(xs), min(ys), max(xs), max(ys), may_overhang=True)


def line_box(label: str, points: Iterable[Sequence[float]]) -> Shape:
    """The box around a line through (x, y) points, at least LINE_WIDTH px wide and high."""
    box = bounding_box(label, points)
    dx, dy = (max(LINE_WIDTH - side, 0) / 2 for side in (box.x2 - box.x1, box.y2 - box.y1))
    return box._replace(x1=box.x1 - dx, y1=box.y1 - dy, x2=box.x2 + dx, y2=box.y2 + dy)


def rotate_points(
    points: Iterable[Sequence[float]], about: Sequence[float], degrees: float
) -> list[tuple[float, float]]:
    """Rotate (x, y) points clockwise, as seen on a screen, around the point `about`."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    offsets = ((x - about[0], y - about[1]) for x, y in points)
    return [(about[0] + x * cos - y * sin, about[1] + x * sin + y * cos) for x, y in offsets]


def rotated_box(label: str, x1: float, y1: float, x2: float, y2: float, degrees: float) -> Shape:
    """The upright box around a box that is rotated about its centre, as CVAT writes it."""
    if not degrees:
        return Shape(label, x1, y1, x2, y2)
    corners = [(x1, y1), (x2, y1), (x2, y2), (x1, y2)]
    return bounding_box(label, rotate_points(corners, ((x1 + x2) / 2, (y1 + y2) / 2), degrees))


def ellipse_box(label: str, centre: Sequence[float], rx: float, ry: float, degrees: float) -> Shape:
    """The upright box around an ellipse with radii `rx` and `ry`, rotated by `degrees`."""
    (ax, ay), (bx, by) = rotate_points([(rx, 0), (0, ry)], (0, 0), degrees)
    x, y, across, down = *centre, math.hypot(ax, bx), math.hypot(ay, by)
    return Shape(label, x - across, y - down, x + across, y + down, may_overhang=True)


def as_shares(shape: Shape, width: float, height: float) -> Shape:
    """The shape with its corners normalised to 0 to 1 by the image's size, and `relative` set."""
    x1, y1, x2, y2 = shape.x1 / width, shape.y1 / height, shape.x2 / width, shape.y2 / height
    return shape._replace(x1=x1, y1=y1, x2=x2, y2=y2, relative=True)


def merge_groups(members: Iterable[tuple[Shape, Hashable]]) -> list[Shape]:
    """Join the shapes that share a class and a group id, as they are pieces of one object.

    Each shape comes with its group id, or with None. A point in a group with a larger shape is a
    key point of that object, and is left out.
    """
    members = list(members)
    with_area = {group for shape, group in members if group is not None and not _is_point(shape)}
    objects: dict[Hashable, Shape] = {}
    for nth, (shape, group) in enumerate(members):
        if group in with_area and _is_point(shape):
            continue
        key = nth if group is None or shape.fault else (shape.label, group, shape.ignored)
        if first := objects.get(key):
            shape = shape._replace(
                x1=min(first.x1, shape.x1),
                y1=min(first.y1, shape.y1),
                x2=max(first.x2, shape.x2),
                y2=max(first.y2, shape.y2),
                may_overhang=first.may_overhang or shape.may_overhang,
            )
        objects[key] = shape
    return list(objects.values())


def _is_point(shape: Shape) -> bool:
    return (shape.x1, shape.y1) == (shape.x2, shape.y2) and not shape.fault

"""A layer's artwork as polygons. Points are (n, 2) arrays of (x, y), with y up."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

_CIRCLE_SIDES = 96  # such a polygon is within 0.06% of its circle's radius


class Polygon(NamedTuple):
    """A filled outline. One that is not `exposed` cuts a hole in the earlier ones of its shape."""

    points: np.ndarray
    exposed: bool = True


class GerberShape(NamedTuple):
    """One Gerber object, such as a pad, moved by `offset`. One that is not `dark` erases.

    The pads of one aperture, and the copies of a step-and-repeat, share their `polygons`.
    """

    polygons: Sequence[Polygon]
    offset: tuple[float, float] = (0, 0)
    dark: bool = True


@dataclass(frozen=True, eq=False)
class Artwork:
    """Shapes in mm, in the order in which they are drawn."""

    shapes: Sequence[GerberShape]

    @cached_property
    def boxes(self) -> np.ndarray:
        """The (n, 4) least x, least y, greatest x and greatest y of each shape."""
        bounds: dict[int, np.ndarray] = {}
        for shape in self.shapes:
            if id(shape.polygons) not in bounds:
                points = np.vstack([polygon.points for polygon in shape.polygons])
                bounds[id(shape.polygons)] = np.concatenate([points.min(0), points.max(0)])
        boxes = [bounds[id(shape.polygons)] + shape.offset * 2 for shape in self.shapes]
        return np.array(boxes).reshape(-1, 4)

    @cached_property
    def extent(self) -> np.ndarray:
        """The (4,) box around all dark shapes."""
        boxes = self.boxes[[shape.dark for shape in self.shapes]]
        return np.concatenate([boxes[:, :2].min(0), boxes[:, 2:].max(0)])


def rotated(points: np.ndarray, degrees: float) -> np.ndarray:
    """Turn points anticlockwise about the origin."""
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return points @ np.array([[cos, sin], [-sin, cos]])


def circle(diameter: float, sides: int = _CIRCLE_SIDES) -> np.ndarray:
    """A regular polygon about the origin, with a vertex on the x axis."""
    angles = np.linspace(0, math.tau, sides, endpoint=False)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * diameter / 2


def rectangle(width: float, height: float) -> np.ndarray:
    """A rectangle about the origin."""
    return np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (width / 2, height / 2)


def stroke(pen: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """The outline that a convex `pen` sweeps from `start` to `end`."""
    points = np.vstack([pen, pen + (end - start)])
    return points[cv2.convexHull(points.astype(np.float32), returnPoints=False).ravel()] + start


def arc(start: np.ndarray, end: np.ndarray, centre: np.ndarray, clockwise: bool) -> np.ndarray:
    """Points along an arc, with both its ends. Equal ends make a full circle."""
    first, last = complex(*(start - centre)), complex(*(end - centre))
    direction = -1 if clockwise else 1
    sweep = direction * (np.angle(last) - np.angle(first)) % math.tau or math.tau
    steps = np.linspace(0, 1, math.ceil(2 * _CIRCLE_SIDES * sweep / math.tau) + 1)
    radii = abs(first) + (abs(last) - abs(first)) * steps
    points = radii * np.exp(1j * (np.angle(first) + direction * sweep * steps))
    return np.column_stack([points.real, points.imag]) + centre

"""The polygons of gerbonara's apertures, by sections 4.4 and 4.5 of the Gerber specification.

gerbonara's own drawing of macros misplaces polygons and fails on thermals, so it only parses them.
"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from gerbonara import apertures
from gerbonara.aperture_macros import primitive as primitives

from aoi.pipeline.tasks.defects.cad.shapes import Polygon, arc, circle, rectangle, rotated, stroke

_MAX_SIDES = 12  # of a regular polygon, by the specification
_MAX_RINGS, _MAX_VARIABLES = 100, 10_000


def aperture_polygons(aperture: apertures.Aperture) -> list[Polygon]:
    """The aperture's polygons about its origin, in its own unit. Empty if it has no size."""
    if isinstance(aperture, apertures.ApertureMacroInstance):
        if aperture.macro.num_parameters > _MAX_VARIABLES:
            raise ValueError(f"a macro has a variable beyond ${_MAX_VARIABLES}")
        given = dict(enumerate(aperture.parameters, start=1))
        variables = dict.fromkeys(range(1, aperture.macro.num_parameters + 1), 0.0) | given
        polygons = [
            polygon
            for primitive in aperture.macro.primitives
            for polygon in _primitive_polygons(primitive, _arguments(primitive, variables))
        ]
    else:
        polygons = [Polygon(_standard_outline(aperture))]
        if hole := getattr(aperture, "hole_dia", None):
            polygons.append(Polygon(circle(hole), exposed=False))
    return [polygon for polygon in polygons if np.ptp(polygon.points, axis=0).all()]


def _standard_outline(aperture: apertures.Aperture) -> np.ndarray:
    if isinstance(aperture, apertures.RectangleAperture):
        return rectangle(aperture.w, aperture.h)
    if isinstance(aperture, apertures.ObroundAperture):
        diameter = min(aperture.w, aperture.h)
        reach = (np.array([aperture.w, aperture.h]) - diameter) / 2
        return stroke(circle(diameter), -reach, reach)
    if isinstance(aperture, apertures.PolygonAperture):
        return rotated(_regular(aperture.diameter, aperture.n_vertices), aperture.rotation)
    return circle(aperture.diameter)


def _regular(diameter: float, sides: float) -> np.ndarray:
    if not 3 <= sides <= _MAX_SIDES:
        raise ValueError(f"a polygon has {sides:g} sides")
    return circle(diameter, int(sides))


def _arguments(primitive: Any, variables: dict[int, float]) -> list[float]:
    """A macro primitive's numbers, in the order of the file. Those left out are 0."""
    fields = [getattr(primitive, field.name) for field in dataclasses.fields(primitive)[1:]]
    flat = [each for field in fields for each in (field if isinstance(field, tuple) else [field])]
    return [float(expression.calculate(variables, primitive.unit)) for expression in flat]


def _primitive_polygons(primitive: Any, numbers: list[float]) -> list[Polygon]:
    if isinstance(primitive, primitives.Thermal):
        x, y, outer, inner, gap, angle = numbers[:6]  # gerbonara expects an exposure before these
        return [Polygon(rotated(part + (x, y), angle)) for part in _thermal(outer, inner, gap)]
    if isinstance(primitive, primitives.Moire):
        x, y, *sizes, angle = numbers
        return [Polygon(rotated(part + (x, y), angle)) for part in _moire(*sizes)]
    exposure, *sizes, angle = numbers
    if isinstance(primitive, primitives.Circle):
        points = circle(sizes[0]) + sizes[1:]
    elif isinstance(primitive, primitives.CenterLine):
        points = rectangle(*sizes[:2]) + sizes[2:]
    elif isinstance(primitive, primitives.Polygon):
        points = _regular(sizes[3], sizes[0]) + sizes[1:3]
    elif isinstance(primitive, primitives.VectorLine):
        start, end = np.reshape(sizes[1:], (2, 2))
        direction = math.degrees(math.atan2(*(end - start)[::-1]))
        points = rotated(rectangle(math.dist(start, end), sizes[0]), direction) + (start + end) / 2
    else:
        points = np.reshape(sizes[1:], (-1, 2))
    return [Polygon(rotated(points, angle), exposed=bool(exposure))]


def _thermal(outer: float, inner: float, gap: float) -> Iterator[np.ndarray]:
    """The four quarters of a ring that two gaps cut."""

    def quarter(diameter: float) -> np.ndarray:
        if diameter <= gap * math.sqrt(2):
            return np.full((1, 2), gap / 2)
        start = np.array([math.sqrt(diameter**2 - gap**2), gap]) / 2
        return arc(start, start[::-1], np.zeros(2), clockwise=False)

    for turn in (0, 90, 180, 270):
        yield rotated(np.vstack([quarter(outer), quarter(inner)[::-1]]), turn)


def _moire(
    outer: float, thickness: float, gap: float, rings: float, hair_width: float, hair_length: float
) -> Iterator[np.ndarray]:
    """Concentric rings and a cross hair. Each ring is one outline, with a cut-in."""
    for ring in range(min(int(rings), _MAX_RINGS)):
        if (diameter := outer - 2 * ring * (thickness + gap)) > 0:
            outside, inside = circle(diameter), circle(max(diameter - 2 * thickness, 0))
            yield np.vstack([outside, outside[:1], inside[:1], inside[::-1]])
    yield rectangle(hair_length, hair_width)
    yield rectangle(hair_width, hair_length)

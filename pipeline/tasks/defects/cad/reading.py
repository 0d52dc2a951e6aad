"""Parses Gerber text into artwork, with gerbonara.

Whatever the parser would skip or misread is either corrected here or refused, since a template
that lacks some copper would let a board without that copper pass.
"""

import re
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import pairwise, product
from typing import Any

import numpy as np
from gerbonara import graphic_objects as objects
from gerbonara.rs274x import GerberFile, GerberParser
from gerbonara.utils import MM, Inch, UnknownStatementWarning

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.apertures import aperture_polygons
from aoi.pipeline.tasks.defects.cad.commands import split_commands
from aoi.pipeline.tasks.defects.cad.limits import MAX_SHAPES, reporting_syntax, within_reach
from aoi.pipeline.tasks.defects.cad.shapes import GerberShape, Polygon, arc, stroke

_UNITS = {"MOMM": MM, "G71": MM, "MOIN": Inch, "G70": Inch}
_IN_REGION = re.compile(r"[XYIJD]|G(0[123]|7[45]|37)")  # the commands that a region may hold


def read_gerber(text: str) -> list[GerberShape]:
    """The shapes of a Gerber (RS-274X) file, in mm. Raises InputError if it cannot be drawn."""
    parser = _GerberParser()
    with reporting_syntax("Gerber"):
        parser.parse(text, filename="line")
        return within_reach(parser.shapes())


class _GerberParser(GerberParser):
    """Adds step-and-repeat, which gerbonara 1.5 drops, and refuses what it would skip."""

    def __init__(self) -> None:
        super().__init__(GerberFile())
        # For each block of objects: its first object, its copies in x and y, and their steps.
        self._blocks: list[tuple[int, int, int, float, float]] = [(0, 1, 1, 0, 0)]
        self._operation = ""  # the last of D01, D02 and D03

    def warn(self, msg: str, kls: type[Warning] = SyntaxWarning) -> None:
        if kls is UnknownStatementWarning:
            raise ValueError(f"line {self.lineno}: the command {self.line[:20]} is not supported")

    def _split_commands(self, data: str) -> Iterator[str]:
        commands = list(split_commands(data))
        # Apertures may be defined before the unit is.
        self._set_unit(next((_UNITS[each] for _, each in commands if each in _UNITS), None))
        for self.lineno, command in commands:
            self.line = command
            if self.eof_found and command not in ("M00", "M02"):
                raise ValueError(f"line {self.lineno}: {command[:20]} follows the end, M02")
            if self.current_region is not None and not _IN_REGION.match(command):
                raise ValueError(f"line {self.lineno}: a region lacks its end, G37")
            if command in _UNITS:
                self._set_unit(_UNITS[command])
                continue
            if command.startswith("FS"):  # gerbonara would keep an earlier format
                self.file_settings.zeros, self.file_settings.number_format = None, (None, None)
            if command[-3:] in ("D01", "D02", "D03") and command[0] in "XYIJD":
                self._operation = command[-3:]
            elif command[0] in "XYIJ":  # old files leave out an operation that repeats
                command += self._operation
            yield command

    def _set_unit(self, unit: Any) -> None:
        self.graphics_state.unit = self.file_settings.unit = unit

    def _parse_step_repeat(self, match: re.Match[str]) -> None:
        copies = int(match["X"]), int(match["Y"])
        if not all(copies):
            raise ValueError("a step-and-repeat has no copies")
        step_x, step_y = (MM(float(match[axis]), self.file_settings.unit) for axis in "IJ")
        self._blocks.append((len(self.target.objects), *copies, step_x, step_y))

    def shapes(self) -> list[GerberShape]:
        if not self.eof_found:
            raise InputError("is truncated: it does not end with M02")
        if self.file_settings.notation == "incremental":
            raise InputError("has incremental coordinates; export it with absolute ones")
        shapes: list[GerberShape] = []
        ends = [block[0] for block in self._blocks[1:]] + [None]
        for (start, columns, rows, step_x, step_y), end in zip(self._blocks, ends):
            block = list(_shapes_of(self.target.objects[start:end]))
            if len(shapes) + max(len(block), 1) * columns * rows > MAX_SHAPES:
                raise InputError(f"has too many objects; the limit is {MAX_SHAPES:,}")
            shapes += [
                GerberShape(polygons, (x + column * step_x, y + row * step_y), dark)
                for column, row in product(range(columns), range(rows))
                for polygons, (x, y), dark in block
            ]
        return shapes


def _shapes_of(drawn: Iterable[Any]) -> Iterator[GerberShape]:
    """Convert gerbonara's flashes, lines, arcs and regions. Those with no width are left out."""

    @cache
    def polygons_of(aperture: Any) -> list[Polygon]:
        to_mm = MM(1.0, aperture.unit)
        return [Polygon(points * to_mm, exposed) for points, exposed in aperture_polygons(aperture)]

    for item in drawn:
        to_mm, offset = MM(1.0, item.unit), (0.0, 0.0)
        if isinstance(item, objects.Region):
            polygons = [Polygon(_region_outline(item) * to_mm)]
        elif isinstance(item, objects.Flash):
            polygons, offset = polygons_of(item.aperture), (item.x * to_mm, item.y * to_mm)
        else:
            path = np.array([item.p1, item.p2])
            if isinstance(item, objects.Arc):
                path = arc(path[0], path[1], np.array(item.center), item.clockwise)
            polygons = [
                Polygon(stroke(pen.points, start, end))
                for pen in polygons_of(item.aperture)[:1]
                for start, end in pairwise(path * to_mm)
            ]
        if polygons:
            yield GerberShape(polygons, offset, item.polarity_dark)


def _region_outline(region: Any) -> np.ndarray:
    corners = np.array(region.outline, float)
    pieces = [corners[:1]]
    for (start, end), bend in zip(pairwise(corners), region.arc_centers):
        pieces.append(arc(start, end, np.array(bend[1]), bend[0]) if bend else end[None])
    return np.vstack(pieces)

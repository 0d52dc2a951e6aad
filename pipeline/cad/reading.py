"""Parses Gerber and Excellon text into artwork, with gerbonara.

Whatever the parser would skip or misread is either corrected here or refused, since a template
that lacks some copper would let a board without that copper pass.
"""

import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import pairwise, product
from typing import Any

import numpy as np
from gerbonara import graphic_objects as objects
from gerbonara.excellon import ExcellonParser, ProgramState
from gerbonara.rs274x import GerberFile, GerberParser
from gerbonara.utils import MM, InterpMode, UnknownStatementWarning

from aoi.pipeline.cad.apertures import aperture_polygons
from aoi.pipeline.cad.shapes import Artwork, Polygon, Shape, arc, stroke
from aoi.pipeline.errors import InputError

MAX_SHAPES = 2_000_000  # in a layer, with every copy of a step-and-repeat
MAX_DISTANCE = 10_000  # mm from the origin

_REPEAT = re.compile(r"^\s*R(\d+)", re.MULTILINE)  # of a hole
_NO_EFFECT = re.compile(r"LMN|LR0(\.0*)?|LS1(\.0*)?|(IC|IJ|PF)[^*]*")
_SHORT_MODE = re.compile(r"(?<=[*\s])G([123])(?=[XYIJD*])")  # gerbonara takes G2 for no command
_LOWER_LEFT_LINE = re.compile(r"(?<=[*\s])22" + r",([^,*%]+)" * 6 + r"(?=\*)")  # in a macro
_AS_CENTRE_LINE = r"21,\1,\2,\3,(\4)+(\2)/2,(\5)+(\3)/2,\6"
_SQUARE_HOLE = re.compile(r"%ADD\d+(C,([\d.]+X){2}|[RO],([\d.]+X){3}|P,([-\d.]+X){4})")
_SLOT = re.compile(r"^([XY][-+.\dXY]+)G85([XY][-+.\dXY]+)\s*?$", re.MULTILINE)
_SLOT_AS_ROUTE = r"G00\1\nM15\nG01\2\nM16\nG05"
_EAGLE_HEADER = re.compile(r"\s*%\s+M48\s+M72\s+T\d+C\d\.(\d+)")
_MALFORMED = (
    SyntaxError,
    ValueError,
    TypeError,
    AttributeError,
    LookupError,
    ArithmeticError,
    RecursionError,
)


def read_gerber(text: str) -> list[Shape]:
    """The shapes of a Gerber (RS-274X) file, in mm. Raises InputError if it cannot be drawn."""
    if _SQUARE_HOLE.search(text):
        raise InputError("has an aperture with a square hole, which Gerber no longer allows")
    parser, text = _GerberParser(), _LOWER_LEFT_LINE.sub(_AS_CENTRE_LINE, text)
    with _reporting_syntax("Gerber"):
        parser.parse(_SHORT_MODE.sub(r"G0\1", text), filename="line")
        return _within_reach(parser.shapes())


def read_excellon(text: str) -> list[Shape]:
    """The holes and slots of an Excellon drill file, in mm. Raises InputError if it is damaged."""
    parser = _ExcellonParser(lowers_tool="M15" in text)
    with _reporting_syntax("drill"):
        if sum(map(int, _REPEAT.findall(text))) > MAX_SHAPES:
            raise InputError(f"has too many holes; the limit is {MAX_SHAPES:,}")
        if eagle := _EAGLE_HEADER.match(text):
            # EAGLE states no format, and writes positions with as many decimals as its tools.
            text = text.replace("M72", f"INCH,TZ,00.{'0' * len(eagle[1])}", 1)
        parser.do_parse(_SLOT.sub(_SLOT_AS_ROUTE, text), filename="line")
        return _within_reach(list(_shapes_of(parser.objects)))


def _within_reach(shapes: list[Shape]) -> list[Shape]:
    if not (np.abs(Artwork(shapes).boxes) <= MAX_DISTANCE).all():
        raise InputError(f"draws something over {MAX_DISTANCE:,} mm from its origin")
    return shapes


@contextmanager
def _reporting_syntax(kind: str) -> Iterator[None]:
    try:
        with np.errstate(all="raise", under="ignore"):
            yield
    except _MALFORMED as e:
        cause = " ".join(str(e).replace("line:", "line ", 1).split())[:160]
        raise InputError(f"cannot be read as a {kind} file: {cause}") from None


class _ExcellonParser(ExcellonParser):
    """Adds routed arcs, on which gerbonara 1.5 fails, and routes with no M15 before them."""

    def __init__(self, lowers_tool: bool) -> None:
        super().__init__()
        self._lowers_tool = lowers_tool

    def warn(self, msg: str) -> None:
        """Keep the parser's remarks on style out of the user's terminal."""

    def do_interpolation(self, coord_groups: Sequence[str | None]) -> None:
        start, end = self.do_move(coord_groups[:4])
        is_down = self.drill_down or not self._lowers_tool
        if self.program_state != ProgramState.ROUTING or not is_down or not any(coord_groups):
            return
        radius, i, j = (
            (self.settings.parse_gerber_value(digits) or 0) * (-1 if minus else 1)
            for minus, digits in zip(coord_groups[4::2], coord_groups[5::2])
        )
        tool, unit = self.active_tool, self.settings.unit
        if self.interpolation_mode == InterpMode.LINEAR:
            self.objects.append(objects.Line(*start, *end, tool, unit=unit))
            return
        clockwise = self.interpolation_mode == InterpMode.CIRCULAR_CW
        if radius:
            half = (complex(*end) - complex(*start)) / 2
            height = math.sqrt(max(radius**2 - abs(half) ** 2, 0))
            centre = half + half / abs(half) * height * (-1j if clockwise else 1j)
            i, j = centre.real, centre.imag
        self.objects.append(objects.Arc(*start, *end, i, j, clockwise, tool, unit=unit))


class _GerberParser(GerberParser):
    """Adds step-and-repeat, which gerbonara 1.5 drops, and refuses unknown commands."""

    def __init__(self) -> None:
        super().__init__(GerberFile())
        # For each block of objects: its first object, its copies in x and y, and their steps.
        self._blocks: list[tuple[int, int, int, float, float]] = [(0, 1, 1, 0, 0)]

    def warn(self, msg: str, kls: type[Warning] = SyntaxWarning) -> None:
        is_skipped = kls in (UnknownStatementWarning, ResourceWarning)
        if is_skipped and not _NO_EFFECT.fullmatch(self.line):
            raise ValueError(f"line {self.lineno}: the command {self.line[:20]} is not supported")

    def _parse_step_repeat(self, match: re.Match[str]) -> None:
        copies = int(match["X"] or 1), int(match["Y"] or 1)
        steps = float(match["I"] or 0), float(match["J"] or 0)
        self._blocks.append((len(self.target.objects), *copies, *steps))

    def shapes(self) -> list[Shape]:
        self._check_settings()
        shapes: list[Shape] = []
        ends = [block[0] for block in self._blocks[1:]] + [None]
        for (start, columns, rows, *steps), end in zip(self._blocks, ends):
            block = list(_shapes_of(self.target.objects[start:end]))
            if len(shapes) + max(len(block), 1) * columns * rows > MAX_SHAPES:
                raise InputError(f"has too many objects; the limit is {MAX_SHAPES:,}")
            step_x, step_y = (MM(step, self.file_settings.unit) for step in steps)
            shapes += [
                Shape(polygons, (x + column * step_x, y + row * step_y), dark)
                for column, row in product(range(columns), range(rows))
                for polygons, (x, y), dark in block
            ]
        return shapes

    def _check_settings(self) -> None:
        if not self.eof_found:
            raise InputError("is truncated: it does not end with M02")
        state = self.graphics_state
        for is_used, what in (
            (self.file_settings.notation == "incremental", "incremental coordinates"),
            (state.image_polarity == "negative", "a negative image"),
            (self.file_attrs.get(".FilePolarity") == ("Negative",), "a negative image"),
            (any(state.image_mirror), "a mirrored image"),
            (state.image_rotation or state.image_scale != (1, 1), "a turned or scaled image"),
        ):
            if is_used:
                raise InputError(f"has {what}, which is not supported; export it without")


def _shapes_of(drawn: Iterable[Any]) -> Iterator[Shape]:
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
            yield Shape(polygons, offset, item.polarity_dark)


def _region_outline(region: Any) -> np.ndarray:
    corners = np.array(region.outline, float)
    pieces = [corners[:1]]
    for (start, end), bend in zip(pairwise(corners), region.arc_centers):
        pieces.append(arc(start, end, np.array(bend[1]), bend[0]) if bend else end[None])
    return np.vstack(pieces)

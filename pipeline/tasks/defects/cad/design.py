"""A design's copper layers with their holes, parsed once and drawn at any scale."""

import math
import re
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from aoi.pipeline.catalog.cad_package import (
    COPPER,
    CadFile,
    companions_of,
    finish_roles,
    is_single_layer,
    member_files,
    read_package,
)
from aoi.pipeline.images.raster import Raster
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.drawing import Plotter, Viewport
from aoi.pipeline.tasks.defects.cad.etching import Etch, etched
from aoi.pipeline.tasks.defects.cad.shapes import Artwork, GerberShape
from aoi.pipeline.tasks.defects.registration.aligned_scan import RIM
from aoi.pipeline.tasks.defects.registration.keypoints import (
    OVERVIEW_PIXELS,
    Keypoints,
    find_keypoints,
)

_CACHED_DESIGNS = 32
_CACHED_DRAWINGS = 16  # at a bit a pixel
_TILE_SIDE = 768  # px that are drawn at a time
_MAX_ASPECT = 200
_SCALES_PER_OCTAVE = 24
_EDGE_CLEARANCE = 0.3  # mm by which copper is usually kept from a board's edge
_OUTER = ("top", "bottom")
_POLARITY = re.compile(r"TF\.FilePolarity, *Negative", re.IGNORECASE)
_DRILL_SPAN = re.compile(r"TF\.FileFunction,\w+,(\d+),\d+,(Blind|Buried)", re.IGNORECASE)


class Finish(NamedTuple):
    """What lies over an outer layer's copper, and the board's outline. Any may be empty."""

    openings: Artwork  # in the solder mask
    legend: Artwork
    outline: Artwork


@dataclass(frozen=True, eq=False)
class Layer:
    """One copper layer as a camera sees it: from the other side, if it is `mirrored`."""

    name: str
    copper: Artwork
    holes: Artwork
    mirrored: bool
    hole_shift: tuple[float, float] = (0, 0)  # mm by which the holes were moved onto their pads
    left_out: tuple[str, ...] = ()  # each file of the design that was not used, with the cause
    finish: Finish | None = None  # None if the design has no solder mask for this side

    def frame(self, pixels_per_mm: float) -> Viewport:
        """The box around the copper at this scale, with a margin in which stray copper shows.

        The margin stays on the board, and within what a scan may leave uncovered.
        """
        margin = min(_EDGE_CLEARANCE, RIM / pixels_per_mm) * np.array([-1, -1, 1, 1])
        return Viewport(tuple((self.copper.extent + margin).tolist()), pixels_per_mm, self.mirrored)

    def rounded_frame(self, pixels_per_mm: float) -> Viewport:
        """`frame` at a nearby scale of a fixed series, so that the scans of a line share it."""
        step = round(math.log2(pixels_per_mm) * _SCALES_PER_OCTAVE)
        return self.frame(2 ** (step / _SCALES_PER_OCTAVE))

    @cached_property
    def overview_frame(self) -> Viewport:
        """The frame in which `keypoints` are found."""
        return self.frame(1).with_pixels(OVERVIEW_PIXELS)

    @cached_property
    def keypoints(self) -> list[Keypoints]:
        """Those of the drawing with copper dark, and with copper bright."""
        overview = Raster(self.plot(self.overview_frame))
        return [find_keypoints(overview, inverted=inverted) for inverted in (False, True)]

    def plot(self, frame: Viewport, etch: Etch | None = None, drilled: bool = True) -> np.ndarray:
        """Draw the layer as (height, width) uint8, with copper black, and holes white.

        The picture is antialiased, or with `etch` it is black and white.
        """
        (width, height), margin = frame.size, etch.reach if etch else 0
        copper, holes = Plotter(self.copper, frame), Plotter(self.holes, frame)
        picture = np.empty((height, width), np.uint8)
        for y, x in product(range(0, height, _TILE_SIDE), range(0, width, _TILE_SIDE)):
            tile = picture[y : y + _TILE_SIDE, x : x + _TILE_SIDE]
            rows, columns = tile.shape
            area = copper.coverage(x - margin, y - margin, columns + 2 * margin, rows + 2 * margin)
            drill = holes.coverage(x, y, columns, rows) if drilled else np.zeros_like(tile)
            if etch:
                is_copper = etched(area, etch)[margin:-margin, margin:-margin] & (drill < 128)
                tile[:] = np.where(is_copper, 0, 255)
            else:
                tile[:] = np.maximum(~area, drill)
        return picture

    def template(self, frame: Viewport, etch: Etch, drilled: bool) -> np.ndarray:
        """As `plot`, but kept for the next scan."""
        bits = _packed_plot(self, frame, etch, drilled)
        return np.unpackbits(bits, axis=1, count=frame.size[0]) * np.uint8(255)


@lru_cache(_CACHED_DRAWINGS)
def _packed_plot(layer: Layer, frame: Viewport, etch: Etch, drilled: bool) -> np.ndarray:
    return np.packbits(layer.plot(frame, etch, drilled), axis=1)


def read_design(template: Path) -> list[Layer]:
    """The copper layers of a Gerber file, a folder or a zip. Raises InputError if it is faulty.

    A bottom layer is mirrored. An inner layer, or one of unknown side, comes in both hands. The
    answer is reused for as long as the files are untouched.
    """
    try:
        stamps = tuple((path.absolute(), *files.stamp(path)) for path in member_files(template))
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}") from None
    return _read_design(template.absolute(), stamps)


@lru_cache(_CACHED_DESIGNS)
def _read_design(template: Path, _stamps: object) -> list[Layer]:
    try:
        from aoi.pipeline.tasks.defects.cad.holes import place_holes
    except ModuleNotFoundError as error:  # as in the small install
        raise InputError(f"needs {error.name}; run `pip install './line[gerber]'`") from None
    package = read_package(template)
    roles = [(file.name, file.role) for file in package if file.role in COPPER]
    drills = {file.name: file for file in package if file.role == "drill"}
    coppers, unread = _read_coppers([file for file in package if file.role in COPPER], template)
    designs: dict[tuple[str, ...], list[CadFile]] = {}  # the layers that share some drill files
    for file in coppers:
        designs.setdefault(tuple(companions_of(file.name, roles, list(drills))), []).append(file)
    layers = []
    for names, members in designs.items():
        placed = place_holes([drills[name] for name in names], [coppers[file] for file in members])
        faults = [f"{name}, which {cause}" for name, cause in placed.faults.items()]
        # A drill file that merely lies beside a named layer may not be meant.
        if faults and not is_single_layer(template):
            raise InputError(f"has the file {faults[0]}")
        for file in members:
            reaching = [name for name in placed.holes if _reaches(drills[name], file)]
            holes = Artwork([hole for name in reaching for hole in placed.holes[name]])
            own = companions_of(file.name, roles, [each.name for each in package])
            finish, unused = _read_finish(file, [each for each in package if each.name in own])
            left_out = *unread, *faults, *unused
            layers += [
                Layer(file.name, coppers[file], holes, mirrored, placed.shift, left_out, finish)
                for mirrored in {"top": [False], "bottom": [True]}.get(file.role, [False, True])
            ]
    return layers


def _read_coppers(
    layers: list[CadFile], template: Path
) -> tuple[dict[CadFile, Artwork], list[str]]:
    """The layers that draw copper, and the inner or unknown ones that cannot be read, with why."""
    from aoi.pipeline.tasks.defects.cad.reading import read_gerber

    coppers, unread = {}, []
    for file in layers:
        try:
            copper = Artwork(read_gerber(file.text))
        except InputError as error:
            if file.name == template.name:
                raise
            unread.append(f"{file.name}, which {error}")
            if file.role in _OUTER or not any(each.role in _OUTER for each in layers):
                raise InputError(f"has the file {unread[-1]}") from None
            continue  # a negative plane, say, need not keep the outer layers from use
        if not any(shape.dark for shape in copper.shapes):
            continue  # as the back of a single-sided board
        sides = copper.extent[2:] - copper.extent[:2]
        if not sides.max() < _MAX_ASPECT * sides.min():
            raise InputError(f"has copper of {sides[0]:g} x {sides[1]:g} mm, which is no board")
        coppers[file] = copper
    if not coppers:
        raise InputError("draws no copper")
    return coppers, unread


def _read_finish(copper: CadFile, package: list[CadFile]) -> tuple[Finish | None, list[str]]:
    """A layer's finish, and each of its files that cannot be read, with why."""
    from aoi.pipeline.tasks.defects.cad.reading import read_gerber

    shapes: dict[str, list[GerberShape]] = {role: [] for role in finish_roles(copper.role)}
    unread = []
    for file in package:
        try:
            if file.role in shapes:  # a mask is "negative" in that it draws its openings
                shapes[file.role] += read_gerber(
                    _POLARITY.sub("TF.FilePolarity,Positive", file.text)
                )
        except InputError as error:
            unread.append(f"{file.name}, which {error}")
    has_mask = shapes and any(shape.dark for shape in shapes[f"{copper.role} mask"])
    return Finish(*map(Artwork, shapes.values())) if has_mask else None, unread


def _reaches(drill: CadFile, layer: CadFile) -> bool:
    """Whether a drill file's holes show on a layer. Inner layers are inspected before drilling."""
    if span := _DRILL_SPAN.search(drill.text):
        return span[2].lower() == "blind" and layer.role == ("top" if span[1] == "1" else "bottom")
    return layer.role != "inner"

"""Puts a design's holes on its pads, where drill files lack a format or have another origin."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from aoi.pipeline.catalog.cad_package import CadFile
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.excellon import possible_formats, read_excellon
from aoi.pipeline.tasks.defects.cad.reading import read_gerber
from aoi.pipeline.tasks.defects.cad.shapes import Artwork, GerberShape

# Set by hand.
_TOLERANCE = 0.06  # mm from a pad's centre; coordinates may be rounded to 0.025 mm
_ON_PADS = 0.6  # the share of holes that must meet pads; mounting holes have none
_FEWEST_OFF_BOARD, _FEWEST_ON_BOARD = 3, 8  # holes that must meet pads for them all to be moved
_VOTERS, _CANDIDATES = 12, 30  # holes that vote for a shift, and shifts that are then tried
_BOARD_MARGIN = 15  # mm around the copper, in which a mounting hole may lie

Holes = Mapping[str, Sequence[GerberShape]]  # by the name of the drill file


class PlacedHoles(NamedTuple):
    """Holes in the copper's coordinates. `shift` is the (x, y) in mm by which they were moved."""

    holes: Holes
    shift: tuple[float, float]
    faults: Mapping[str, str]  # why a drill file could not be used, by its name


def place_holes(drills: Sequence[CadFile], coppers: Sequence[Artwork]) -> PlacedHoles:
    """Read a design's drill files in the number format, and at the origin, that fit its pads.

    What a file states is kept if the pads do not speak against it.
    """
    by_file, faults = {}, {}
    for file in drills:
        try:
            by_file[file.name] = _readings(file)
        except InputError as error:
            faults[file.name] = str(error)
    # The files of a design share their format and origin, so those without pads follow the rest.
    count = max(map(len, by_file.values()), default=1)
    readings = [{name: each[n % len(each)] for name, each in by_file.items()} for n in range(count)]
    readings = list({tuple(map(id, each.values())): each for each in readings}.values())
    extents = np.array([copper.extent for copper in coppers])
    board = np.concatenate([extents[:, :2].min(0), extents[:, 2:].max(0)])
    holes, shift = _best_fit(readings, KDTree(np.vstack([_centres(c) for c in coppers])), board)
    placed = {}
    for name, shapes in holes.items():
        moved = [shape._replace(offset=tuple(np.add(shape.offset, shift))) for shape in shapes]
        if moved and not _overlaps(Artwork(moved), board, _BOARD_MARGIN):
            faults[name] = (
                "has no hole on the board; export it with the copper's origin, and decimal points"
            )
        else:
            placed[name] = moved
    return PlacedHoles(placed, shift, faults)


def _readings(file: CadFile) -> list[Sequence[GerberShape]]:
    """A file's holes in each of its possible formats. Equal formats give the same object."""
    if file.is_gerber:
        return [read_gerber(file.text)]
    formats, read = possible_formats(file.text), {}
    for number_format in dict.fromkeys(formats):
        with suppress(InputError):  # a wrong format may put the holes out of reach
            read[number_format] = read_excellon(file.text, number_format)
    usual = next(iter(read.values())) if read else read_excellon(file.text)
    return [read.get(number_format, usual) for number_format in formats]


def _best_fit(
    readings: Sequence[Holes], pads: KDTree, board: np.ndarray
) -> tuple[Holes, tuple[float, float]]:
    """The reading that puts most holes on pads, with its shift. Failing that, the first."""
    artworks = [Artwork([hole for each in holes.values() for hole in each]) for holes in readings]
    centres = [_centres(artwork) for artwork in artworks]
    met = [_pads_met(points, pads) for points in centres]
    best = int(np.argmax(met))
    if met[best] >= 0.9 * len(centres[best]):
        return readings[best], (0, 0)
    shifted = [_best_shift(points, pads) for points in centres]
    moved = max(range(len(readings)), key=lambda n: shifted[n][0])
    count, shift = shifted[moved]
    fewest = _FEWEST_ON_BOARD if _overlaps(artworks[0], board, 0) else _FEWEST_OFF_BOARD
    if count > met[best] and count >= max(fewest, _ON_PADS * len(centres[moved])):
        return readings[moved], shift
    return readings[best if met[best] > max(met[0], 1) else 0], (0, 0)


def _best_shift(holes: np.ndarray, pads: KDTree) -> tuple[int, tuple[float, float]]:
    """How many pads the holes meet at best, and at which shift. 0 if two shifts are as good.

    This is a Hough transform: a few holes vote for the shift to each pad.
    """
    if not len(holes):
        return 0, (0, 0)
    voters = holes[np.unique(np.linspace(0, len(holes) - 1, _VOTERS).astype(int))]
    cells = np.round((pads.data[None] - voters[:, None]) / _TOLERANCE) @ (1, 1j)
    shifts, votes = np.unique(cells, return_counts=True)
    tried = []
    for cell in shifts[np.argsort(-votes, kind="stable")[:_CANDIDATES]]:
        moved = holes + np.array([cell.real, cell.imag]) * _TOLERANCE
        distances, nearest = pads.query(moved)
        near = distances < 2 * _TOLERANCE
        shift = np.median(pads.data[nearest[near]] - holes[near], axis=0)
        tried.append((_pads_met(holes + shift, pads), shift))
    count, best = max(tried, key=lambda each: each[0])
    is_tied = any(n == count and np.hypot(*(shift - best)) > 2 * _TOLERANCE for n, shift in tried)
    return 0 if is_tied else count, tuple(best.round(4).tolist())


def _pads_met(holes: np.ndarray, pads: KDTree) -> int:
    distances, nearest = pads.query(holes, distance_upper_bound=_TOLERANCE)
    return len(np.unique(nearest[np.isfinite(distances)]))


def _centres(artwork: Artwork) -> np.ndarray:
    """The distinct (n, 2) centres of the shapes' boxes, sorted."""
    return np.unique(((artwork.boxes[:, :2] + artwork.boxes[:, 2:]) / 2).round(6), axis=0)


def _overlaps(holes: Artwork, board: np.ndarray, margin: float) -> bool:
    """Whether any hole is within `margin` mm of the box `board`."""
    low, high = holes.boxes[:, :2] - margin, holes.boxes[:, 2:] + margin
    return bool(((low <= board[2:]) & (high >= board[:2])).all(1).any())

"""Looks for print around the code that good frames do not have, such as a second code."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import BaseModel

from aoi.pipeline.inference.runner import Session
from aoi.pipeline.tasks.codes.locator.pose import StrokeMap
from aoi.pipeline.tasks.codes.locator.strokes import STRIDE, Code
from aoi.pipeline.tasks.codes.reader.glyphs import IS_TELLING, find_glyphs
from aoi.pipeline.tasks.codes.reader.inputs import HEIGHT, PITCH

# In px of the reader's window. Set by hand.
_SPOT = np.array([3 * PITCH, 1.2 * HEIGHT])  # within which strokes are counted
_LOOK = np.array([10 * PITCH, 2.4 * HEIGHT])  # the window that is read on a dense spot
_OWN = np.array([PITCH, 0.4 * HEIGHT])  # added to the code's outline
_LEEWAY = 2 * HEIGHT  # by which known print may move
_MOST_SPOTS = 3, 40  # that are read in a frame: in inspection, and in learning

# Set on validation days of the simulated lines, and on the real cans.
_DENSE, _DENSE_FAR = 0.3, 0.55  # of the density of the code's own strokes, for a spot to be read
_IN_LEARNING = 0.7  # times that, so that faint print is known before it is ever dense enough
_OTHER_CODE = 0.75  # from which a far spot may be the next container's code, at another angle
_PRINT = 3  # plain characters from which it is print
_MARKS, _MARKS_MARGIN = 0.6, 1.4  # the least density of illegible print; times good frames' most
_NEAR = 1.0  # of the code's length, from its middle; the next container's code is further


class Surroundings(BaseModel):
    """What good frames have beside the code."""

    # Other print, as cells of _LEEWAY px of the reader's from the code's middle, along and down.
    cells: list[tuple[int, int]] = []
    has_neighbours: bool = False  # whether some is as far off as the next container
    clutter: float = 0  # the greatest density of what is no print, beside the code's


class Spot(NamedTuple):
    """A place that is dense with strokes. `at` is in px of the reader's from the code's middle."""

    at: np.ndarray
    density: float
    is_print: bool
    is_far: bool


class Scene(NamedTuple):
    """A frame with dark ink, and the `strokes` of its part from `corner` on, shrunk by `shrink`."""

    grey: np.ndarray
    strokes: StrokeMap
    corner: np.ndarray
    shrink: int


def spots_around(
    network: Session,
    scene: Scene,
    code: Code,
    scale: np.ndarray,
    least_depth: float,
    known: Surroundings | None = None,
) -> Iterator[Spot]:
    """The dense places outside the code, the densest first, but for those that are `known`."""
    cell, cells = STRIDE * scene.shrink, scene.strokes.cells.copy()

    def outline(at: np.ndarray, size: np.ndarray) -> np.ndarray:
        corners = at + np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * size / 2
        in_frame = (corners * scale) @ code.axes + code.centre
        return ((in_frame - scene.corner) / cell - 0.5).round().astype(np.int32)

    size = code.size / scale
    window = np.maximum((_SPOT * scale) @ np.abs(code.axes) / cell, 1).astype(int).tolist()
    cv2.fillConvexPoly(cells, outline(np.zeros(2), size + _OWN), 0)
    own_mask = cv2.fillConvexPoly(np.zeros_like(cells), outline(np.zeros(2), size), 1)
    own = max(
        cv2.minMaxLoc(cv2.boxFilter(scene.strokes.cells * own_mask, cv2.CV_32F, window))[1], 1
    )
    for at in known.cells if known else ():
        cv2.fillConvexPoly(cells, outline(np.array(at) * _LEEWAY, np.full(2, 2.5 * _LEEWAY)), 0)
    near = _NEAR * max(code.size[0], 2 * code.size[1])
    if known and known.has_neighbours:
        middle = ((code.centre - scene.corner) / cell).astype(int).tolist()
        cells *= cv2.circle(np.zeros_like(cells), middle, int(0.9 * near / cell), 1, -1)
    for _ in range(_MOST_SPOTS[known is None]):
        dense = cv2.boxFilter(cells, cv2.CV_32F, window, borderType=cv2.BORDER_CONSTANT)
        _, density, _, peak = cv2.minMaxLoc(dense)
        if density < _DENSE * own * (1 if known else _IN_LEARNING):
            return
        centre = (np.array(peak) + 0.5) * cell + scene.corner
        at = (centre - code.centre) @ code.axes.T / scale
        is_far, is_print = bool(np.linalg.norm(centre - code.centre) > near), False
        if not is_far or density > _DENSE_FAR * own:
            look = Code(centre, _LOOK * scale, code.angle)
            glyphs = find_glyphs(network, scene.grey, look, scale, least_depth)
            is_outside = (np.abs(glyphs.centres + at) > size / 2).any(1)
            is_plain = glyphs.is_plain & is_outside & IS_TELLING[glyphs.classes.argmax(1)]
            is_print = bool(is_plain.sum() >= _PRINT)
        yield Spot(at, density / own, is_print, is_far)
        cv2.fillConvexPoly(cells, outline(at, 1.5 * _SPOT), 0)


def is_unexplained(spot: Spot, known: Surroundings) -> bool:
    """Whether it is print, or near the code and denser than anything there in good frames."""
    is_marked = spot.density > max(_MARKS, _MARKS_MARGIN * known.clutter)
    return spot.is_print or (is_marked and not spot.is_far)


def learn_surroundings(spots: Sequence[Spot]) -> Surroundings:
    """From the `spots_around` the codes of good frames."""
    known = [s for s in spots if s.is_print or s.density > (_OTHER_CODE if s.is_far else _MARKS)]
    faint = [s.density for s in spots if not (s.is_print or s.is_far or s.density > _MARKS)]
    return Surroundings(
        cells=sorted({(round(s.at[0] / _LEEWAY), round(s.at[1] / _LEEWAY)) for s in known}),
        has_neighbours=any(spot.is_far for spot in known),
        clutter=round(max(faint, default=0), 3),
    )

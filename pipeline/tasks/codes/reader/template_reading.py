"""Reads a code by the line's own print alone: template matching at the places of its layout.

This is quick, and it copes with print that our network misreads. It knows only the characters that
good frames showed, so it gives up unless every one is a close match.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from aoi.pipeline.tasks.codes.reader.glyphs import Glyphs
from aoi.pipeline.tasks.codes.reader.inputs import HEIGHT, NO_CHARACTER, PITCH
from aoi.pipeline.tasks.codes.reader.layout import Layout
from aoi.pipeline.tasks.codes.reader.own_print import SAME_PRINT, Matcher

_STEPS = 1, 0.5, 0.3  # px, of searches that each start from the result of the last
_NEAR = 0.4 * PITCH  # px between a place and the character that our network found there


def by_templates(glyphs: Glyphs, layouts: Sequence[Layout], matcher: Matcher) -> Glyphs | None:
    """The characters at the places of `layouts`. What our network found only locates them."""
    places = np.array([each for own in layouts for each in zip(own.places, own.levels)])
    found = glyphs.centres[~glyphs.is_dot & (glyphs.presence > 0.3)]
    if 2 * len(found) < len(places):
        return None
    places = _laid_over(places, found)
    starts = np.cumsum([0, *(len(own.places) for own in layouts)]).tolist()
    rows = [list(range(start, end)) for start, end in pairwise(starts)]
    gaps = np.abs(glyphs.centres[:, None] - places) / (0.8 * PITCH, 0.6 * HEIGHT)
    in_line = (gaps[..., 1] < 1).any(1)
    if (in_line & (gaps.max(2).min(1) > 1) & glyphs.is_plain).any():
        return None  # a character too many
    dots, ones = glyphs.is_dot, np.ones(len(places))
    placed = replace(
        glyphs,
        centres=np.vstack([places, glyphs.centres[dots]]),
        presence=np.r_[ones, glyphs.presence[dots]],
        classes=np.vstack([np.zeros((len(places), NO_CHARACTER + 1)), glyphs.classes[dots]]),
        sound=np.r_[ones, glyphs.sound[dots]],
        heights=np.r_[ones, glyphs.heights[dots]],
        detected_rows=rows,
    )
    for step in _STEPS:
        placed, likeness = matcher.recognised(placed, list(zip(rows, layouts)), step)
        if likeness.min() > SAME_PRINT:
            return placed
    return None


def _laid_over(places: np.ndarray, found: np.ndarray) -> np.ndarray:
    """The (n, 2) `places`, moved onto the `found` centres by iterative closest points."""
    moved, known = (np.ascontiguousarray(p, float).view(complex)[:, 0] for p in (places, found))
    shifts = (known[:, None] - moved[:: len(moved) // 4 + 1]).ravel()
    shifts = shifts[np.abs(shifts) < 2 * PITCH]
    if len(shifts):
        gaps = np.abs(moved[:, None] + shifts[:, None, None] - known).min(2)
        moved = moved + shifts[np.minimum(gaps, _NEAR).sum(1).argmin()]
    for _ in range(2):
        nearest = known[np.abs(moved[:, None] - known).argmin(1)]
        if (is_paired := np.abs(nearest - moved) < _NEAR).sum() > 2:
            moved = np.polyval(np.polyfit(moved[is_paired], nearest[is_paired], 1), moved)
    return np.column_stack([moved.real, moved.imag])

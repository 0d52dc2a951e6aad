"""The layout of one line of a code: how many characters it has, of which kinds, and where."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import cv2
import numpy as np
from pydantic import BaseModel

from aoi.pipeline.tasks.codes.pattern import DOT_MARKS
from aoi.pipeline.tasks.codes.reader.glyphs import DOTS, Glyphs
from aoi.pipeline.tasks.codes.reader.inputs import HEIGHT, PITCH
from aoi.pipeline.tasks.codes.reader.kinds import kinds_in
from aoi.pipeline.tasks.codes.reader.spelling import ANY, SPACE, Character

Value = TypeVar("Value")

# Set by hand.
_RARE = 0.1  # share of the good frames up to which a reading is taken for a mistake
_FEWEST_WITNESSES = 2  # good frames that must show a length or a kind, beside the commonest
_CLEAR_DOT = 0.65  # presence from which a mark is clear
_SPECK = 0.34  # share of the good frames that must show a mark, for it to be no speck of dirt
_ARC = np.radians(20)  # between the ends of a line, from which it is one
_OTHER_SIZE = 0.12  # share by which the size of a line must differ to count
_ROOM_FOR_A_DOT = 1.2  # pitches between its neighbours' centres
# Set on validation days of the simulated lines. Lengths are in px.
_CLEAR_OF_NEIGHBOURS, _SPECK_ROWS = 0.75 * PITCH, 15
_SPECK_SIGMAS, _SPECK_CONTRAST = (0.8, 2.5), 0.3  # the contrast is a share of the ink's depth


class Mark(BaseModel):
    """A full stop, comma or colon, which stands `after` so many other characters."""

    after: int
    text: str  # empty if good codes show only a trace of one
    is_required: bool  # if good codes always show it clearly


class Layout(BaseModel):
    """`kinds` and `places` leave out the `marks`. A place is an x in px of the reader's window."""

    kinds: str
    places: list[float]
    marks: list[Mark] = []
    levels: list[float] = []  # the y of each place
    angles: list[float] = []  # of each character in radians, if the line is an arc
    size: float = 1  # of its characters, beside those of the whole code

    def number_of(self, index: int) -> int:
        """The position, from 1 and with the marks counted, of the place `index`."""
        return index + 1 + sum(mark.after <= index for mark in self.marks if mark.text)

    def describe(self) -> str:
        """The kinds with the marks among them, such as 99:99A9a."""
        marks = {mark.after: mark.text for mark in self.marks}
        return "".join(marks.get(index, "") + kind for index, kind in enumerate(self.kinds))


class Dot(NamedTuple):
    """The clearest dot between two characters."""

    text: str
    x: float
    presence: float


def dot_before(glyphs: Glyphs, row: list[int], index: int) -> Dot | None:
    """The dot between the character `index` of `row` and the one before it, if there is one."""
    left, right = glyphs.centres[row[index - 1 : index + 1]].tolist()
    width = 0 if glyphs.detected_rows else PITCH  # only our network takes a serif for a dot
    if right[0] - left[0] < _ROOM_FOR_A_DOT * width:
        return None
    reach = (right[0] - left[0]) / 2 - 0.3 * width, 0.4 * HEIGHT
    between = (np.abs(glyphs.centres - np.add(left, right) / 2) < reach).all(1)
    presence = glyphs.presence * (between & glyphs.is_dot)
    if not presence[best := presence.argmax()]:
        return None
    text = DOT_MARKS[glyphs.classes[best, DOTS].argmax()]
    return Dot(text, float(glyphs.centres[best, 0]), float(presence[best]))


def speck_before(glyphs: Glyphs, row: list[int], index: int) -> Dot | None:
    """Like `dot_before`, but from the ink alone, by a difference of Gaussians.

    The network overlooks a colon that has lost its lower dot, or that a pattern runs through.
    """
    left, right = glyphs.centres[row[index - 1 : index + 1]]
    if (across := int((right[0] - left[0]) / 2 - _CLEAR_OF_NEIGHBOURS)) < 1:
        return None
    fine, coarse = (cv2.GaussianBlur(glyphs.ink, (0, 0), sigma) for sigma in _SPECK_SIGMAS)
    middle = (left + right) / 2 + np.array(glyphs.ink.shape[::-1]) / 2 - 0.5
    gap = cv2.getRectSubPix(fine - coarse, (2 * across + 1, _SPECK_ROWS), middle.tolist())
    contrast = float(gap.max())
    return Dot(".", float(left[0] + right[0]) / 2, contrast) if contrast > _SPECK_CONTRAST else None


def text_of(characters: Sequence[Character]) -> str:
    """One line as text, with a space for each wide gap."""
    shown = [character for character in characters if character.text]
    gaps = [0, *(right.x - left.x for left, right in pairwise(shown))]
    return "".join(f" {c.text}" if gap > SPACE else c.text for c, gap in zip(shown, gaps))


def learn_layouts(rows: Sequence[tuple[Glyphs, list[int]]]) -> list[Layout]:
    """A layout for each length that one line has in good frames, the commonest first.

    Only kinds are learnt, and never the characters themselves, so later dates fit too.
    """
    by_length = defaultdict(list)
    for glyphs, row in rows:
        by_length[len(row)].append((glyphs, row))
    lengths = _credible([len(row) for _, row in rows])
    return [_learn_layout(by_length[length]) for length in lengths]


def _credible(values: Sequence[Value]) -> list[Value]:
    """The commonest of `values`, and then the others that are too common to be misreadings."""
    ranked = Counter(values).most_common()
    least = max(_RARE * len(values), _FEWEST_WITNESSES)
    return [value for place, (value, count) in enumerate(ranked) if not place or count >= least]


def _learn_layout(rows: Sequence[tuple[Glyphs, list[int]]]) -> Layout:
    kinds = ""
    for column in zip(*(kinds_in(glyphs, row) for glyphs, row in rows)):
        seen = set(_credible(column))
        # The recogniser may name one character of another script in several ways.
        is_foreign = 2 * sum(not kind.isascii() for kind in column) > len(column)
        seen = (
            {_credible([k for k in column if not k.isascii()])[0]} if is_foreign else seen - {ANY}
        )
        kinds += seen.pop() if len(seen) == 1 else ANY
    marks = []
    for index in range(1, len(kinds)):
        dots = [dot for glyphs, row in rows if (dot := dot_before(glyphs, row, index))]
        if len(dots) > _SPECK * len(rows):
            texts = Counter(dot.text for dot in dots)
            is_clear = sum(dot.presence > _CLEAR_DOT for dot in dots) >= (1 - _RARE) * len(rows)
            # A colon often loses one of its dots.
            text = ":" if texts[":"] > _RARE * len(dots) else texts.most_common(1)[0][0]
            marks.append(Mark(after=index, text=text, is_required=is_clear))
        elif any(dots) or 2 * sum(bool(speck_before(*each, index)) for each in rows) > len(rows):
            marks.append(Mark(after=index, text="", is_required=False))
    x, y = np.median([glyphs.centres[row] for glyphs, row in rows], 0).astype(float).round(1).T
    angles = np.arctan(np.polyval(np.polyder(np.polyfit(x, y, 2)), x)) if len(x) > 5 else 0 * x
    size = float(np.median([glyphs.heights[row] for glyphs, row in rows]))
    return Layout(
        kinds=kinds,
        places=x.tolist(),
        marks=marks,
        levels=y.tolist(),
        angles=angles.round(2).tolist() if np.ptp(angles) > _ARC else [],
        size=round(size, 2) if abs(size - 1) > _OTHER_SIZE else 1,
    )

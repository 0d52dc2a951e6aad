"""Fits what the network found to the layout of good codes, and says what does not fit."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import combinations, islice

import numpy as np

from aoi.pipeline.tasks.codes.pattern import DOT_MARKS, MARKS
from aoi.pipeline.tasks.codes.reader.font import FontAdapter
from aoi.pipeline.tasks.codes.reader.glyphs import DOTS, Glyphs
from aoi.pipeline.tasks.codes.reader.inputs import ALPHABET, PITCH
from aoi.pipeline.tasks.codes.reader.layout import Layout, dot_before, speck_before
from aoi.pipeline.tasks.codes.reader.own_print import Matcher
from aoi.pipeline.tasks.codes.reader.spelling import (
    ANY,
    KIND_NAMES,
    Character,
    kind_of,
    spell,
)

_STRAY_ROW = 3  # plain characters from which a further row is print, and no pattern
_ALPHANUMERIC = ALPHABET.index(MARKS[0])  # classes
_BARE_STROKES = "I", "l"  # a T that has lost one side is a perfect I
_PRINT = 0.6  # probability from which a character too many is no dirt
_ONE_PLACE = 0.5 * PITCH  # px from a place within which a character fills it
_SURE = 0.9  # probability of a character
_REQUIRED_DOT = 0.22  # presence from which a dot counts where good codes have a clear one
_CLEAR_DOT = 0.5  # presence from which a dot counts where no layout says that one belongs


@dataclass
class Parsed:
    """One look at a code. `rows` and `lines` have an entry for each line, which may be empty.

    `misfits` say how it differs from the layout of good codes, and `illegible` what cannot be read.
    """

    glyphs: Glyphs
    rows: list[list[int]]
    layouts: list[Layout | None]  # that which each row fits
    has_strays: bool  # whether a further row is print
    characters: list[Character] = field(default_factory=list)  # of all rows, so without the dots
    lines: list[list[Character]] = field(default_factory=list)
    misfits: list[str] = field(default_factory=list)
    illegible: list[str] = field(default_factory=list)

    @property
    def filled(self) -> list[list[int]]:
        """The rows that are not empty."""
        return [row for row in self.rows if row]

    @property
    def is_whole(self) -> bool:
        """Whether every character is there, legible, and of the right kind."""
        return not self.misfits and not self.illegible

    @property
    def is_sure(self) -> bool:
        """Whether it is whole, and no character is in any doubt."""
        return self.is_whole and all(c.probability > _SURE for c in self.characters)

    @property
    def legible(self) -> int:
        """How many characters can be read, without the dots."""
        return sum(character.is_legible for character in self.characters)


def parse(
    glyphs: Glyphs,
    layouts: Sequence[Sequence[Layout]],
    font: FontAdapter | None = None,
    matcher: Matcher | None = None,
) -> Parsed:
    """Read the code among `glyphs`. `layouts` has, for each line, those that it can have."""
    rows, strays = _choose_rows(glyphs, layouts)
    rows = [_without_dirt(glyphs, row, own) for row, own in zip(rows, layouts)]
    fitted = [
        next((each for each in own if len(each.kinds) == len(row)), None)
        for row, own in zip(rows, layouts)
    ]
    parsed = Parsed(glyphs, rows, fitted, strays)
    parsed.characters = _spelt(parsed, font(glyphs) if font else glyphs, matcher)
    remaining = iter(parsed.characters)
    for number, (row, layout) in enumerate(zip(rows, fitted), 1):
        line = list(islice(remaining, len(row)))
        if layout:
            misfits = _fit_to_layout(line, glyphs, row, layout)
        else:
            _add_dots(line, glyphs, row)
            misfits = _wrong_count(row, layouts[number - 1][0], parsed, layouts)
        misfits += [
            f"character {place} reads {c.text}, which may be half of another"
            for place, c in enumerate(line, 1)
            if c.text in _BARE_STROKES and matcher and not matcher.knows(c.text)
        ]
        parsed.lines.append(line)
        parsed.misfits += [f"line {number} {misfit}" for misfit in misfits]
        if unread := [place for place, c in enumerate(line, 1) if not c.is_legible]:
            parsed.illegible.append(f"line {number} {characters(unread)} illegible")
    return parsed


def _spelt(parsed: Parsed, glyphs: Glyphs, matcher: Matcher | None) -> list[Character]:
    """The characters of all rows. One that is unlike the line's own print of it is illegible."""
    rows = list(zip(parsed.rows, parsed.layouts))

    def spelt(own: Glyphs) -> list[Character]:
        return [
            c for row, fit in rows for c in spell(own, row, fit.kinds if fit else ANY * len(row))
        ]

    return matcher.verified(glyphs, rows, spelt) if matcher and parsed.filled else spelt(glyphs)


def characters(numbers: Sequence[int]) -> str:
    """Such as "character 5 is", or "characters 7, 8 are"."""
    listed = ", ".join(map(str, numbers))
    return f"character {listed} is" if len(numbers) == 1 else f"characters {listed} are"


def _choose_rows(
    glyphs: Glyphs, layouts: Sequence[Sequence[Layout]]
) -> tuple[list[list[int]], bool]:
    """A row for each line, and whether another row is print too."""
    rows, plain = glyphs.rows, glyphs.is_plain.tolist()
    counts = [sum(plain[index] for index in row) for row in rows]
    ranked = sorted(range(len(rows)), key=lambda n: -counts[n] - len(rows[n]) / 2)
    strays = any(counts[n] >= _STRAY_ROW for n in ranked[len(layouts) :])
    rows = [rows[n] for n in sorted(ranked[: len(layouts)]) if counts[n] or len(rows[n]) > 1]
    if len(rows) == len(layouts):
        return rows, strays

    def misfit(lines: tuple[int, ...]) -> float:
        own = (layouts[line][0] for line in lines)
        return sum(_best_shift(glyphs, [(row, layout)])[0] for row, layout in zip(rows, own))

    filled = dict(zip(min(combinations(range(len(layouts)), len(rows)), key=misfit), rows))
    return [filled.get(line, []) for line in range(len(layouts))], strays


def _without_dirt(glyphs: Glyphs, row: list[int], layouts: Sequence[Layout]) -> list[int]:
    """A row that is too long, without the doubtful marks beyond its ends or in its spaces."""
    excess = len(row) - max(len(layout.kinds) for layout in layouts)
    if excess <= 0:
        return row
    # Doubt about which letter or digit it is does not make it dirt. An arc of the ground's pattern
    # can look just like a bracket or a slash.
    is_print = glyphs.presence * glyphs.sound * glyphs.classes[:, :_ALPHANUMERIC].sum(1)
    if any(kind in MARKS for layout in layouts for kind in layout.kinds):
        is_print += glyphs.presence * glyphs.classes[:, _ALPHANUMERIC : DOTS.start].sum(1)
    dirt = sorted((index for index in row if is_print[index] < _PRINT), key=is_print.__getitem__)
    return [index for index in row if index not in dirt[:excess]]


def _fit_to_layout(
    line: list[Character], glyphs: Glyphs, row: list[int], layout: Layout
) -> list[str]:
    """Put the layout's dots into `line`, and say what does not fit."""
    misfits = [
        f"character {layout.number_of(index)} reads {read.text} where "
        f"{KIND_NAMES.get(kind, kind)} belongs"
        for index, (read, kind) in enumerate(zip(line, layout.kinds))
        if read.is_legible and kind not in (ANY, kind_of(read.text))
    ]
    for mark in reversed(layout.marks):
        dot = dot_before(glyphs, row, mark.after)
        if not mark.is_required:
            text, x = (mark.text, dot.x) if dot else ("", 0)
            line.insert(mark.after, Character(text, x, may_be=DOT_MARKS, is_optional=True))
            continue
        if not dot or dot.presence <= _REQUIRED_DOT:
            dot = speck_before(glyphs, row, mark.after)
        if dot:  # one dot will do for a colon, since a drop may be lost
            line.insert(mark.after, Character(mark.text, dot.x, may_be=f"{mark.text}{dot.text}:"))
        else:
            misfits.append(f"{characters([layout.number_of(mark.after) - 1])} missing")
    return misfits


def _add_dots(line: list[Character], glyphs: Glyphs, row: list[int]) -> None:
    for index in range(len(row) - 1, 0, -1):
        if dot := dot_before(glyphs, row, index):
            is_faint = dot.presence < _CLEAR_DOT
            line.insert(index, Character(dot.text, dot.x, may_be=DOT_MARKS, is_optional=is_faint))


def _wrong_count(
    row: list[int], layout: Layout, parsed: Parsed, layouts: Sequence[Sequence[Layout]]
) -> list[str]:
    """Names the places that a row leaves empty, by laying all rows over their layouts."""
    if not row:
        return ["is missing"]
    if (excess := len(row) - len(layout.kinds)) > 0:
        return [f"has {excess} character{'s' if excess > 1 else ''} too many"]
    pairs = [(own, lines[0]) for own, lines in zip(parsed.rows, layouts) if own]
    x = parsed.glyphs.centres[row, 0] + _best_shift(parsed.glyphs, pairs)[1]
    emptiness = np.abs(np.array(layout.places)[:, None] - x).min(1)
    empty = sorted(np.argsort(-emptiness)[:-excess].tolist())
    return [f"{characters([layout.number_of(index) for index in empty])} missing"]


def _best_shift(glyphs: Glyphs, pairs: Sequence[tuple[list[int], Layout]]) -> tuple[float, float]:
    """The least misfit of rows with their layouts, and the shift along the text that gives it."""
    read = [spell(glyphs, row, ANY * len(row)) for row, _ in pairs]

    def costs(shift: float) -> Iterator[float]:
        for line, (_, layout) in zip(read, pairs):
            yield abs(len(layout.kinds) - len(line)) / 2
            for character in line:
                gaps = [abs(place - character.x - shift) for place in layout.places]
                kind = layout.kinds[gaps.index(min(gaps))]
                yield min(min(gaps) / _ONE_PLACE, 2) + (kind not in (ANY, kind_of(character.text)))

    shifts = (place - line[0].x for line, (_, own) in zip(read, pairs) for place in own.places)
    return min((sum(costs(shift)), shift) for shift in shifts)

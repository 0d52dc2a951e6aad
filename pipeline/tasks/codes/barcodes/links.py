"""Learns from good frames where and how a barcode's fields are printed, and compares the two."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

from pydantic import BaseModel

from aoi.pipeline.tasks.codes.barcodes.contents import BarcodeContents
from aoi.pipeline.tasks.codes.barcodes.spellings import (
    LEAST_KEPT,
    Months,
    Spelling,
    folded,
    full_date_forms,
    possible_spellings,
)

_SECOND_PRINT = 0.7  # of the evidence for a field's best place, for another to count too
_FULL_DATE = 6  # characters from which a date is too long to match a part of a number by chance


class LinkExample(NamedTuple):
    """One good frame: its barcode's contents, and the lines that were read in its print."""

    contents: BarcodeContents
    lines: Sequence[str]


class FieldPosition(NamedTuple):
    """Where a field stands in a line, in folded characters."""

    span: tuple[int, int, int]  # its start and its end, and the line's length
    before: tuple[int, int]  # the whole words before it, and the characters of its own word
    after: tuple[int, int]

    @classmethod
    def of(cls, line: str, start: int, end: int) -> "FieldPosition":
        """That of the folded characters `start` to `end`."""
        gaps = sorted({0, *accumulate(len(folded(word)) for word in line.split())})
        first, last = bisect_right(gaps, start) - 1, bisect_left(gaps, end)
        before, after = (first, start - gaps[first]), (len(gaps) - 1 - last, gaps[last] - end)
        return cls((start, end, gaps[-1]), before, after)


class FieldLink(BaseModel):
    """The field `key` is printed in one line, in any of the `spellings` that good frames allow."""

    key: str
    line: int  # from 0
    spellings: list[Spelling]
    positions: list[FieldPosition]  # in good frames

    def holds(self, contents: BarcodeContents, lines: Sequence[str]) -> bool:
        """Whether the print has the field's value in its place, and nothing more there.

        The place is counted in words, since lengths vary; or in characters, if a space was misread.
        """
        line = lines[self.line] if self.line < len(lines) else ""
        spans, befores, afters = zip(*self.positions)
        words = {(before[0], after[0]) for before, after in zip(befores, afters)}
        for spelling in self.spellings:
            for start, end in _occurrences(spelling.spell(contents, self.key), folded(line)):
                span, before, after = FieldPosition.of(line, start, end)
                known_ends = (before in befores) + (after in afters)
                if known_ends >= (1 if spelling.has_fixed_length else 2):
                    return True
                if span in spans and (before[0], after[0]) not in words:
                    return True
        return False


class _Slot(NamedTuple):
    """Where one field was found: its line, and (frame, start, end) in each frame that has it."""

    key: str
    line: int
    spans: tuple[tuple[int, int, int], ...]

    @property
    def evidence(self) -> int:
        """Cubed, so that one misread frame does not make a part of a value win over the whole."""
        return sum((end - start) ** 3 for _, start, end in self.spans)

    def overlaps(self, other: "_Slot") -> bool:
        theirs = {frame: (start, end) for frame, start, end in other.spans}
        return self.line == other.line and any(
            start < theirs[frame][1] and theirs[frame][0] < end
            for frame, start, end in self.spans
            if frame in theirs
        )


def learn_links(
    examples: Sequence[LinkExample], keys: Sequence[str], tables: Sequence[Months]
) -> list[FieldLink]:
    """A link for each place where most of `examples` print one of the fields `keys`.

    Of two matches that overlap, the longer one explains the print. `tables` name the months.
    """
    slots: dict[_Slot, list[Spelling]] = {}
    for key in keys:
        having = [example.contents for example in examples if key in example.contents.values]
        tried = dict.fromkeys(s for each in having for s in possible_spellings(each, key, tables))
        slots |= _slots(examples, key, list(tried)) or _slots(
            examples, key, _with_own_months(examples, key)
        )
    kept: list[_Slot] = []
    for slot in sorted(slots, key=lambda slot: -slot.evidence):
        best = max((other.evidence for other in kept if other.key == slot.key), default=0)
        is_explained = any(o.evidence > slot.evidence and o.overlaps(slot) for o in kept)
        if slot.evidence >= _SECOND_PRINT * best and not is_explained:
            kept.append(slot)
    return [_link(slot, slots[slot], examples) for slot in kept]


def _slots(
    examples: Sequence[LinkExample], key: str, spellings: Sequence[Spelling]
) -> dict[_Slot, list[Spelling]]:
    """The places, counted from either end of a line, at which most frames show a spelling."""
    slots, texts = defaultdict(list), [list(map(folded, lines)) for _, lines in examples]
    for spelling in spellings:
        spans = defaultdict(list)
        for frame, (contents, lines) in enumerate(examples):
            spelt = spelling.spell(contents, key)
            for number, text in enumerate(texts[frame]):
                for start, end in _occurrences(spelt, text):
                    if _is_no_chance(spelling, lines[number], start, end):
                        spans[number, "start", start].append((frame, start, end))
                        spans[number, "end", len(text) - end].append((frame, start, end))
        found = (_Slot(key, place[0], tuple(where)) for place, where in spans.items())
        for slot in dict.fromkeys(found):
            if 2 * len(slot.spans) > len(examples):
                slots[slot].append(spelling)
    return slots


def _occurrences(spelt: str, text: str) -> Iterator[tuple[int, int]]:
    start = text.find(spelt) if spelt else -1
    while start >= 0:
        yield start, start + len(spelt)
        start = text.find(spelt, start + 1)


def _is_no_chance(spelling: Spelling, line: str, start: int, end: int) -> bool:
    """Whether a match of the folded characters `start` to `end` can be trusted.

    Inside a longer number or word, it must be a full date, or a whole value with no mark in it.
    """
    runs = re.findall("[0-9]+|[A-Za-z]+", re.sub("[^0-9A-Za-z :]", "", line))
    if {start, end} <= {0, *accumulate(map(len, runs))}:
        return True
    if spelling.form:
        return end - start >= _FULL_DATE and spelling.form.count("%") == 3
    breaks = accumulate(map(len, re.findall("[0-9A-Za-z]+", line)))
    is_whole = spelling.trim == (0, 0) and end - start >= LEAST_KEPT
    return is_whole and not any(start < at < end for at in breaks)


def _with_own_months(examples: Sequence[LinkExample], key: str) -> list[Spelling]:
    """Full dates, with whatever letters the good frames have in the month's place."""
    votes: dict[tuple[str, str], Counter[tuple[int, str]]] = defaultdict(Counter)
    for contents, lines in examples:
        words = {word: line for line in lines for word in re.findall("[A-Za-z]+", line)}
        for order, day in contents.dates.get(key, {}).items():
            for form in full_date_forms("%b"):
                for word, line in words.items():
                    spelling = Spelling(form=form, months=(word,) * 12, order=order)
                    if spelling.spell(contents, key) in folded(line):
                        votes[form, order][day.month, word] += 1
    spellings = []
    for (form, order), counts in votes.items():
        names = dict(pair for pair, _ in reversed(counts.most_common()))
        months = tuple(names.get(month, "") for month in range(1, 13))
        spellings.append(Spelling(form=form, months=months, order=order))
    return spellings


def _link(slot: _Slot, spellings: list[Spelling], examples: Sequence[LinkExample]) -> FieldLink:
    """A position that only one frame has may be a misreading, and must not widen the place."""
    counts = Counter(
        FieldPosition.of(examples[frame].lines[slot.line], start, end)
        for frame, start, end in slot.spans
    )
    least = min(2, max(counts.values()))
    positions = sorted(position for position, count in counts.items() if count >= least)
    return FieldLink(key=slot.key, line=slot.line, spellings=spellings, positions=positions)

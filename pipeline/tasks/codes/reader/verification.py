"""Compares a finished reading with the expected text, and gives every fault in words."""

import math
from collections.abc import Iterator, Sequence
from functools import cache

from aoi.pipeline.system.errors import counted
from aoi.pipeline.tasks.codes.pattern import (
    ANY_RUN,
    DOT_MARKS,
    READABLE,
    WILDCARDS,
    Place,
    Text,
    spelt,
)
from aoi.pipeline.tasks.codes.reader.layout import text_of
from aoi.pipeline.tasks.codes.reader.reading import Reading
from aoi.pipeline.tasks.codes.reader.spelling import Character

_CLEAR = 0.65  # probability from which a character is vouched for. Set on validation days.
_MOST_NAMED = 2  # wrong characters of a line; with more, the whole line is quoted
_DOTS, _WILD = frozenset(DOT_MARKS), frozenset(WILDCARDS.values())

_Pairs = tuple[tuple[int, int], ...]  # indices of a character that was read, and of its place


def faults_of(reading: Reading, expected: Sequence[Text]) -> list[str]:
    """All that is wrong with a code, which must be one of `expected` if there are any.

    A code that is as expected need not have the layout of the good frames, so a new kind of lot
    number needs no new model.
    """
    parsed = reading.parsed
    if parsed is None or reading.objections:
        return list(reading.objections)
    if not any(expected):
        return parsed.misfits + parsed.illegible
    differences, text = nearest_text(parsed.lines, expected)
    says_no_length = any(ANY_RUN in line for line in text)
    misfits = parsed.misfits if differences or says_no_length else []
    return misfits + differences + parsed.illegible


def nearest_text(
    lines: Sequence[Sequence[Character]], expected: Sequence[Text]
) -> tuple[list[str], Text]:
    """The first of `expected` from which `lines` differ least, after those differences in words."""

    @cache
    def compare(index: int, places: tuple[Place, ...]) -> list[str]:
        return [f"line {index + 1} {each}" for each in _differences(lines[index], places)]

    compared = []
    for text in expected:
        if len(text) != len(lines):
            return [f"has {counted(len(lines), 'line')}, but {len(text)} expected"], text
        differences = [each for line in enumerate(text) for each in compare(*line)]
        if not differences:
            return [], text
        compared.append((differences, text))
    return min(compared, key=lambda pair: len(pair[0]))


def _differences(line: Sequence[Character], places: Sequence[Place]) -> list[str]:
    errors, pairs = _align(line, places)
    if errors > _MOST_NAMED:
        whole, wanted = text_of(line) or "nothing", spelt(places)
        if whole.replace(" ", "") == wanted:  # the print has a mark such as # for a wildcard
            wanted = ", then ".join(place.name for place in places)
        return [f"reads {whole} where {wanted} is expected"]
    numbered = [(n, line[read], at) for n, (read, at) in enumerate(pairs, 1)]
    if errors:
        return [
            f"character {number} reads {character.text} where {places[at].name} is expected"
            for number, character, at in numbered
            if not _agrees(character, places, at)
        ]
    doubts = {
        number: places[at].name
        for number, character, at in numbered
        if character.probability < _CLEAR and places[at].allowed and places[at] not in _WILD
    }
    if len(doubts) > _MOST_NAMED:
        return [f"characters {', '.join(map(str, doubts))} are not clearly as expected"]
    return [f"character {number} is not clearly {name}" for number, name in doubts.items()]


def _align(line: Sequence[Character], places: Sequence[Place]) -> tuple[float, _Pairs]:
    """Pair characters with places so that the fewest disagree, by dynamic programming.

    Gives their number, which is infinite if the lengths cannot be reconciled, and the pairs.
    """
    if len(line) == len(places) and all(_agrees(c, places, at) for at, c in enumerate(line)):
        return 0, tuple(enumerate(range(len(line))))

    def choices(read: int, at: int) -> Iterator[tuple[float, _Pairs]]:
        has_both = read < len(line) and at < len(places)
        if has_both and (not line[read].is_optional or _DOTS.intersection(places[at].allowed)):
            errors, pairs = best(read + 1, at + (places[at] != ANY_RUN))
            yield errors + (not _agrees(line[read], places, at)), ((read, at), *pairs)
        if read < len(line) and (line[read].is_optional or _is_fixed_mark(line[read])):
            yield best(read + 1, at)
        if at < len(places) and _may_be_unread(places, at, read > 0 and _is_dot(line[read - 1])):
            yield best(read, at + 1)

    @cache
    def best(read: int, at: int) -> tuple[float, _Pairs]:
        if (read, at) == (len(line), len(places)):
            return 0, ()
        return min(choices(read, at), key=lambda choice: choice[0], default=(math.inf, ()))

    return best(0, 0)


def _may_be_unread(places: Sequence[Place], at: int, follows_dot: bool) -> bool:
    """Whether a place needs no character. Of dots side by side, as in `.:`, one is enough."""
    if places[at].name not in _DOTS:
        return places[at] == ANY_RUN or not places[at].allowed
    if at == 0 or at + 1 == len(places):  # beyond a line's ends, a dot cannot be told from dirt
        return True
    after_dot = places[at - 1].name in _DOTS
    is_leading = all(place.name in _DOTS for place in places[:at])
    return is_leading or places[at + 1].name in _DOTS or (after_dot and follows_dot)


def _agrees(character: Character, places: Sequence[Place], at: int) -> bool:
    place = places[at]
    if not place.allowed:
        return _is_fixed_mark(character)
    if any(each in place.allowed for each in character.may_be + character.text):
        return True
    if place in _WILD:  # an illegible character is a fault of its own
        return not character.is_legible or (place.allowed == READABLE and _is_fixed_mark(character))
    # Most coders print O and 0 alike, so the reader guesses from the neighbours. So may the text.
    beside = "".join(places[n].allowed[:1] for n in (at - 1, at + 1) if 0 <= n < len(places))
    digits, letters = (any(map(test, beside)) for test in (str.isdigit, str.isalpha))
    match character.text, place.name:
        case "O", "0":
            return digits or not letters
        case "0", "O":
            return letters or not digits
    return False


def _is_dot(character: Character) -> bool:
    return character.text in _DOTS or character.is_optional


def _is_fixed_mark(character: Character) -> bool:
    """Whether it is a sound character of the line's own that the reader has no class for."""
    return character.is_legible and character.text not in READABLE

"""Compares a finished reading with the expected text, and gives every fault in words."""

from collections.abc import Sequence

from aoi.pipeline.system.errors import counted
from aoi.pipeline.tasks.codes.pattern import ANY_RUN, DOT_MARKS, WILDCARDS, Place, Text
from aoi.pipeline.tasks.codes.reader.layout import text_of
from aoi.pipeline.tasks.codes.reader.parsing import Parsed
from aoi.pipeline.tasks.codes.reader.reading import Reading
from aoi.pipeline.tasks.codes.reader.spelling import Character

_CLEAR = 0.65  # probability from which a character is vouched for. Set on validation days.
_MOST_NAMED = 2  # wrong characters of a line; with more, the whole line is quoted


def faults_of(reading: Reading, expected: Sequence[Text]) -> list[str]:
    """All that is wrong with a code, which must be one of `expected` if there are any.

    A code that is as expected need not have the layout of the good frames, so a new kind of lot
    number needs no new model.
    """
    parsed = reading.parsed
    if parsed is None or reading.objections:
        return list(reading.objections)
    if not expected:
        return parsed.misfits + parsed.illegible
    compared = ((_differences(parsed, text), text) for text in expected)
    differences, text = min(compared, key=lambda pair: len(pair[0]))
    says_no_length = any(ANY_RUN in line for line in text)
    misfits = parsed.misfits if differences or says_no_length else []
    return misfits + differences + parsed.illegible


def _differences(parsed: Parsed, text: Text) -> list[str]:
    if len(text) != len(parsed.lines):
        return [f"has {counted(len(parsed.lines), 'line')}, but {len(text)} expected"]
    differences = []
    for number, (line, places) in enumerate(zip(parsed.lines, text), 1):
        read, wanted = _lined_up(line, places)
        wrong = [
            f"line {number} character {index} reads {character.text} where {place.name} is expected"
            for index, (character, place) in enumerate(zip(read, wanted), 1)
            if not any(each in place.allowed for each in character.may_be or character.text)
        ]
        wrong = wrong or [
            f"line {number} character {index} is not clearly {place.name}"
            for index, (character, place) in enumerate(zip(read, wanted), 1)
            if character.probability < _CLEAR and len(place.allowed) == 1
        ]
        if len(read) != len(wanted) or len(wrong) > _MOST_NAMED:
            whole = text_of(line) or "nothing"
            wrong = [f"line {number} reads {whole} where {_spelt(places)} is expected"]
        differences += wrong
    return differences


def _lined_up(
    line: Sequence[Character], places: Sequence[Place]
) -> tuple[list[Character], list[Place]]:
    """`line` without the faint dots that `places` lacks, and `places` with its * stretched."""
    wanted = list(places)
    if ANY_RUN in wanted:
        start = wanted.index(ANY_RUN)
        wanted[start : start + 1] = [ANY_RUN] * (len(line) - len(wanted) + 1)
    read: list[Character] = []
    for character in line:
        place = wanted[len(read)] if len(read) < len(wanted) else None
        wants_dot = place and (
            place.name in DOT_MARKS or (len(line) == len(wanted) and "." in place.allowed)
        )
        if wants_dot or not character.is_optional:
            read.append(character)
    return read, wanted


def _spelt(places: Sequence[Place]) -> str:
    symbols = {place: symbol for symbol, place in WILDCARDS.items()}
    return "".join(symbols.get(place, place.name) for place in places)

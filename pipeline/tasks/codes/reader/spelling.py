"""Turns the network's probabilities into characters, given the kind that belongs in each place.

The expected text has no part in this, so it cannot talk the reader into agreeing.
"""

import string
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from aoi.pipeline.tasks.codes.reader.glyphs import Glyphs
from aoi.pipeline.tasks.codes.reader.inputs import ALPHABET, NO_CHARACTER, PITCH

DIGIT, CAPITAL, SMALL, ANY = "9", "A", "a", "?"  # the kinds; a mark such as / is a kind of its own
ILLEGIBLE = "?"  # in a text
SPACE = 1.68 * PITCH  # px between two centres from which there is a space
KIND_NAMES = {DIGIT: "a digit", CAPITAL: "a capital", SMALL: "a small letter"}
_MEMBERS = {DIGIT: string.digits, CAPITAL: string.ascii_uppercase, SMALL: string.ascii_lowercase}
_SPELLINGS = ALPHABET + ILLEGIBLE + "O"  # by class, and then the letter that has none
_SAME_IN_BOTH_CASES = "cpsuvwxz"
# By kind, the classes that some fonts print alike, and what they then stand for.
_TWINS = {
    DIGIT: {"l": "1", "I": "1", "i": "1", "o": "0"},
    CAPITAL: {"0": "O", "o": "O", "l": "I", **{c: c.upper() for c in _SAME_IN_BOTH_CASES}},
    SMALL: {"I": "l", **{c.upper(): c for c in _SAME_IN_BOTH_CASES}},
    ANY: {"l": "I"},
}
_LOOKALIKES = {DIGIT: "BSZD", CAPITAL: "8526"}
_BROKEN_DIGITS = "CG"  # what a 0 or a 6 looks like with one drop lost
_HALVES = "()j"  # what is left of a character that has lost one side
_KIND_OF = {character: kind for kind, members in _MEMBERS.items() for character in members}
_UNDECIDED = {"0": "0O", "O": "0O", "I": "Il"}  # what each may be where digits and letters meet

# Set on validation days of the simulated lines.
_OTHER_KIND = 0.1  # prior weight of a character of a kind that the place has never had
_LOOKALIKE = 0.03  # and of one that many fonts print much like a character of that kind
_BROKEN_DIGIT = 0.003  # and of a letter that is most likely a digit with a drop lost
_LEGIBLE = 0.4  # probability of the best character, given that it is one
_FLAWLESS, _LEGIBLE_IF_FLAWLESS = 0.9, 0.25  # as an 8 that has lost a drop, and may be 3 or 9
_NO_CHARACTER = 0.6  # the most probability that it is none
_SOUND = 0.25  # probability that it is not damaged


class Character(NamedTuple):
    """One character as it was read, and its place along the line in px of the reader's window."""

    text: str
    x: float
    is_legible: bool = True
    may_be: str = ""  # all that it agrees with, if that is more than its text
    is_optional: bool = False  # a mark that good codes do not always show
    probability: float = 1


def kind_of(character: str) -> str:
    """DIGIT, CAPITAL or SMALL, or else the mark itself."""
    return _KIND_OF.get(character, character)


def spell(glyphs: Glyphs, row: list[int], kinds: str) -> list[Character]:
    """The most probable character for each of `row`, where `kinds` has a kind for each."""
    weights = (glyphs.classes[row, None] @ _weights(kinds))[:, 0]
    weights /= weights.sum(1, keepdims=True)
    characters, junks = [], weights[:, NO_CHARACTER].tolist()
    weights[:, NO_CHARACTER] = 0
    best, sure = weights.argmax(1).tolist(), weights.max(1).tolist()
    columns = zip(best, sure, junks, glyphs.sound[row].tolist(), glyphs.centres[row, 0].tolist())
    for place, (index, probability, junk, sound, x) in enumerate(columns):
        if junk > _NO_CHARACTER and not kinds[place].isascii():  # a fixed mark, such as 年
            characters.append(Character(kinds[place], x))
            continue
        least = _LEGIBLE_IF_FLAWLESS if sound * (1 - junk) > _FLAWLESS else _LEGIBLE
        is_known = junk < _NO_CHARACTER and probability > least * (1 - junk)
        text, is_legible = _SPELLINGS[index] if is_known else ILLEGIBLE, is_known and sound > _SOUND
        near = kinds[max(place - 1, 0) : place + 2]
        is_mixed = ANY in near or (DIGIT in near and CAPITAL in near and text != "I")
        may_be = _UNDECIDED.get(text, "") if is_mixed else ""
        characters.append(Character(text, x, is_legible, may_be, probability=probability))
    return characters


@lru_cache(maxsize=256)
def _weights(kinds: str) -> np.ndarray:
    """For each place, the matrix from the probability of each class to the weight of a spelling."""
    matrices = np.zeros((len(kinds), NO_CHARACTER + 1, len(_SPELLINGS)), np.float32)
    for matrix, kind in zip(matrices, kinds):
        for index, character in enumerate(ALPHABET + ILLEGIBLE):
            spelt = _TWINS.get(kind, {}).get(character, character)
            fits = kind == ANY or spelt == ILLEGIBLE or kind_of(spelt) == kind
            matrix[index, _SPELLINGS.index(spelt)] = 1 if fits else _prior(spelt, kind)
    return matrices


def _prior(character: str, kind: str) -> float:
    if kind in (DIGIT, CAPITAL) and character in _HALVES:
        return 1
    if kind == DIGIT and character in _BROKEN_DIGITS:
        return _BROKEN_DIGIT
    return _LOOKALIKE if character in _LOOKALIKES.get(kind, "") else _OTHER_KIND

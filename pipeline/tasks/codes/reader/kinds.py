"""Works out from a reading alone which places of a line hold digits, and which hold letters.

An 8 can look much like a B, and a 5 like an S. But a word seldom changes from digits to letters,
so a hidden Markov model lets the clear characters decide for their doubtful neighbours.
"""

import re

import numpy as np

from aoi.pipeline.tasks.codes.date_fields import MONTHS
from aoi.pipeline.tasks.codes.reader.glyphs import Glyphs
from aoi.pipeline.tasks.codes.reader.inputs import ALPHABET, NO_CHARACTER
from aoi.pipeline.tasks.codes.reader.spelling import ANY, CAPITAL, DIGIT, SMALL, SPACE, kind_of

_KINDS = DIGIT, CAPITAL, SMALL
_OF_KIND = np.array(
    [[kind_of(character) == kind for kind in _KINDS] for character in ALPHABET], float
)
_MONTH = re.compile("|".join(MONTHS).replace("O", "0"))

# Set by hand.
_OF_KIND[ALPHABET.index("0"), 1] = 0.2  # the letter O
_OF_KIND[ALPHABET.index("l")] = 0.5, 1, 0.5  # a bare stroke is 1, I or l
_CHANGES = np.array([[1, 0.15, 0.15], [0.15, 1, 0.4], [0.15, 0.05, 1]])  # from a row to a column
_DATE_ODDS = 100  # for digits beside a month's name
_DECIDED = 0.75  # posterior probability of a kind


def kinds_in(glyphs: Glyphs, row: list[int]) -> list[str]:
    """The kind of each character of `row`, or ANY where that is in doubt.

    A mark, or a character of another script, is a kind of its own.
    """
    classes = glyphs.classes[row, :NO_CHARACTER]
    text = "".join(ALPHABET[index] for index in classes.argmax(1))
    evidence = classes @ _OF_KIND + 1e-4
    for month in _MONTH.finditer(text):
        start, end = month.span()
        evidence[start:end] = 0, 1, 0
        evidence[max(start - 2, 0) : end + 2, 0] *= _DATE_ODDS
    steps = [
        np.ones((3, 3)) if gap > SPACE else _CHANGES for gap in np.diff(glyphs.centres[row, 0])
    ]
    forward, backward = evidence.copy(), np.ones_like(evidence)
    for index, step in enumerate(steps):
        forward[index + 1] *= forward[index] @ step / forward[index].sum()
    for index, step in reversed(list(enumerate(steps))):
        backward[index] = step @ (evidence[index + 1] * backward[index + 1])
        backward[index] /= backward[index].sum()
    posterior = forward * backward
    is_decided = posterior.max(1) > _DECIDED * posterior.sum(1)
    kinds = (
        (_KINDS[best] if decided else ANY) if character.isalnum() else character
        for character, best, decided in zip(text, posterior.argmax(1), is_decided)
    )
    return [glyphs.foreign.get(index, kind) for index, kind in zip(row, kinds)]

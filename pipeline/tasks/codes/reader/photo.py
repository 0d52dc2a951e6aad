"""Reads the code in any one picture, with no model of the line."""

import re

import cv2
import numpy as np

from aoi.pipeline.tasks.codes.reader.kinds import kinds_in
from aoi.pipeline.tasks.codes.reader.spelling import spell
from aoi.pipeline.tasks.codes.reader.survey import Sighting, find_code

_DETAIL = 31  # px across which colours are compared, in a picture of at most _SIDE px
_SIDE = 640
_CLEARLY_BETTER = 1.5  # legible characters, for a reading by colour to replace that in grey


def read_photo(colour: np.ndarray) -> list[str]:
    """The lines of the most legible code in a uint8 BGR picture, from the top."""
    grey, best = cv2.cvtColor(colour, cv2.COLOR_BGR2GRAY), None
    for view in grey, *_by_colour(colour, grey):
        found = find_code(view)
        if found and (not best or found[1].count > best.count + _CLEARLY_BETTER):
            best = found[1]
    return _text(best) if best and best.is_legible else []


def _by_colour(colour: np.ndarray, grey: np.ndarray) -> list[np.ndarray]:
    """The colour channel with the most detail, if it has far more than grey: red on green, say."""
    factor = min(_SIDE / max(grey.shape), 1)
    small = cv2.resize(np.dstack([colour, grey]), None, fx=factor, fy=factor)
    *details, in_grey = cv2.absdiff(small, cv2.blur(small, (_DETAIL, _DETAIL))).std((0, 1))
    is_richer = max(details) > 1.5 * in_grey
    return [np.ascontiguousarray(colour[..., np.argmax(details)])] if is_richer else []


def _text(sighting: Sighting) -> list[str]:
    glyphs, texts, start = sighting.glyphs, [], 0
    for line, row in zip(sighting.lines, glyphs.rows):
        every = range(start, start := start + len(line.centres))
        kinds = dict(zip(row, kinds_in(glyphs, row)))
        read = spell(glyphs, list(every), "".join(kinds.get(index, "?") for index in every))
        pieces = [(x, character.text) for x, character in zip(line.reading.along, read)]
        pieces += [(x, " ") for x in line.reading.spaces]
        words = " ".join("".join(text for _, text in sorted(pieces)).split())
        texts.append(re.sub(r"\b[A-Z0]+\b", _with_letter_o, words))
    return texts


def _with_letter_o(word: re.Match[str]) -> str:
    """The networks have one class for O and 0. In a word of capitals, it is the letter."""
    return word[0].replace("0", "O") if 2 * word[0].count("0") <= len(word[0]) else word[0]

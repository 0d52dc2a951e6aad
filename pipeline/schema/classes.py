"""Normalises class names, so that different spellings of one name compare equal."""

import re

_GAP = re.compile(r"[\s_-]+")
_BETWEEN_WORDS = re.compile(r"(?<=\D)-(?=.)|(?<=.)-(?=\D)")


def class_key(name: str) -> str:
    """The normalised name, which is the same for `Pin Hole`, `pin_hole` and `pin-hole`.

    A separator is kept at either end and between digits: `C-` is not `C`, nor `1-10` `11-0`.
    """
    return _BETWEEN_WORDS.sub("", _GAP.sub("-", name.strip().casefold()))

"""When two spellings name the same class."""

import re

_GAP = re.compile(r"[\s_-]+")
_BETWEEN_WORDS = re.compile(r"(?<=\D)-(?=.)|(?<=.)-(?=\D)")


def class_key(name: str) -> str:
    """What two spellings of one name share, such as `Pin Hole`, `pin_hole` and `pin-hole`.

    A gap counts at either end and between digits: `C-` is not `C`, and `1-10` is not `11-0`.
    """
    return _BETWEEN_WORDS.sub("", _GAP.sub("-", name.strip().casefold()))

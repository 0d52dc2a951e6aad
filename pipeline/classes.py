"""The names of classes."""

import re

DEFECT_CLASSES = ("open", "short", "mousebite", "spur", "copper", "pin-hole")  # in DeepPCB's order
_GAP = re.compile(r"[\s_-]+")
_BETWEEN_WORDS = re.compile(r"(?<=\D)-(?=.)|(?<=.)-(?=\D)")


def class_key(name: str) -> str:
    """What two spellings of one name share: `Pin Hole`, `pin_hole` and `pin-hole`.

    Gaps count at either end and between digits: `C-` is not `C`, nor `1-10` `11-0`.
    """
    return _BETWEEN_WORDS.sub("", _GAP.sub("-", name.strip().casefold()))

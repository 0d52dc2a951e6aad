"""The names and numbers that the DeepPCB dataset uses.

The pair X is the scan group1/1/X_test.jpg and its template X_temp.jpg. Its labels are in
group1/1_not/X.txt, and a split list has the line `group1/1/X.jpg group1/1_not/X.txt`.
"""

import re
from collections.abc import Iterable

from aoi.pipeline.schema.classes import class_key

CLASSES = ("open", "short", "mousebite", "spur", "copper", "pin-hole")
CLASS_OF_NUMBER = {str(number): name for number, name in enumerate(CLASSES, 1)}
_SCAN_ENDING, _TEMPLATE_ENDING, _LABEL_FOLDER_ENDING = "_test", "_temp", "_not"
GROUP_PATTERN = rf"(?:^|/)(group\d+)/\d+/\d+{_SCAN_ENDING}\.\w+$"  # captures a scan's board
_SPLIT_LINE = re.compile(r"(.*\.jpg)\s+\S+\.txt\s*")


def template_stem(scan_stem: str) -> str | None:
    """X_temp for X_test, and None for any other name. Both are without their extension."""
    if not scan_stem.endswith(_SCAN_ENDING):
        return None
    return scan_stem.removesuffix(_SCAN_ENDING) + _TEMPLATE_ENDING


def is_template_stem(stem: str) -> bool:
    """Whether a name without its extension is that of a template."""
    return stem.endswith(_TEMPLATE_ENDING)


def pair_name(scan_stem: str) -> str:
    """X for X_test. Any other name is returned as it is."""
    return scan_stem.removesuffix(_SCAN_ENDING)


def image_folder(label_folder: str) -> str:
    """The image folder for a label folder: `1` for `1_not`. Any other name is returned as it is."""
    return label_folder.removesuffix(_LABEL_FOLDER_ENDING)


def listed_image(line: str) -> str | None:
    """The image that a line of a DeepPCB split list names; None for a line of any other form."""
    match = _SPLIT_LINE.fullmatch(line)
    return match[1] if match else None


def has_every_class(classes: Iterable[str]) -> bool:
    """Whether all six of DeepPCB's classes are among `classes`, in any spelling."""
    return set(map(class_key, CLASSES)) <= set(map(class_key, classes))

"""What the class numbers in YOLO text mean, from the list that an export brings along."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from aoi.pipeline.catalog import data_yaml, parsing
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError

NAMES_FILE = re.compile(r"(^|/)([^/]+\.ya?ml|classes\.txt|[^/]+\.names|_darknet\.labels)$", re.I)
_DARKNET_COUNT = re.compile(r"^[ \t]*classes\s*=\s*([0-9]{1,9})\s*$", re.MULTILINE)


@dataclass(frozen=True)
class ClassList:
    """YOLO's class names by number. It is empty if its file could not be read."""

    names: dict[str, str] = field(default_factory=dict)
    ambiguous: dict[str, str] = field(default_factory=dict)  # why a number could mean two classes
    keypoint_values: int = 0  # how many numbers follow each box in a pose dataset
    from_label_studio: bool = False
    from_cvat: bool = False


def read_class_list(path: Path) -> ClassList | None:
    """Read a file that NAMES_FILE matches. None if it lists no classes."""
    if path.suffix.lower() in data_yaml.SUFFIXES:
        described = data_yaml.read_data_yaml(path)
        found = ClassList(
            described.names,
            keypoint_values=described.keypoint_values,
            from_cvat=described.root == "." and _has_list_of_cvat(path.parent),
        )
    elif path.stat().st_size > data_yaml.MAX_BYTES:
        raise InputError("is too large to be a class list")
    else:
        found = _of_label_studio(path.with_name("notes.json")) or _of_lines(path)
    return found if found.names or found.ambiguous else None


def _has_list_of_cvat(folder: Path) -> bool:
    """Whether `folder` has an image list as CVAT's YOLO export writes it.

    Such a list's paths start with a folder `data` that the export does not have.
    """
    for path in filter(Path.is_file, folder.glob("*.txt")):
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            if file.read(100).startswith(f"data/images/{path.stem}/"):
                return not (folder / "data/images").exists()
    return False


def _of_label_studio(notes: Path) -> ClassList | None:
    """The classes in Label Studio's notes.json, or None. Its numbers overrule classes.txt's."""
    if not notes.is_file():
        return None
    try:
        content = parsing.load(str(notes), "json")
        if not isinstance(content, dict) or "categories" not in content:
            return None
        names = {str(each["id"]): str(each["name"]) for each in content["categories"]}
    except (InputError, KeyError, TypeError):
        raise InputError("takes its numbers from notes.json, which is malformed") from None
    if len(names) < len(content["categories"]):
        raise InputError("takes its numbers from notes.json, which gives one to two classes")
    return ClassList(names, from_label_studio=True)


def _of_lines(path: Path) -> ClassList:
    """Read a name from each line. labelImg counts a blank line as a class, and CVAT does not.

    A number after a blank line is therefore read only if it has a name in just one of those ways.
    """
    lines = [line.strip() for line in files.read_text(path).strip().split("\n")]
    listed = [line for line in lines if line and not line.startswith("# ")]
    _check_count(path.with_suffix(".data"), len(listed))
    names, ambiguous, known = {}, {}, set(listed)
    for number, line in enumerate(lines):
        readings = sorted({line, *listed[number : number + 1]} & known)
        if len(readings) == 1:
            names[str(number)] = readings[0]
        elif readings:
            ambiguous[str(number)] = (
                f"class number {number} could be {' or '.join(map(repr, readings))}, as tools "
                f"count the blank lines in {path.name} differently; delete those lines, or put a "
                "name on each"
            )
    return ClassList(names, ambiguous)


def _check_count(darknet_data: Path, count: int) -> None:
    """Raise InputError if Darknet's obj.data exists, and states other than `count` classes."""
    stated = darknet_data.is_file() and _DARKNET_COUNT.search(files.read_text(darknet_data))
    if stated and int(stated[1]) != count:
        raise InputError(f"lists {count} classes, but {darknet_data.name} says {stated[1]}")

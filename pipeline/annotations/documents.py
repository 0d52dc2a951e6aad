"""The input (`Document`) and output (`Entry`) of every label format's reader, and helpers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from aoi.pipeline.annotations.class_lists import ClassList
from aoi.pipeline.annotations.shapes import Shape
from aoi.pipeline.catalog.manifest import VERDICT_WORDS
from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.schema.params import AnnotateParams
from aoi.pipeline.system.errors import Finding, InputError, Severity

_IGNORE_FLAGS = ("difficult", "ignore", "ignored", "iscrowd", "crowd")
_SET = ("1", "1.0", "true", "yes")


class Entry(NamedTuple):
    """What a label file says of one image, not yet checked.

    With no shapes the image is clean, unless it has tags: then only their verdict is known.
    """

    names: Sequence[str]  # ways to find the image, best first
    shapes: list[Shape]
    size: tuple[float, float] | None = None  # width and height, as the file states them
    line: int | None = None  # where the file first names the image
    tags: Sequence[str] = ()  # the words that were chosen for the whole image
    deeppcb_names: bool = False  # whether `names` follow DeepPCB's conventions
    as_displayed: bool = False  # whether the shapes are known to follow the EXIF rotation
    maybe_unopened: str | None = None  # a warning, if having no shapes may only mean unannotated


@dataclass
class Document:
    """A label file's parsed content, and the problems that were found in it so far."""

    path: str
    content: Any  # JSON value, XML root, or text
    params: AnnotateParams
    class_list: Callable[[], ClassList | None]  # YOLO's numbering that governs this file
    is_template: Callable[[str], bool]  # whether a name in this file is that of a template
    findings: list[Finding] = field(default_factory=list)

    @property
    def stem(self) -> str:
        """The file's name without folder and extension."""
        return self.path.rpartition("/")[2].rpartition(".")[0]

    def problem(self, line: int | None, cause: str, severity: Severity = "error") -> None:
        """Note a bad line and read on, so that all are listed at once."""
        self.findings.append(Finding(severity, "label-line", self.path, cause, line))

    def lines(self) -> list[tuple[int, str]]:
        """The lines of a text file with their numbers, without blank lines and comments."""
        stripped = (text.strip(" \t,;") for text in self.content.split("\n"))
        return [(line, text) for line, text in enumerate(stripped, 1) if text and text[0] != "#"]


def stated_size(width: Any, height: Any) -> tuple[float, float] | None:
    """The image size that a file states; None if it gives 0 or nothing, as some tools do."""
    size = float(width or 0), float(height or 0)
    return size if min(size) > 0 else None


def refuse_scores(scores: Iterable[Any]) -> None:
    """Raise InputError if a score is given, and is not 1: the file holds predictions."""
    if any(score not in (None, "") and float(score) != 1 for score in scores):
        raise InputError("holds a model's predictions with scores, not labels")


def is_flagged(attributes: Iterable[tuple[str, object]]) -> bool:
    """Whether a shape's attributes, as names and values, mark it as difficult, crowd or ignored."""
    return any(
        str(value).strip().lower() in _SET and class_key(name) in _IGNORE_FLAGS
        for name, value in attributes
    )


def verdict_of(tags: Iterable[str]) -> str | None:
    """`defective` if any of an image's tags says so, `good` if all say that, and else None."""
    verdicts = {VERDICT_WORDS.get(class_key(tag)) for tag in tags}
    return "defective" if "defective" in verdicts else "good" if verdicts == {"good"} else None

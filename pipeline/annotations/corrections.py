"""Corrections on disk: for each image, a sorted JSON Lines file with one correction a line.

Lines are only ever added, and a correction names the earlier ones that it `replaces`. So git can
merge two branches by keeping every line, and two independent corrections of one subject both
remain.
"""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, PrivateAttr, ValidationError, model_validator

from aoi.pipeline.catalog.listing import is_stray
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import Finding, InputError

SUFFIX = ".jsonl"
HASH_DIGITS = 12  # how much of the image's hash a correction keeps
VERDICT, EXCLUDED, TEXT = "verdict", "excluded", "text"  # the subjects that are not boxes
Verdict = Literal["good", "defective"]
Value = Box | str | bool | None
GIT_ATTRIBUTES = (
    "# Fixes are only ever added, so a merge keeps both sides' lines.\n*.jsonl merge=union\n"
)


class Correction(BaseModel):
    """One change to a box (`subject` is its id), or to `verdict`, `excluded` or `text`.

    `was` is what the raw labels said (None for an added box), `now` what holds instead (None for a
    deleted box). `beside` lists what must not be mistaken for its subject: the ids of the boxes
    that its box overlapped, and the names of the identical copies of its image.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    subject: str
    was: Box | str | None
    now: Value
    who: str
    when: str
    image_hash: str
    replaces: tuple[str, ...] = ()
    beside: tuple[str, ...] = ()
    id: str
    format: int = Field(1, ge=1, le=1)
    _file: str | None = PrivateAttr(None)
    _line: int | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _value_suits_subject(self) -> Self:
        kind = {VERDICT: str, TEXT: str, EXCLUDED: bool}.get(self.subject, tuple)
        values = [value for value in (self.was, self.now) if value is not None]
        is_no_verdict = self.subject == VERDICT and any(v not in get_args(Verdict) for v in values)
        if is_no_verdict or not all(isinstance(value, kind) for value in values):
            raise ValueError(f"was or now does not suit the subject {self.subject}")
        return self

    @property
    def file(self) -> str | None:
        """The file that this correction was read from, within the corrections folder."""
        return self._file

    @property
    def line(self) -> int | None:
        """Its line in that file, from 1."""
        return self._line

    @property
    def is_about_a_box(self) -> bool:
        """Whether the subject is a box, and not the whole image."""
        return self.subject not in (VERDICT, EXCLUDED, TEXT)


def timestamp() -> str:
    """The present time in UTC, in the form of a correction's `when`."""
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def new_box_id(*seed: object) -> str:
    """The id of a box that an annotator added. The same `seed` gives the same id."""
    return f"new-{files.hash_values(*seed)[:8]}"


def make_folder(folder: Path) -> None:
    """Create a corrections folder with its .gitattributes, which also makes git keep it."""
    if not (folder / ".gitattributes").exists():
        files.write_text(folder / ".gitattributes", GIT_ATTRIBUTES)


def read_corrections(folder: Path) -> tuple[dict[str, list[Correction]], list[Finding]]:
    """The corrections by the image that their file is named for, and an error for each bad line."""
    corrections: dict[str, list[Correction]] = defaultdict(list)
    findings = []
    for path in files.walk(folder) if folder.is_dir() else ():
        if is_stray(path):
            continue
        try:
            if not path.endswith(SUFFIX):
                raise InputError(f"is not a corrections file; those end in {SUFFIX}")
            lines = files.read_text(folder / path).split("\n")
        except InputError as error:
            findings.append(Finding.of_error("correction", path, error))
            continue
        for number, text in enumerate(lines, 1):
            try:
                if text.strip():
                    correction = Correction.model_validate_json(text)
                    correction._file, correction._line = path, number
                    corrections[path.removesuffix(SUFFIX)].append(correction)
            except ValidationError as error:
                findings.append(Finding("error", "correction", path, _explain(text, error), number))
    return dict(corrections), findings


def add_corrections(folder: Path, image: str, corrections: Iterable[Correction]) -> int:
    """Add those of `corrections` whose id the image's file lacks, and return how many."""
    path = folder / (image + SUFFIX)
    if not path.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{image} is not a path within the dataset")
    # Lines are kept as text, so even a malformed one is not lost.
    text = files.read_text(path) if path.exists() else ""
    new = {
        correction.id: correction.model_dump_json()
        for correction in corrections
        if f'"id":"{correction.id}"' not in text
    }
    if new:
        make_folder(folder)
        lines = sorted({*filter(str.strip, text.split("\n")), *new.values()})
        files.write_text(path, "".join(f"{line}\n" for line in lines))
    return len(new)


def standing(corrections: Iterable[Correction]) -> dict[str, list[Correction]]:
    """By subject, the corrections that no other replaces, oldest first."""
    corrections = sorted(corrections, key=lambda correction: (correction.when, correction.id))
    replaced = {earlier for correction in corrections for earlier in correction.replaces}
    by_subject: dict[str, list[Correction]] = defaultdict(list)
    for correction in corrections:
        if correction.id not in replaced:
            by_subject[correction.subject].append(correction)
    return dict(by_subject)


def describe(value: Value) -> str:
    """A correction's value in words, such as `open at 20 10 60 40`."""
    if isinstance(value, tuple):
        return f"{value[0]} at {' '.join(f'{edge:g}' for edge in value[1:])}"
    return "nothing" if value is None else str(value)


def _explain(text: str, error: ValidationError) -> str:
    if text.startswith(("<<<<<<<", "=======", ">>>>>>>")):
        return "is a git conflict marker; delete it, and keep the lines of both sides"
    first = error.errors()[0]
    if any(each["loc"] == ("format",) for each in error.errors()):
        return "was written by a newer aoi; upgrade aoi-pipeline"
    return f"is not a valid correction: {'.'.join(map(str, first['loc'][:1]))} {first['msg']}"

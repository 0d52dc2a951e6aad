"""Errors in the user's input, and the findings that report problems in files."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Severity = Literal["error", "warning", "note"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "note")
_LISTED_PER_CAUSE, _LISTED = 20, 500  # errors in one message
# What reading a value of the wrong type or size from a parsed file can raise.
MALFORMED = (KeyError, TypeError, ValueError, AttributeError, IndexError, ArithmeticError)


class InputError(Exception):
    """The input or the call is wrong. Shown without a traceback, with exit status 2."""


class LineError(InputError):
    """An input error at a known line of the file being read."""

    def __init__(self, line: int | None, cause: str) -> None:
        super().__init__(cause)
        self.line = line


@dataclass(frozen=True, slots=True)
class Finding:
    """Something wrong or suspect in one file. An `error` stops the stage that meets it.

    `check` is the name of the kind of problem, such as `orphan-file`, and `cause` the message.
    """

    severity: Severity
    check: str
    file: str
    cause: str
    line: int | None = None
    image: str | None = None
    score: float | None = None

    @property
    def place(self) -> str:
        """The file, with the line if it is known."""
        return f"{self.file}:{self.line}" if self.line else self.file

    @classmethod
    def of_error(cls, check: str, file: str, error: Exception) -> "Finding":
        """The finding for an exception that was met while reading `file`."""
        return cls("error", check, file, str(error), getattr(error, "line", None))


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """A number with its noun, as in "1 box" or "1,200 boxes", for messages."""
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def raise_errors(findings: Iterable[Finding], where: object, advice: str = "") -> None:
    """Raise one InputError that lists all the errors among `findings`, if there are any.

    A cause that many files share is listed for the first 20 of them, and counted for the rest.
    """
    errors = sorted(
        (finding for finding in findings if finding.severity == "error"),
        key=lambda finding: (finding.file, finding.line or 0),
    )
    if errors:
        listed: list[Finding] = []
        causes: Counter[str] = Counter()
        for error in errors:
            causes[error.cause] += 1
            if causes[error.cause] <= _LISTED_PER_CAUSE:
                listed.append(error)
        rest = [(cause, n - _LISTED_PER_CAUSE) for cause, n in causes.items()]
        rows = [(error.place, error.cause, 1) for error in listed]
        rows += [(f"and {n:,} more", cause, n) for cause, n in rest if n > 0]
        width = min(max(len(place) for place, _, _ in rows), 60)
        lines = [f"  {place:<{width}}  {cause}" for place, cause, _ in rows[:_LISTED]]
        if unlisted := sum(n for _, _, n in rows[_LISTED:]):
            lines.append(f"  and {unlisted:,} more")
        heading = f"{counted(len(errors), 'problem')} in {where}:"
        raise InputError("\n".join([heading, *lines, advice]).rstrip())

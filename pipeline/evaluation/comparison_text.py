"""A comparison in words: for a terminal, and as Markdown for a pull request."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from aoi.pipeline.evaluation.comparison import MORE_ESCAPES, Comparison, Count
from aoi.pipeline.evaluation.metrics import NOT_MEASURED
from aoi.pipeline.evaluation.uncertainty import ENOUGH_GROUPS
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.schema.rows import BoxRow
from aoi.pipeline.schema.task import get_task
from aoi.pipeline.system.errors import counted

_LISTED = 10
_MISTAKES = {
    "bad_passed": "bad parts passed",
    "good_rejected": "good parts rejected",
    "escapes": "escapes",
    "false_calls": "false calls",
}


@dataclass
class Assessment:
    """One dataset's result in `aoi compare`: the comparison, what changed, and any warnings."""

    dataset: str
    simulated: bool = False
    comparison: Comparison | None = None
    changes: list[str] = field(default_factory=list)
    stale: dict[str, list[str]] = field(default_factory=lambda: {"old": [], "new": []})
    broken_limits: list[str] = field(default_factory=list)
    allowed_by: list[str] = field(default_factory=list)  # the limits that permit more escapes
    cautions: list[str] = field(default_factory=list)  # about the new side's figures
    error: str | None = None

    @property
    def verdict(self) -> str:
        """The comparison's verdict, or "not compared"."""
        return self.comparison.verdict if self.comparison else "not compared"

    @property
    def is_refused(self) -> bool:
        """Whether the new model is worse, breaks a limit, or adds escapes with no limit set."""
        unasked = self.verdict == MORE_ESCAPES and not self.allowed_by
        return self.verdict == "worse" or unasked or bool(self.broken_limits)


def as_text(assessment: Assessment, old: str, new: str) -> str:
    """The assessment as plain text. `old` and `new` name the two revisions."""
    lines = [_title(assessment)]
    if comparison := assessment.comparison:
        table = [[_printable(cell) for cell in row] for row in _table(comparison, old, new)]
        widths = [max(map(len, column)) for column in zip(*table)]
        lines += [f"  {line}" for line in _mistakes(assessment, comparison)]
        lines += ["", *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in table)]
        lines += ["", *_basis(comparison, old, new)]
    for heading, items in _sections(assessment, old, new):
        lines += ["", f"{heading}:", *(f"  {_printable(item)}" for item in items)]
    return "\n".join(lines)


def as_markdown(assessment: Assessment, old: str, new: str) -> str:
    """The assessment as Markdown. Users' text goes in code spans, so it is no link or @mention."""
    lines, old, new = [f"### {_title(assessment)}"], _code(old), _code(new)
    if comparison := assessment.comparison:
        header, *rows = _table(comparison, old, new)
        for row, change in zip(rows, comparison.metrics):
            row[0] = _code(row[0]) if "/" in change.metric else row[0]  # it names a class
            row[-1] = f"**{row[-1]}**" if row[-1] in ("better", "worse") else row[-1]
        table = [header, ["---", "--:", "--:", "--:", "--:", "---"], *rows]
        cells = ([cell.replace("|", "\\|") for cell in row] for row in table)
        lines += ["", *(f"- {line}" for line in _mistakes(assessment, comparison))]
        lines += ["", *(f"| {' | '.join(row)} |" for row in cells)]
        lines += ["", *_basis(comparison, old, new)]
    for heading, items in _sections(assessment, old, new):
        lines += ["", f"**{heading}**", "", *(f"- {_code(item)}" for item in items)]
    return "\n".join(lines)


def _title(assessment: Assessment) -> str:
    notes = {
        assessment.verdict: True,
        "within the limits": bool(assessment.allowed_by),
        "a limit is broken": bool(assessment.broken_limits),
        "stale metrics": any(assessment.stale.values()),
    }
    data = " (simulated data)" if assessment.simulated else ""
    return f"{assessment.dataset}{data}: {', '.join(note for note in notes if notes[note])}"


def _mistakes(assessment: Assessment, comparison: Comparison) -> list[str]:
    """A line of old and new counts for each kind of mistake, and one on any rise in escapes."""
    counts = comparison.counts
    lines = [f"{_MISTAKES[key]}: {_from_to(count)}" for key, count in counts.items()]
    if comparison.verdict != MORE_ESCAPES:
        return lines

    def net(*keys: str, sign: int) -> str | None:
        """Text such as "3 more escapes" for the first of `keys` that moved by `sign`, or None."""
        for key in keys:
            if key in counts and (step := sign * (counts[key]["new"] - counts[key]["old"])) > 0:
                return f"{step:,} {'more' if sign > 0 else 'fewer'} {_MISTAKES[key]}"
        return None

    lost = net("bad_passed", "escapes", sign=1)
    gained = net("good_rejected", "false_calls", sign=-1)
    trade = f"Traded {lost} for {gained}." if gained else f"There are {lost}."
    if assessment.allowed_by:
        return [*lines, f"{trade} That is within limits.{assessment.allowed_by[0]}."]
    return [*lines, f"{trade} To accept that, set limits.max_escapes to what the line can bear."]


def _from_to(count: Count) -> str:
    if count["of"] == 0:
        return NOT_MEASURED
    whole = "" if count["of"] is None else f" of {count['of']:,}"
    return f"{count['old']:,} -> {count['new']:,}{whole}"


def _table(comparison: Comparison, old: str, new: str) -> list[list[str]]:
    rows = [["Metric", old, new, "Change", "95% interval", "Verdict"]]
    for change in comparison.metrics:
        metric = get_task(comparison.task).scoring.metric(change.metric)
        row = [metric.title, metric.show(change.old), metric.show(change.new)]
        low, high, step = (
            metric.show(v, "+") for v in (change.low, change.high, change.difference)
        )
        interval = "too few samples" if change.low is None else f"{low} to {high}"
        measured = change.difference is not None
        rows.append(row + ([step, interval, change.verdict] if measured else ["", "", ""]))
    return rows


def _basis(comparison: Comparison, old: str, new: str) -> list[str]:
    lines = [f"Scored on {counted(comparison.images, 'test image')} of {new}, with its labels."]
    if comparison.inferred:
        lines.append(f"The model of {old} was run on {comparison.inferred:,} that were new to it.")
    if learnt := comparison.left_out["new"]:
        lines.append(f"Left out: {counted(learnt, 'test image')} that a model has learnt from.")
    if gone := comparison.left_out["old"]:
        lines.append(f"Left out: {counted(gone, 'image')} that only {old} scores as test.")
    if any(change.low is not None for change in comparison.metrics):
        by_group = f" (by group needs {ENOUGH_GROUPS} groups of several images)"
        why = "" if comparison.resampled_by == "group" else by_group
        lines.append(
            f"Intervals resample {counted(comparison.units, comparison.resampled_by)}{why}."
        )
        lines.append("They hold for all rows at once, and do not cover the training seed.")
    return lines


def _sections(assessment: Assessment, old: str, new: str) -> Iterator[tuple[str, list[str]]]:
    sections = {
        "Broken limits": assessment.broken_limits,
        f"About {new}": assessment.cautions,
        f"Stale at {old}, since its last run": assessment.stale["old"],
        f"Stale at {new}, since its last run": assessment.stale["new"],
        "What changed": assessment.changes or ([] if assessment.error else ["nothing"]),
    }
    if comparison := assessment.comparison:
        sections["Where the errors changed"] = [
            f"{row['by']} {row['value']}: {row['escapes']:+} escapes, "
            f"{row['false_calls']:+} false calls"
            for row in comparison.accounted_for_by
        ]
        lists = {
            "Bad parts that newly pass": comparison.newly_passed,
            "Newly missed": _described(comparison.newly_missed),
            "Newly found": _described(comparison.newly_found),
        }
        for heading, items in lists.items():
            more = [f"and {len(items) - _LISTED:,} more"] if len(items) > _LISTED else []
            sections[f"{heading} ({len(items):,})"] = items[:_LISTED] + more
    return ((heading, items) for heading, items in sections.items() if items)


def _described(boxes: list[BoxRow]) -> list[str]:
    return [f"{box['image']}: {Box.of_row(box).describe()}" for box in boxes]


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " if len(fence) > 1 else ""
    return f"{fence}{pad}{_printable(text)}{pad}{fence}"

"""A comparison in words: for a terminal, and as Markdown for a pull request."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from aoi.pipeline.boxes import Box
from aoi.pipeline.errors import counted
from aoi.pipeline.evaluation.comparison import Comparison
from aoi.pipeline.evaluation.uncertainty import ENOUGH_GROUPS
from aoi.pipeline.task import get_task

_LISTED = 10


@dataclass
class Verdict:
    """All that `aoi compare` has to say of one dataset."""

    dataset: str
    simulated: bool = False
    comparison: Comparison | None = None
    changes: list[str] = field(default_factory=list)
    stale: dict[str, list[str]] = field(default_factory=lambda: {"old": [], "new": []})
    broken_limits: list[str] = field(default_factory=list)
    error: str | None = None


def as_text(verdict: Verdict, old: str, new: str) -> str:
    """For a terminal."""
    lines = [_title(verdict)]
    if verdict.comparison:
        table = [[_printable(cell) for cell in row] for row in _table(verdict.comparison, old, new)]
        widths = [max(map(len, column)) for column in zip(*table)]
        lines += ["", *("  " + "  ".join(map(str.ljust, row, widths)).rstrip() for row in table)]
        lines += ["", *_basis(verdict.comparison, old, new)]
    for heading, items in _sections(verdict, old, new):
        lines += ["", f"{heading}:", *(f"  {_printable(item)}" for item in items)]
    return "\n".join(lines)


def as_markdown(verdict: Verdict, old: str, new: str) -> str:
    """Whatever holds users' text is set as code, where it is no markup, link or @mention."""
    lines = [f"### {_title(verdict)}"]
    if verdict.comparison:
        header, *rows = _table(verdict.comparison, _code(old), _code(new))
        for row in rows:
            row[0] = row[0] if not row[0].startswith("AP of ") else _code(row[0])
            row[-1] = f"**{row[-1]}**" if row[-1] in ("better", "worse") else row[-1]
        table = [header, ["---", "--:", "--:", "--:", "--:", "---"], *rows]
        lines += [
            "",
            *("| " + " | ".join(c.replace("|", "\\|") for c in row) + " |" for row in table),
        ]
        lines += ["", *_basis(verdict.comparison, _code(old), _code(new))]
    for heading, items in _sections(verdict, _code(old), _code(new)):
        lines += ["", f"**{heading}**", "", *(f"- {_code(item)}" for item in items)]
    return "\n".join(lines)


def _title(verdict: Verdict) -> str:
    notes = [verdict.comparison.verdict if verdict.comparison else "not compared"]
    notes += ["a limit is broken"] * bool(verdict.broken_limits)
    notes += ["stale metrics"] * any(verdict.stale.values())
    return f"{verdict.dataset}{' (simulated data)' * verdict.simulated}: {', '.join(notes)}"


def _table(comparison: Comparison, old: str, new: str) -> list[list[str]]:
    rows = [["Metric", old, new, "Change", "95% interval", "Verdict"]]
    for change in comparison.metrics:
        metric = get_task(comparison.task).scoring.metric(change.metric)
        low, high, difference = (
            metric.show(v, "+") for v in (change.low, change.high, change.difference)
        )
        interval = "too few samples" if change.low is None else f"{low} to {high}"
        rows.append(
            [
                metric.title,
                metric.show(change.old),
                metric.show(change.new),
                difference,
                interval,
                change.verdict,
            ]
        )
    return rows


def _basis(comparison: Comparison, old: str, new: str) -> list[str]:
    unit = counted(comparison.units, comparison.resampled_by)
    why = (
        ""
        if comparison.resampled_by == "group"
        else f" (by group needs {ENOUGH_GROUPS} groups of several images)"
    )
    lines = [
        f"Scored on {counted(comparison.images, 'image')} that both hold out for test, "
        f"with the labels of {new}.",
        f"Intervals resample {unit}{why}.",
        "They hold for all rows at once, and do not cover the training seed.",
    ]
    left_out = comparison.left_out
    if any(left_out.values()):
        lines.insert(
            1,
            f"Left out: {counted(left_out['old'], 'test image')} of {old} "
            f"and {left_out['new']:,} of {new}.",
        )
    return lines


def _sections(verdict: Verdict, old: str, new: str) -> Iterator[tuple[str, list[str]]]:
    sections = {
        "Broken limits": verdict.broken_limits,
        f"Stale at {old}, since its last run": verdict.stale["old"],
        f"Stale at {new}, since its last run": verdict.stale["new"],
        "What changed": verdict.changes or ["nothing"] * (not verdict.error),
    }
    if comparison := verdict.comparison:
        sections["Where the errors changed"] = [
            f"{row['by']} {row['value']}: {row['escapes']:+} escapes, "
            f"{row['false_calls']:+} false calls"
            for row in comparison.accounted_for_by
        ]
        for heading, boxes in (
            ("missed", comparison.newly_missed),
            ("found", comparison.newly_found),
        ):
            items = [f"{box['image']}: {Box.of_row(box).describe()}" for box in boxes[:_LISTED]]
            more = [f"and {len(boxes) - _LISTED:,} more"] * (len(boxes) > _LISTED)
            sections[f"Newly {heading} ({len(boxes):,})"] = items + more
    return ((heading, items) for heading, items in sections.items() if items)


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _code(text: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    pad = " " * (len(fence) > 1)
    return f"{fence}{pad}{_printable(text)}{pad}{fence}"

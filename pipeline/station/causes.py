"""Why a part was rejected, in an operator's words. The JSON line keeps the technical details."""

import re
from collections import Counter
from collections.abc import Sequence

from aoi.pipeline.schema.rows import REJECTS, JsonObject

_PLAIN = {
    re.compile(r"is truncated or damaged \(.*", re.DOTALL): "is truncated or damaged",
    re.compile(r"could not be inspected: .*", re.DOTALL): "could not be inspected",
    re.compile(r"[;:] (see|leave out|add) --[\w-]+.*"): "",
    re.compile(r"^(?=is |was |cannot |could |changed |ended |came )"): "the frame ",
}
# A reason's kind is its start, up to a detail or a value that differs from part to part.
_DETAIL = re.compile(r"[:;,(]|(?<= reads) |(?<= clearly) | where ")
_NUMBER = re.compile(r"(?<!line )\b\w*\d([\w.%-]|, ?\d)*")
_LONGEST_KIND = 60  # characters


def cause_of(lines: Sequence[JsonObject]) -> str:
    """The cause of a part whose frames have these lines, worst first."""
    rejects = [line for line in lines if line["verdict"] in REJECTS]
    return "; ".join(filter(None, map(_cause_of_frame, rejects or lines)))


def kind_of(line: JsonObject) -> str:
    """A reject's bar in a Pareto chart: its reason's kind, or else its best call's class."""
    if reason := _plain_reason(line):
        start = _DETAIL.split(_NUMBER.sub("…", reason))[0].strip()
        kind = re.sub(r"( reads| clearly)$", r"\1 …", start)[:_LONGEST_KIND]
        if line["verdict"] == "error" or line.get("text") is not None or not line["detections"]:
            return _with_camera(line, kind)
    return _with_camera(line, line["detections"][0]["label"] if line["detections"] else "other")


def _cause_of_frame(line: JsonObject) -> str:
    """Its reason, its calls counted by class, and its text and barcodes."""
    names = (" ".join(filter(None, [c.get("name"), c["label"]])) for c in line["detections"])
    counts = Counter(names).most_common()
    found = ", ".join(label if n == 1 else f"{n} × {label}" for label, n in counts)
    text = f"reads {' | '.join(line['text'])}" if line.get("text") else None
    barcodes = [f"{each['format']} {each['text']}" for each in line.get("barcodes", ())]
    return _with_camera(
        line, "; ".join(filter(None, [_plain_reason(line), found, text, *barcodes]))
    )


def _plain_reason(line: JsonObject) -> str:
    reason = line.get("reason") or ""
    for pattern, words in _PLAIN.items() if reason else ():
        reason = pattern.sub(words, reason)
    return reason


def _with_camera(line: JsonObject, words: str) -> str:
    return f"{line['camera']}: {words}" if words and line.get("camera") else words

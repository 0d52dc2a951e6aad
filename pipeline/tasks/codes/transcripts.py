"""What was read in the test frames, beside the text that is known of them."""

from dataclasses import dataclass

from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import InspectionRow, JsonObject, LabelledImage
from aoi.pipeline.tasks.codes.pattern import split_lines


@dataclass(frozen=True)
class Transcript:
    """One test frame. `known` is the manifest's or an annotator's text, if there is one."""

    image: str
    is_good: bool
    is_passed: bool
    read: str
    known: str | None
    reason: str | None

    @property
    def is_misread(self) -> bool:
        """Whether a good frame was read otherwise than is known. Spaces do not count."""
        known = "".join("|".join(split_lines(self.known or "")[0]).split())
        return self.is_good and bool(known) and known != self.read.replace(" ", "")


def transcripts(results: Results) -> list[Transcript]:
    """Those of the test split: wrong verdicts first, then misreadings, and then other rejects."""
    if results.inspections is None:
        return []
    read = results.in_test(results.inspections.dropna(subset="text"))
    answers = {row["image"]: row for row in tables.each_record(read, InspectionRow)}
    found = [
        Transcript(
            row["image"],
            row["verdict"] == "good",
            answer["verdict"] == "pass",
            answer["text"],
            row.get("text"),
            answer["reason"],
        )
        for row in tables.each_record(results.scored("test"), LabelledImage)
        if (answer := answers.get(row["image"])) and answer["text"] is not None
    ]
    return sorted(found, key=lambda t: (t.is_good == t.is_passed, not t.is_misread, t.is_passed))


def reading_metrics(frames: list[Transcript]) -> JsonObject:
    """How many good frames have a known text, and how many of those were misread."""
    known = sum(frame.is_good and bool(frame.known) for frame in frames)
    return {"known_texts": known, "misread": sum(f.is_misread for f in frames) if known else None}

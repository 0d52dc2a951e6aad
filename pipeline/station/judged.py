"""A frame with its result, and a part with its frames."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from aoi.pipeline.catalog.sampling_columns import KeptFor
from aoi.pipeline.inference.result import Result
from aoi.pipeline.schema.rows import JsonObject, Verdict
from aoi.pipeline.station.frames import Frame


@dataclass(frozen=True)
class JudgedFrame:
    """A frame's result. One that did not come, or an objection to its part, has `error`."""

    frame: Frame
    result: Result
    template: Path | None = None
    read: Mapping[str, str] = field(default_factory=dict)  # the serial and lot in its barcodes
    is_near_miss: bool = False
    is_refused: bool = False  # whether it was not inspected, because the call or the job is wrong
    queued: float = 0  # seconds from its arrival to its inspection
    at: float = field(default_factory=time.monotonic)  # when that ended

    def line(self, recipe: str | None, serial: str | None, lot: str | None) -> JsonObject:
        """Its line of JSON, with those of these fields and its camera that are known."""
        known = {"serial": serial, "lot": lot, "recipe": recipe, "camera": self.frame.camera}
        return self.result.to_dict() | {key: value for key, value in known.items() if value}


@dataclass
class JudgedPart:
    """A part's verdict, which is that of the first of its `frames`: they are sorted worst first."""

    number: int
    frames: Sequence[JudgedFrame]
    recipe: str | None = None
    serial: str | None = None
    lot: str | None = None
    kept_for: KeptFor | None = None
    is_late: bool = False  # whether it waited so long that it may have gone by

    @property
    def verdict(self) -> Verdict:
        """`pass` only if every camera's frame passed."""
        return self.frames[0].result.verdict

    @property
    def score(self) -> float | None:
        """The highest of its frames' scores."""
        scores = (each.result.score for each in self.frames)
        return max((score for score in scores if score is not None), default=None)

    def line_of(self, frame: JudgedFrame) -> JsonObject:
        """A frame's line of JSON. Beside other frames, it also has the part's verdict."""
        line = frame.line(self.recipe, self.serial, self.lot)
        return line | {"part_verdict": self.verdict} if len(self.frames) > 1 else line

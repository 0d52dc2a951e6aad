"""What the watcher and the operator's screen need to know of an inspection."""

from typing import Protocol

from aoi.pipeline.rows import JsonObject, Verdict


class InspectionResult(Protocol):
    """The answer for one image. `aoi.Result` is one."""

    @property
    def verdict(self) -> Verdict:
        """Whether the image passed, failed, or could not be inspected."""

    def to_dict(self) -> JsonObject:
        """The line that `aoi inspect --json` prints."""

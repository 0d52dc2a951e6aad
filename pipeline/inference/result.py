"""`Result`: the verdict and detections for one image, as every caller receives them."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.schema.rows import ScoredBox, Verdict


@dataclass(frozen=True)
class Detection:
    """One defect or part that was found in an image."""

    label: str
    """The name of its class."""
    score: float
    """How sure the model is, from 0 to 1."""
    box: tuple[float, float, float, float]
    """The corners x1, y1, x2, y2, in pixels of the image, counted from 0."""
    size_mm: tuple[float, float] | None = None
    """A board defect's width and height along the design's axes, if the template is CAD."""
    name: str | None = None
    """The designator of the part that it is on, such as "R12", if a placement file was given."""
    value: str | None = None
    """That part's value, such as "10k", if the file has one."""
    package: str | None = None
    """That part's package, if the file has one."""

    def to_dict(self) -> dict[str, Any]:
        """Its entry under `detections` in a JSON line."""
        design = {"name": self.name, "value": self.value, "package": self.package}
        entry = {"label": self.label, "score": self.score, "box": list(self.box)}
        entry |= {"size_mm": list(self.size_mm)} if self.size_mm else {}
        return entry | (design if self.name else {})

    @property
    def part(self) -> str | None:
        """The name, value and package in words, as in "R12 (10k, R_0402)"; None with no name."""
        details = ", ".join(filter(None, (self.value, self.package)))
        return f"{self.name} ({details})" if self.name and details else self.name


def as_row(detection: Detection) -> ScoredBox:
    """The columns in which the table `predictions` stores a detection."""
    return Box(detection.label, *detection.box).scored(detection.score)


@dataclass(frozen=True)
class Barcode:
    """One decoded symbol: a Data Matrix, a QR code or a linear barcode."""

    format: str
    """Such as "Data Matrix", "QR Code", "EAN-13" or "Code 128"."""
    text: str
    """Its contents. GS1 data is written as "(01)09506000134352(17)280318(10)4471"."""
    corners: tuple[tuple[float, float], ...] = ()
    """Its four corners (x, y) in pixels of the image, clockwise from its own top left."""
    gs1: str | None = field(default=None, repr=False)
    """GS1 data as a scanner sends it, with group separators; None for other contents."""

    def to_dict(self) -> dict[str, Any]:
        """Its entry under `barcodes` in a JSON line."""
        return {"format": self.format, "text": self.text}


@dataclass(frozen=True)
class Result:
    """The answer for one image."""

    image: str | None
    """The path as it was given; None for an array."""
    verdict: Verdict
    """"pass", "fail", "counted" for components, or "error" if it could not be inspected in full."""
    score: float | None
    """The highest score in the image, from 0 to 1; None if it could not be inspected."""
    detections: tuple[Detection, ...] = ()
    """The detections that reach the model's threshold, best first."""
    reason: str | None = None
    """Why a code fails, why the verdict is "error", or why the classes are in doubt."""
    uncovered: tuple[tuple[int, ...], ...] = ()
    """Corners of the template's tiles that the scan does not fill."""
    extras: Mapping[str, Any] = field(default_factory=dict)
    """What only this task reports, such as "components", the count of parts by class."""
    template: str | None = None
    """The template that was chosen, if a folder or several were given."""
    text: tuple[str, ...] | None = None
    """The lines of the code as they were read; None if the model reads nothing."""
    time: datetime = field(default_factory=lambda: datetime.now().astimezone(), compare=False)
    """When the verdict was given, with this machine's offset from UTC."""
    model: str | None = None
    """The `name` of the model that gave it."""
    threshold: float | None = None
    """That model's threshold."""
    predictions: tuple[Detection, ...] = field(default=(), compare=False, repr=False)
    """What the table `predictions` stores: also the detections below the threshold, best first."""
    barcodes: tuple[Barcode, ...] | None = None
    """The barcodes that were decoded; None if none was looked for."""

    def to_dict(self) -> dict[str, Any]:
        """The line that `aoi inspect --json` prints."""
        line = {
            "image": self.image,
            "verdict": self.verdict,
            "score": self.score,
            "detections": [found.to_dict() for found in self.detections],
            **deepcopy(self.extras),
            "time": self.time.isoformat(timespec="milliseconds"),
            "model": self.model,
            "threshold": self.threshold,
        }
        if self.text is not None:
            line["text"] = list(self.text)
        if self.barcodes is not None:
            line["barcodes"] = [barcode.to_dict() for barcode in self.barcodes]
        if self.template:
            line["template"] = self.template
        if self.reason:
            line["reason"] = self.reason
        if self.uncovered:
            line["uncovered"] = [list(box) for box in self.uncovered]
        return line

"""Brings a scan and its template to the tone and the scale that the model learnt."""

from dataclasses import replace
from functools import cached_property

from pydantic import ValidationError

from aoi.pipeline.boxes import Box
from aoi.pipeline.cad.templates import as_image
from aoi.pipeline.errors import InputError
from aoi.pipeline.inference.detector import Detector, Inspection
from aoi.pipeline.inference.inspecting import NOTHING_STATED, Inspector, Stated
from aoi.pipeline.rows import ScoredBox
from aoi.pipeline.scans.pairs import template_of_scan
from aoi.pipeline.scans.raster import ImageSource
from aoi.pipeline.scans.template import Template
from aoi.pipeline.tasks.defects.kinds import UNEXPLAINED
from aoi.pipeline.tasks.defects.learnt_scale import learnt_scale
from aoi.pipeline.tasks.defects.learnt_tone import Tone, learnt_tone
from aoi.pipeline.tasks.defects.params import MAX_SCALE, MIN_SCALE, ScanTiling
from aoi.pipeline.tasks.defects.preparation import prepare_scan
from aoi.pipeline.tasks.defects.template_tone import likely_tone
from aoi.pipeline.tasks.defects.working_template import WorkingTemplate, scale_of

_PROBE_STEP = 2  # the factor within which a model's own scale is known
_CANNOT_TELL = "the template does not show whether copper is dark or bright"
_ADVICE = "state it with --copper"


class ScanInspector(Inspector):
    """What the user states comes first, then what the dataset stated, then the template's look."""

    def __init__(self, detector: Detector, stated: Stated) -> None:
        super().__init__(detector, NOTHING_STATED)
        if stated.copper not in (None, "auto", "dark", "bright"):
            raise InputError(f"copper is auto, dark or bright, not {stated.copper!r}")
        self._dataset = ScanTiling.model_validate(detector.manifest.tile)
        self._copper = stated.copper or self._dataset.copper
        scale = (self._dataset.scale or "auto") if stated.scale is None else stated.scale
        try:
            self._params = ScanTiling(**self._dataset.model_dump() | {"scale": scale})
        except ValidationError:
            raise InputError(
                f"scale is auto or a number from {MIN_SCALE} to {MAX_SCALE}, not {scale!r}"
            ) from None

    def inspect(self, image: ImageSource, template: ImageSource | None) -> Inspection:
        assert template is not None
        try:
            golden = template_of_scan(as_image(template, image))
            working = WorkingTemplate(golden, self._scale_of(golden), template)
            tone = self._tone_of(working)
            inverted = None not in (tone, self._learnt) and tone != self._learnt
            found = self.detector.inspect(prepare_scan(image, working, inverted, self._params))
        except InputError as error:
            return Inspection("error", None, [], str(error))
        uncovered = [
            [min(round(edge * working.scale), side) for edge, side in zip(box, golden.size * 2)]
            for box in found.uncovered
        ]
        found = replace(found, uncovered=uncovered)
        return found if tone or not self._learnt else self._in_doubt(found)

    @cached_property
    def _learnt(self) -> Tone | None:
        """Copper's tone in the tiles that the model learnt from. A photo is never inverted."""
        if self._dataset.colour:
            return None
        if self._dataset.copper:
            return "dark" if self._dataset.copper.endswith("dark") else "bright"
        return learnt_tone(self.detector.runner, self.detector.manifest)

    @cached_property
    def _learnt_scale(self) -> int:
        """Only a model whose dataset has no `tile.scale` may have learnt larger features."""
        if self._dataset.scale or self._dataset.colour:
            return 1
        return learnt_scale(self.detector.runner, self.detector.manifest, self._learnt == "bright")

    def _scale_of(self, template: Template) -> float:
        scale = scale_of(template, self._params)
        if scale == 1 or self._params.scale != "auto" or self._learnt_scale == 1:
            return scale
        scale /= self._learnt_scale
        return scale if scale >= _PROBE_STEP else 1

    def _tone_of(self, working: WorkingTemplate) -> Tone | None:
        if working.is_drawn:
            return "dark"
        if self._copper == "dark" or self._copper == "bright":
            return self._copper
        return likely_tone(working.dark_odds) if self._params.bilevel else self._learnt

    def _in_doubt(self, found: Inspection) -> Inspection:
        """The answer for a template of unknown tone. The verdict stands, but not the classes."""
        predictions, note = found.predictions, f"the classes take it to be {self._learnt}"
        if self._copper in (None, "auto"):
            predictions, note = _without_classes(found), "no class is named"
        if found.verdict != "fail":
            return replace(found, predictions=predictions)
        reasons = found.reason, f"{_CANNOT_TELL}, so {note}; {_ADVICE}"
        return replace(found, predictions=predictions, reason="; ".join(filter(None, reasons)))


def _without_classes(found: Inspection) -> list[ScoredBox]:
    """Each box once, with its best score: with the tones swapped, an open would be a short."""
    best: dict[tuple[float, ...], ScoredBox] = {}
    for row in found.predictions:
        best.setdefault(Box.of_row(row).xyxy, {**row, "label": UNEXPLAINED})
    return list(best.values())


PLUGIN = ScanInspector

"""A template at the working scale, at which scans are registered, tiled and shown to a model."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Self
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from aoi.pipeline.images.raster import ImageSource, read_colour, read_raster
from aoi.pipeline.images.resampling import resampled
from aoi.pipeline.system.blas import single_threaded_blas
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.templates import drawing_of
from aoi.pipeline.tasks.defects.params import ScanTiling, Tone
from aoi.pipeline.tasks.defects.registration.aligned_etched import MAX_COLOUR_PIXELS, AlignedEtched
from aoi.pipeline.tasks.defects.registration.aligned_photo import (
    AlignedPhoto,
    PhotoTemplate,
    read_if_colour,
)
from aoi.pipeline.tasks.defects.registration.aligned_scan import (
    Aligned,
    AlignedScan,
    template_of_scan,
)
from aoi.pipeline.tasks.defects.registration.template import MIN_SIDE, Template
from aoi.pipeline.tasks.defects.templates.scale import guess_scale
from aoi.pipeline.tasks.defects.templates.tone import dark_copper_odds, likely_tone

if TYPE_CHECKING:
    from aoi.pipeline.tasks.defects.cad.fitting import Drawing

# How a template's tone is told: `tile.copper`, or the option `--copper`. None leaves it as it is.
ToneRule = Literal["auto", "dark", "bright", "mostly-dark", "mostly-bright"] | None

# Log odds from which a template is held to differ from the rest of its dataset. The most misleading
# template of DeepPCB's trainval list reaches 1.5, and seven in eight of them have more.
_EXCEPTION_ODDS = 1.6


@dataclass
class _TemplateCache:
    """What has been worked out from a template, for as long as the template stays in memory."""

    scale: float | None = None
    resampled: dict[float, Template] = field(default_factory=dict)
    photos: dict[float, PhotoTemplate] = field(default_factory=dict)
    odds: dict[float, float] = field(default_factory=dict)


_CACHES: WeakKeyDictionary[Template, _TemplateCache] = WeakKeyDictionary()


@dataclass(frozen=True)
class WorkingTemplate:
    """The template `raw`, shrunk `scale` times. A scale below 1 enlarges it."""

    raw: Template
    scale: float
    source: ImageSource  # as the user gave it
    drawing: "Drawing | None"  # if `source` is CAD; it has dark copper
    is_bilevel: bool  # whether its tiles have two tones; only then can it tell which is copper

    @classmethod
    def read(cls, template: ImageSource | None, scan: ImageSource, params: ScanTiling) -> Self:
        """Read an image, or draw CAD to fit `scan`, and give it the scale of `params.scale`."""
        if template is None:
            raise InputError("has no template")
        drawing = drawing_of(template, scan)
        raw = template_of_scan(drawing.pixels if drawing else template)
        return cls(raw, _scale_of(raw, params), template, drawing, params.bilevel)

    @property
    def template(self) -> Template:
        """The resampled template. Raises InputError if too little of it is left."""
        if self.scale == 1:
            return self.raw
        cached = _CACHES.setdefault(self.raw, _TemplateCache()).resampled
        if self.scale not in cached:
            self._check_size()
            is_bilevel = self.raw.levels.dark.size == 1
            with single_threaded_blas():
                raster = resampled(self.raw.raster, self.scale, bilevel=is_bilevel)
                cached[self.scale] = Template(raster)
        return cached[self.scale]

    @property
    def picture(self) -> ImageSource:
        """The image from which `raw` was read."""
        return self.drawing.pixels if self.drawing else self.source

    @property
    def dark_odds(self) -> float:
        """The log odds that copper is the template's dark tone."""
        cached = _CACHES.setdefault(self.raw, _TemplateCache()).odds
        if self.scale not in cached:
            cached[self.scale] = dark_copper_odds(self.template)
        return cached[self.scale]

    def differs_from(self, tone: Tone | None, rule: ToneRule) -> bool:
        """Whether `rule` gives its copper the opposite of `tone`, so that it must be inverted."""
        return tone is not None and self._tone(rule) not in (tone, None)

    def has_uncertain_tone(self, rule: ToneRule) -> bool:
        """Whether `rule` leaves its tone to its look, and its look does not bear that tone out."""
        if self.drawing or not self.is_bilevel or rule in (None, "dark", "bright"):
            return False
        return likely_tone(self.dark_odds) != (self._tone(rule) or "unknown")

    def _tone(self, rule: ToneRule) -> Tone | None:
        if self.drawing:
            return "dark"
        if rule is None or rule == "dark" or rule == "bright":
            return rule
        odds = self.dark_odds if self.is_bilevel else 0
        if rule == "auto":
            return likely_tone(odds)
        prior = _EXCEPTION_ODDS if rule == "mostly-dark" else -_EXCEPTION_ODDS
        return "dark" if odds + prior > 0 else "bright"

    def align(self, scan: ImageSource) -> Aligned:
        """Read a scan, resample it as the template was, and register it, to be made two-tone."""
        if self.drawing and (board := self.drawing.finished):
            from aoi.pipeline.tasks.defects.cad.aligned_finished import AlignedFinished

            with single_threaded_blas():
                return AlignedFinished(board, self.raw, self.template, self.scale)
        is_artwork = self.raw.levels.dark.size == 1
        if is_artwork and (photo := read_if_colour(scan, MAX_COLOUR_PIXELS)) is not None:
            with single_threaded_blas():
                return AlignedEtched(self._resized(photo), self.template)
        return AlignedScan(resampled(read_raster(scan), self.scale), self.template)

    def align_photo(self, photo: np.ndarray) -> AlignedPhoto:
        """As `align`, for a BGR photo."""
        if self.drawing:
            raise InputError("needs a photo as its template, not CAD: `aoi golden` makes one")
        cached = _CACHES.setdefault(self.raw, _TemplateCache()).photos
        if self.scale not in cached:
            self._check_size()
            cached[self.scale] = PhotoTemplate(self._resized(read_colour(self.source)))
        return AlignedPhoto(self._resized(photo), cached[self.scale])

    def _resized(self, photo: np.ndarray) -> np.ndarray:
        if self.scale == 1:
            return photo
        method = cv2.INTER_AREA if self.scale > 1 else cv2.INTER_CUBIC
        return cv2.resize(photo, None, None, 1 / self.scale, 1 / self.scale, method)

    def _check_size(self) -> None:
        if round(min(self.raw.size) / self.scale) < MIN_SIDE:
            raise InputError(
                f"its template is smaller than {MIN_SIDE} px a side once it is shrunk "
                f"{self.scale:g} times; state a lower scale"
            )


def _scale_of(template: Template, params: ScanTiling) -> float:
    """The scale that `tile.scale` gives a template. Only one of two tones can be measured."""
    if params.scale != "auto":
        return params.scale or 1
    if not params.bilevel:
        return 1
    cached = _CACHES.setdefault(template, _TemplateCache())
    cached.scale = cached.scale or guess_scale(template)
    return cached.scale

"""A template at the working scale, at which scans are registered, tiled and shown to a model."""

from dataclasses import dataclass, field
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from aoi.pipeline.cad.package import is_cad
from aoi.pipeline.errors import InputError
from aoi.pipeline.scans.blas import single_threaded_blas
from aoi.pipeline.scans.pairs import AlignedScan
from aoi.pipeline.scans.photos import AlignedPhoto, PhotoTemplate
from aoi.pipeline.scans.raster import ImageSource, Raster, read_colour
from aoi.pipeline.scans.resampling import resampled
from aoi.pipeline.scans.template import MIN_SIDE, Template
from aoi.pipeline.tasks.defects.params import ScanTiling
from aoi.pipeline.tasks.defects.template_scale import guess_scale
from aoi.pipeline.tasks.defects.template_tone import dark_copper_odds

# Log odds from which a template is held to differ from the rest of its dataset. The most misleading
# template of DeepPCB's trainval list reaches 5.4, and a simulated board has 16 or more.
_EXCEPTION_ODDS = 8


@dataclass
class _Known:
    """What has been worked out from a template, for as long as the template stays in memory."""

    scale: float | None = None
    resampled: dict[float, Template] = field(default_factory=dict)
    photos: dict[float, PhotoTemplate] = field(default_factory=dict)
    odds: dict[float, float] = field(default_factory=dict)


_KNOWN: WeakKeyDictionary[Template, _Known] = WeakKeyDictionary()


@dataclass(frozen=True)
class WorkingTemplate:
    """The template `raw`, shrunk `scale` times. A scale below 1 enlarges it."""

    raw: Template
    scale: float
    source: ImageSource  # from which `raw` was read

    @property
    def template(self) -> Template:
        """The resampled template. Raises InputError if too little of it is left."""
        if self.scale == 1:
            return self.raw
        known = _KNOWN.setdefault(self.raw, _Known()).resampled
        if self.scale not in known:
            self._check_size()
            is_bilevel = self.raw.levels.dark.size == 1
            with single_threaded_blas():
                known[self.scale] = Template(
                    resampled(self.raw.raster, self.scale, bilevel=is_bilevel)
                )
        return known[self.scale]

    @property
    def is_drawn(self) -> bool:
        """Whether it was drawn from CAD, and so has dark copper."""
        return not isinstance(self.source, np.ndarray) and is_cad(self.source)

    @property
    def dark_odds(self) -> float:
        """The log odds that copper is the template's dark tone."""
        known = _KNOWN.setdefault(self.raw, _Known()).odds
        if self.scale not in known:
            known[self.scale] = dark_copper_odds(self.template)
        return known[self.scale]

    def is_exception_to(self, params: ScanTiling) -> bool:
        """Whether this template clearly lacks the tone of `tile.copper`, and is to be inverted."""
        if self.is_drawn:
            return params.copper in ("bright", "mostly-bright")
        if params.copper == "mostly-dark":
            return params.bilevel and self.dark_odds <= -_EXCEPTION_ODDS
        if params.copper == "mostly-bright":
            return params.bilevel and self.dark_odds >= _EXCEPTION_ODDS
        return False

    def align(self, scan: Raster) -> AlignedScan:
        """Resample a raw scan as the template was, and register it."""
        return AlignedScan(resampled(scan, self.scale), self.template)

    def align_photo(self, photo: np.ndarray) -> AlignedPhoto:
        """As `align`, for a BGR photo."""
        if self.is_drawn:
            raise InputError("needs a photo as its template, not CAD: `aoi golden` makes one")
        known = _KNOWN.setdefault(self.raw, _Known()).photos
        if self.scale not in known:
            self._check_size()
            known[self.scale] = PhotoTemplate(self._resized(read_colour(self.source)))
        return AlignedPhoto(self._resized(photo), known[self.scale])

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


def scale_of(template: Template, params: ScanTiling) -> float:
    """The scale that `tile.scale` gives a template. Only one of two tones can be measured."""
    if params.scale != "auto":
        return params.scale or 1
    if not params.bilevel:
        return 1
    known = _KNOWN.setdefault(template, _Known())
    known.scale = known.scale or guess_scale(template)
    return known.scale

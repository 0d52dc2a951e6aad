"""Registers a colour photo of bare copper to its artwork, and makes it two-tone by its colours."""

import math
from dataclasses import replace

import cv2
import numpy as np

from aoi.pipeline.images.kernels import edges_of, square
from aoi.pipeline.images.raster import Raster
from aoi.pipeline.tasks.defects.copper.flaw import boxes_of
from aoi.pipeline.tasks.defects.pixels import light
from aoi.pipeline.tasks.defects.pixels.copper_colour import ToneColours, fit_tone_colours
from aoi.pipeline.tasks.defects.pixels.grids import over_window
from aoi.pipeline.tasks.defects.registration.aligned_scan import AlignedScan
from aoi.pipeline.tasks.defects.registration.template import Template

MAX_COLOUR_PIXELS = 52_000_000  # a larger scan is read in grey, and need not fit in memory
# Set by hand.
_MOST_SAMPLES = 250_000
_LEAST_SAMPLES = 50  # of each tone
_CLEAR = 5  # px; the side of the square around a sample that must have one tone
_SHARPENING, _SOFT = 1.0, 1.5  # the amount, and its sigma in px
_BAND = 256  # rows that are converted at a time
_MIDTONE = 64  # grey levels from its tone, at which a pixel may count as the other
_SAME_MARK = 7  # px; odd pixels that are closer are of one mark
_LEAST_MARK = 8  # odd pixels


class AlignedEtched(AlignedScan):
    """A BGR photo registered to a template that is black and white.

    What has the colour of neither tone, such as solder or a glint, opens no trace. It is a mark.
    """

    def __init__(self, photo: np.ndarray, template: Template) -> None:
        super().__init__(Raster(cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)), template)
        self._photo, self._level = Raster(photo), None
        step = max(2, math.ceil(math.sqrt(math.prod(template.size) / _MOST_SAMPLES)))
        xs, ys = (np.arange(step // 2, side, step) for side in template.size)
        u, v = self.warp.grid(xs, ys)
        covered = (u > 0) & (v > 0) & (u < self.scan.width - 1) & (v < self.scan.height - 1)
        drawn = template.levels.binarise(template.raster.window(0, 0, *template.size), 0, 0)
        for side in (_CLEAR, 1):  # traces may be narrower than that square
            tones = [
                covered & (cv2.erode(t, square(side))[np.ix_(ys, xs)] > 0) for t in (~drawn, drawn)
            ]
            if min(map(np.sum, tones)) >= _LEAST_SAMPLES:
                colours = fit_tone_colours(self._photo.at(u + 0.5, v + 0.5), tones, step)
                self._convert(colours, step, drawn)
                break

    def _convert(self, colours: ToneColours, step: int, drawn: np.ndarray) -> None:
        """Make the whole photo grey in the template's tones, and find the foreign marks."""
        level, odd = np.empty_like(drawn), np.empty(drawn.shape, bool)
        for y in range(0, len(drawn), _BAND):
            band = np.s_[y : y + _BAND]
            size, per_px = drawn[band].shape[::-1], (1 / step, 1 / step)
            photo = self.warp.sample(self._photo, 0, y, *size)[0].astype(np.float32)
            means = [
                cv2.resize(over_window(m, per_px, 0, y, size, step), size) for m in colours.means
            ]
            here = replace(colours, means=means)
            level[band] = (255 * here.level(photo)).clip(0, 255)
            odd[band] = np.where(drawn[band], here.is_odd(photo, 0), here.is_odd(photo, 1))
        # An unsharp mask, or a narrow gap would be too dim to tell from a film.
        level = cv2.addWeighted(
            level, 1 + _SHARPENING, cv2.GaussianBlur(level, (0, 0), _SOFT), -_SHARPENING, 0
        )
        # A camera fringes edges with colour, so those count as they are.
        inside = edges_of(drawn) == 0
        odd = (odd & inside & (cv2.absdiff(level, drawn) > _MIDTONE)).view(np.uint8)
        marks = cv2.morphologyEx(odd, cv2.MORPH_CLOSE, square(_SAME_MARK))
        boxes = boxes_of(marks)[0]
        is_mark = [odd[y1:y2, x1:x2].sum() >= _LEAST_MARK for x1, y1, x2, y2 in boxes.tolist()]
        self.marks = boxes[np.array(is_mark, bool)]
        for x1, y1, x2, y2 in self.marks.tolist():
            box = np.s_[y1:y2, x1:x2]
            cv2.copyTo(drawn[box], marks[box], level[box])
        self._level, self._tones = level, light.Levels.constant(self.template.size, 0, 255)

    def _window(self, x: int, y: int, *size: int) -> tuple[np.ndarray, np.ndarray | None]:
        grey, outside = super()._window(x, y, *size)
        return grey if self._level is None else self._level[y:, x:][: size[1], : size[0]], outside

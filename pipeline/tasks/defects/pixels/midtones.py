"""Reads the grey values that a threshold would lose: thin films and faint hairlines.

A midtone is a pixel in the middle half between a board's two tones. Masks are uint8, 0 or 255.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from aoi.pipeline.images.blur import BAND_PER_SIGMA, two_tone_blur
from aoi.pipeline.images.kernels import CROSS, square
from aoi.pipeline.tasks.defects.pixels.difference import difference, without_hairlines

# Set by hand.
_LEAST_FILM = 3  # px
_CHANCE = 1e-4  # that a tile's noise makes a film
_SHAPES_PER_PIXEL = 7  # by which the number of 8-connected shapes grows with each pixel


@dataclass(frozen=True)
class Tones:
    """A tile as `Levels.split` gives it."""

    binary: np.ndarray
    midtones: np.ndarray

    @cached_property
    def blur(self) -> float:
        """The standard deviation, in px, of the Gaussian blur that would make edges so soft."""
        return two_tone_blur(self.binary, self.midtones)

    def with_films(self, drawn: np.ndarray, drawn_midtones: Callable[[], np.ndarray]) -> np.ndarray:
        """`binary`, with each patch of midtones that no edge explains turned into a difference.

        This is hysteresis thresholding. So a film of copper that is too thin to be dark still
        bridges a gap, and a hairline is not lost by falling between two pixels. `drawn` is the
        binarised template, whose midtones are asked for only if there is such a patch.
        """
        reach = 1 + max(math.ceil(self.blur * BAND_PER_SIGMA - 0.25), 1)
        inside = ~_between(drawn, ~drawn, 1)
        if not cv2.hasNonZero(self.midtones & inside):
            return self.binary
        # An edge has both full tones beside it. A hairline has only dots of one.
        bright, dark = (without_hairlines(t & ~self.midtones) for t in (self.binary, ~self.binary))
        off_tone = (self.midtones | (self.binary ^ drawn)) & inside & ~_between(bright, dark, reach)
        if _most_in_a_block(off_tone) < _LEAST_FILM:
            return self.binary
        # What the template has too, or blurs into, is no film. Nor is the rim of a solid defect.
        thin = [cv2.morphologyEx(t, cv2.MORPH_TOPHAT, CROSS) for t in (drawn, ~drawn)]
        known = thin[0] | thin[1] | difference(self.binary, drawn)
        off_tone &= ~cv2.dilate(cv2.dilate(known, square(3)) | drawn_midtones(), square(3))
        seeds = self.midtones & _without_noise(off_tone)
        if not cv2.hasNonZero(seeds):
            return self.binary
        darker, brighter = (
            self.midtones & cv2.dilate(seeds & tone, square(2 * reach + 5))
            for tone in (drawn, ~drawn)
        )
        return (self.binary | brighter) & ~darker


def _between(bright: np.ndarray, dark: np.ndarray, reach: int) -> np.ndarray:
    """The pixels that have both tones within `reach` px. Beyond the tile there may be either."""
    near = [cv2.dilate(tone, square(2 * reach + 1), borderValue=(255,)) for tone in (bright, dark)]
    return near[0] & near[1]


def _without_noise(mask: np.ndarray) -> np.ndarray:
    """The blobs that are too large to come by chance, given how many lone pixels there are."""
    if _most_in_a_block(mask) < _LEAST_FILM:
        return np.zeros_like(mask)
    blobs = cv2.connectedComponents(mask)[1].ravel()[pixels := np.flatnonzero(mask > 0)]
    areas = np.bincount(blobs)
    density = min((areas[areas < _LEAST_FILM].sum() + 1) / mask.size, 0.1)
    least = math.log(_CHANCE / mask.size) / math.log(_SHAPES_PER_PIXEL * density)
    kept = np.zeros_like(mask)
    kept.flat[pixels[areas[blobs] >= max(least, _LEAST_FILM)]] = 255
    return kept


def _most_in_a_block(mask: np.ndarray) -> int:
    """The most pixels in any 3 x 3 block around one. That is quicker to find than an area."""
    return int((cv2.boxFilter(mask & 1, -1, (3, 3), normalize=False) & mask).max())

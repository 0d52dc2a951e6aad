"""What a line's codes are like, learnt from a few of its good frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.locator import strokes
from aoi.pipeline.tasks.codes.locator.strokes import Code

_NARROWEST = 110  # px of a code, after shrinking
_PAPERS_REGION = 336  # px a side, in the inkjet paper
_DENSE_ENOUGH = 0.6  # share of the best stroke density, from which the finest scale is taken


class NoCodeFound(InputError):
    """Most of the frames that are meant to be good show no code."""


@dataclass(frozen=True)
class Lettering:
    """The tone, stroke width and size of a line's codes."""

    light: bool = False  # whether the ink is lighter than its ground
    shrink: int = 1  # by which strokes come to be a few pixels wide
    size: tuple[float, float] = (0, 0)  # px of a typical code's box
    gain: int = 1  # by which dim print on a dark container is brightened

    def with_dark_ink(self, frame: np.ndarray) -> np.ndarray:
        """The frame with dark ink. Applied again, it gives the frame back."""
        return ~frame if self.light else frame

    def prepared(self, frame: np.ndarray) -> np.ndarray:
        """The frame as the reader needs it: times `gain`, and with dark ink."""
        bright = frame if self.gain == 1 else cv2.convertScaleAbs(frame, alpha=self.gain)
        return self.with_dark_ink(bright)

    def normalised(self, frame: np.ndarray) -> np.ndarray:
        """The frame as the locator needs it: with dark ink, and shrunk to thin strokes."""
        if self.shrink > 1:
            scale = 1 / self.shrink
            frame = cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        return self.prepared(frame)

    def locate(self, frame: np.ndarray) -> Code | None:
        """The code's turned box in the frame's pixels, or None if there is no code."""
        code = strokes.locate(self.normalised(frame))
        return code and Code(code.centre * self.shrink, code.size * self.shrink, code.angle)

    def centre_of(self, frame: np.ndarray) -> np.ndarray:
        """The x and y of the code-sized window with the most strokes. There always is one."""
        width, height = self.size
        return (
            strokes.centre_of(self.normalised(frame), (width / self.shrink, height / self.shrink))
            * self.shrink
        )


def possible_letterings(shape: tuple[int, ...], ink: str) -> list[Lettering]:
    """Each scale that a frame of `shape` allows, finest first, in each tone that `ink` allows."""
    shrinks = [n for n in (1, 2, 4, 8) if n == 1 or min(shape) >= 96 * n]
    tones = [ink == "light"] if ink != "auto" else [False, True]
    return [Lettering(light, shrink) for shrink in shrinks for light in tones]


def learn_lettering(frames: Sequence[np.ndarray], ink: str = "auto") -> Lettering:
    """Try each scale and tone on good `frames`, and take that with the densest strokes.

    Raises NoCodeFound if most frames show no code.
    """
    tried = possible_letterings(frames[0].shape, ink)
    few = frames[:: 1 + len(frames) // 12]
    peaks = [np.median([strokes.density(each.normalised(f)).max() for f in few]) for each in tried]
    lettering = next(each for each, peak in zip(tried, peaks) if peak >= _DENSE_ENOUGH * max(peaks))
    # The gaps between dark strokes pass for light strokes. But ink covers less than its ground.
    if ink == "auto" and np.median([_skew(lettering, frame) for frame in few]) > 0:
        lettering = replace(lettering, light=not lettering.light)
    codes = [code for frame in frames if (code := lettering.locate(frame))]
    if 2 * len(codes) <= len(frames):
        raise NoCodeFound(
            f"a printed code was found in only {len(codes)} of {len(frames)} good frames; check "
            "tile.roi and synthesize.ink"
        )
    width, height = np.median([geometry.sizes(code.box) for code in codes], 0).round(1).tolist()
    # A small code is dense at half size too, but has then lost the detail that shows a fault.
    most = max(min(lettering.shrink, width / _NARROWEST), 1)
    shrink = max(each.shrink for each in tried if each.shrink <= most)
    return Lettering(lettering.light, shrink, (width, height))


def suggest_region(frames: Sequence[np.ndarray], ink: str) -> list[int]:
    """x, y, width and height of a region that holds the code, with room for it to wander."""
    lettering = learn_lettering(frames, ink)
    centres = np.array([lettering.centre_of(each) for each in frames])
    low, high = np.quantile(centres, [0.03, 0.97], axis=0)
    size = np.maximum(1.5 * (high - low + lettering.size), _PAPERS_REGION * lettering.shrink)
    return region_around((low + high) / 2, size, frames[0].shape)


def region_around(centre: np.ndarray, size: np.ndarray, shape: tuple[int, ...]) -> list[int]:
    """x, y, width and height of a region of `size`, moved and cut to fit a frame of `shape`."""
    frame = np.array(shape[::-1])
    size = np.minimum(size, frame).astype(int)
    corner = np.clip(centre - size / 2, 0, frame - size).astype(int)
    return [*corner.tolist(), *size.tolist()]


def _skew(lettering: Lettering, frame: np.ndarray) -> float:
    """The third moment of the densest patch. It is below 0 where the rare tone is dark."""
    grey = lettering.normalised(frame)
    detail = grey.astype(np.float32) - cv2.medianBlur(grey, 15)
    patch = cv2.getRectSubPix(detail, (72, 36), strokes.centre_of(grey, (72, 36)).tolist())
    return float((patch**3).mean())

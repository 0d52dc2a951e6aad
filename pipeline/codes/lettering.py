"""What a line's codes are like, learnt from a few of its good frames."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.codes import strokes
from aoi.pipeline.codes.strokes import Code
from aoi.pipeline.errors import InputError

if TYPE_CHECKING:  # Arrow is slow to import, and inspection does without it
    from aoi.pipeline.scans.shards import TileStore

FRAMES_LOOKED_AT = 60
_NARROWEST = 110  # px of a code, after shrinking
_PAPERS_REGION = 336  # px a side


class NoCodeFound(InputError):
    """In frames that are meant to be good."""


@dataclass(frozen=True)
class Lettering:
    light: bool = False  # whether the ink is lighter than its ground
    shrink: int = 1  # by which strokes come to be a few pixels wide
    size: tuple[float, float] = (0, 0)  # px of a typical code's box

    def dark(self, frame: np.ndarray) -> np.ndarray:
        """The frame with dark ink. Applied again, it gives the frame back."""
        return ~frame if self.light else frame

    def fine(self, frame: np.ndarray) -> np.ndarray:
        """The frame as the locator needs it: dark ink, and thin strokes."""
        scale = 1 / self.shrink
        return self.dark(cv2.resize(frame, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA))

    def locate(self, frame: np.ndarray) -> Code | None:
        code = strokes.locate(self.fine(frame))
        return code and Code(code.centre * self.shrink, code.size * self.shrink, code.angle)

    def centre_of(self, frame: np.ndarray) -> np.ndarray:
        width, height = self.size
        return (
            strokes.centre_of(self.fine(frame), (width / self.shrink, height / self.shrink))
            * self.shrink
        )


def learn_lettering(frames: Sequence[np.ndarray], ink: str = "auto") -> Lettering:
    """`frames` are good ones. Raises NoCodeFound if most show no code."""
    shrinks = [n for n in (1, 2, 4, 8) if n == 1 or min(frames[0].shape) >= 96 * n]
    tones = [ink == "light"] if ink != "auto" else [False, True]
    tried = [Lettering(light, shrink) for shrink in shrinks for light in tones]
    few = frames[:: 1 + len(frames) // 12]
    peaks = [np.median([strokes.density(each.fine(f)).max() for f in few]) for each in tried]
    lettering = next(each for each, peak in zip(tried, peaks) if peak >= 0.6 * max(peaks))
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
    shrink = max(
        n for n in shrinks if n == 1 or (n <= lettering.shrink and width / n >= _NARROWEST)
    )
    return Lettering(lettering.light, shrink, (width, height))


def lettering_of(rows: Sequence[dict], store: "TileStore", ink: str) -> Lettering:
    """From the good ones among rows of `trainset`."""
    good = [row for row in rows if not len(row["boxes"])]
    chosen = good[:: 1 + len(good) // FRAMES_LOOKED_AT]
    return learn_lettering([store.read_window(row)[0] for row in chosen], ink)


def suggest_region(frames: Sequence[np.ndarray], ink: str) -> list[int]:
    """x, y, width and height of a region that holds the code, with room for it to wander."""
    lettering, frame = learn_lettering(frames, ink), np.array(frames[0].shape[::-1])
    centres = np.array([lettering.centre_of(each) for each in frames])
    low, high = np.quantile(centres, [0.03, 0.97], axis=0)
    size = np.maximum(1.5 * (high - low + lettering.size), _PAPERS_REGION * lettering.shrink)
    size = np.minimum(size, frame).astype(int)
    corner = np.clip((low + high - size) / 2, 0, frame - size).astype(int)
    return [*corner.tolist(), *size.tolist()]


def _skew(lettering: Lettering, frame: np.ndarray) -> float:
    """Below 0 where the rare tone of the densest patch is the dark one."""
    grey = lettering.fine(frame)
    detail = grey.astype(np.float32) - cv2.medianBlur(grey, 15)
    patch = cv2.getRectSubPix(detail, (72, 36), strokes.centre_of(grey, (72, 36)).tolist())
    return float((patch**3).mean())

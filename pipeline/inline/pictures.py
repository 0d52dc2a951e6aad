"""Draws any window of a kept frame for the operator, and the same window of its template."""

import math
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.cad.templates import as_image
from aoi.pipeline.scans.header import read_header
from aoi.pipeline.scans.pairs import align_files, template_of_scan
from aoi.pipeline.scans.raster import Raster, read_colour, read_raster
from aoi.pipeline.scans.warp import Warp

_LONGEST_SIDE = 1200  # px of a picture that is sent
_COLOUR_UP_TO = 40_000_000  # px; a larger image is shown in grey, and read window by window


class Viewer:
    """One frame's pixels, decoded once. Its methods raise InputError if they cannot be read."""

    def __init__(self, picture: str | Path, template: Path | None) -> None:
        self._picture, self._template, self._lock = picture, template, threading.Lock()
        self.size = read_header(picture)[:2]

    def picture(self, window: Sequence[float] | None) -> bytes:
        """A JPEG of `window`, which is x1, y1, x2, y2 in the frame's pixels, or of all."""
        x, y, width, height = self._within_frame(window)
        with self._lock:
            pixels = self._pixels
        if isinstance(pixels, np.ndarray):
            return _jpeg(pixels[y : y + height, x : x + width])
        factor = 2 ** max(int(math.log2(max(width, height) / _LONGEST_SIDE)), 0)
        return _jpeg(_shrunk_window(pixels, x, y, width, height, factor))

    def template(self, window: Sequence[float] | None) -> bytes:
        """A JPEG of what the template shows there, turned and scaled to lie as the frame does."""
        x, y, width, height = self._within_frame(window)
        with self._lock:
            golden, warp = self._registered
        step = max(max(width, height) / _LONGEST_SIDE, 1)
        # Within one window, the warp is close to the affine map of three of its corners.
        corners = np.array([[x, y], [x + width, y], [x, y + height]], float)
        origin, right, below = warp.to_template(corners)
        across, down = np.meshgrid(*(np.arange(0, side, step) / side for side in (width, height)))
        xs, ys = (o + across * (r - o) + down * (b - o) for o, r, b in zip(origin, right, below))
        if step > 1:
            return _jpeg(golden.at(xs + 0.5, ys + 0.5))
        # Close up, the nearest pixel would give straight edges steps that look like defects.
        left, top = math.floor(xs.min()), math.floor(ys.min())
        source = golden.window(left, top, int(xs.max()) - left + 2, int(ys.max()) - top + 2)
        maps = (xs - left).astype(np.float32), (ys - top).astype(np.float32)
        return _jpeg(cv2.remap(source, *maps, cv2.INTER_LINEAR))

    @cached_property
    def _pixels(self) -> np.ndarray | Raster:
        is_small = math.prod(self.size) <= _COLOUR_UP_TO
        return read_colour(self._picture) if is_small else read_raster(self._picture)

    @cached_property
    def _registered(self) -> tuple[Raster, Warp]:
        assert self._template
        golden = as_image(self._template, self._picture)
        return template_of_scan(golden).raster, align_files(self._picture, golden).warp

    def _within_frame(self, window: Sequence[float] | None) -> tuple[int, int, int, int]:
        width, height = self.size
        x1, y1, x2, y2 = map(round, window or (0, 0, width, height))
        x, y = min(max(x1, 0), width - 1), min(max(y1, 0), height - 1)
        return x, y, max(min(x2, width) - x, 1), max(min(y2, height) - y, 1)


def _shrunk_window(
    raster: Raster, x: int, y: int, width: int, height: int, factor: int
) -> np.ndarray:
    shrunk = Raster(raster.window(x, y, width, height)).shrunk(factor)
    raster.release()
    return shrunk


def _jpeg(pixels: np.ndarray) -> bytes:
    height, width = pixels.shape[:2]
    if (scale := _LONGEST_SIDE / max(width, height)) < 1:
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()

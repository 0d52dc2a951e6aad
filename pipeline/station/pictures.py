"""Draws any window of a kept frame for the operator, and the same window of its template."""

import math
import threading
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.header import read_header
from aoi.pipeline.images.raster import ImageSource, Raster, read_colour, read_raster
from aoi.pipeline.station.line_model import LineModel

_LONGEST_SIDE = 1200  # px of a picture that is sent
_MARGIN = 2  # px around a window of the template, for interpolation
_COLOUR_UP_TO = 40_000_000  # px; a larger image is shown in grey, and read window by window


Pixels = np.ndarray | Raster  # BGR, or grey


class Viewer:
    """One frame's pixels, decoded once. Its methods raise InputError if they cannot be read."""

    def __init__(self, picture: Path, template: Path | None, model: LineModel) -> None:
        self._picture, self._template, self._model = picture, template, model
        self.size, self._lock = read_header(picture)[:2], threading.Lock()

    def picture(self, window: Sequence[float] | None) -> bytes:
        """A JPEG of `window`, which is x1, y1, x2, y2 in the frame's pixels, or of all."""
        with self._lock:
            pixels = self._pixels
        return as_jpeg(_cut(pixels, *_within(self.size, window)))

    def template(self, window: Sequence[float] | None) -> bytes:
        """A JPEG of what the template shows there, turned and scaled to lie as the frame does."""
        x, y, width, height = _within(self.size, window)
        with self._lock:
            template_pixels, size, warp = self._registered
        # Within one window, the warp is close to the affine map of three of its corners.
        corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
        in_frame = corners * (width, height) + (x, y)
        edges = (warp.to_template(in_frame - 0.5) + 0.5) * size / warp.size
        cut = _within(size, [*edges.min(0) - _MARGIN, *edges.max(0) + _MARGIN])
        source = _cut(template_pixels, *cut)
        shrink = min(_LONGEST_SIDE / max(width, height), 1)
        shown = [max(round(side * shrink), 1) for side in (width, height)]
        in_source = (edges - cut[:2]) * source.shape[1::-1] / cut[2:]
        points = (np.float32(each[:3] - 0.5) for each in (in_source, corners * shown))
        return as_jpeg(cv2.warpAffine(source, cv2.getAffineTransform(*points), shown))

    @cached_property
    def _pixels(self) -> Pixels:
        self._model.check_size(self._picture, self._template)
        return _read(self._picture, self.size)

    @cached_property
    def _registered(self) -> tuple[Pixels, tuple[int, int], Warp]:
        assert self._template
        registered = self._model.register(self._picture, self._template)
        assert registered.template is not None
        size = read_raster(registered.template).size
        return _read(registered.template, size), size, registered.warp


def _read(image: ImageSource, size: tuple[int, int]) -> Pixels:
    return read_colour(image) if math.prod(size) <= _COLOUR_UP_TO else read_raster(image)


def _within(size: tuple[int, int], window: Sequence[float] | None) -> tuple[int, int, int, int]:
    """The x, y, width and height of what an image of this size has of `window`."""
    x1, y1, x2, y2 = map(round, window or (0, 0, *size))
    x, y = min(max(x1, 0), size[0] - 1), min(max(y1, 0), size[1] - 1)
    return x, y, max(min(x2, size[0]) - x, 1), max(min(y2, size[1]) - y, 1)


def _cut(pixels: Pixels, x: int, y: int, width: int, height: int) -> np.ndarray:
    """A window. That of a very large image is shrunk to a little more than can be shown."""
    if isinstance(pixels, np.ndarray):
        return pixels[y : y + height, x : x + width]
    factor = 2 ** max(int(math.log2(max(width, height) / _LONGEST_SIDE)), 0)
    shrunk = Raster(pixels.window(x, y, width, height)).shrunk(factor)
    pixels.release()
    return shrunk


def as_jpeg(pixels: np.ndarray) -> bytes:
    """Encode grey or BGR pixels, shrunk to what a screen can show."""
    height, width = pixels.shape[:2]
    if (scale := _LONGEST_SIDE / max(width, height)) < 1:
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        pixels = cv2.resize(pixels, size, interpolation=cv2.INTER_AREA)
    return cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 90])[1].tobytes()

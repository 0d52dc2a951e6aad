"""Rasterises artwork with OpenCV, antialiased by supersampling."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.tasks.defects.cad.shapes import Artwork

# OpenCV fills a polygon's rim too, so edges lie up to half a subpixel too far out.
_SUBPIXELS = 4  # along each side of a pixel


@dataclass(frozen=True)
class Viewport:
    """Where artwork lies in an image. `extent` is the least x and y, then the greatest, in mm."""

    extent: tuple[float, ...]
    pixels_per_mm: float
    mirrored: bool = False

    @property
    def size(self) -> tuple[int, int]:
        """The image's (width, height) in px."""
        left, bottom, right, top = self.extent
        width, height = (round(mm * self.pixels_per_mm) for mm in (right - left, top - bottom))
        return max(width, 1), max(height, 1)

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Map (n, 2) points in mm to the image, where pixel edges are at whole numbers."""
        left, _, right, top = self.extent
        origin, signs = ((right, top), (-1, -1)) if self.mirrored else ((left, top), (1, -1))
        return (points - origin) * signs * self.pixels_per_mm

    def with_pixels(self, pixels: int) -> "Viewport":
        """The same view at the scale that gives an image of about this many pixels."""
        left, bottom, right, top = self.extent
        scale = math.sqrt(pixels / ((right - left) * (top - bottom)))
        return Viewport(self.extent, scale, self.mirrored)


class Plotter:
    """Draws any window of some artwork in one frame."""

    def __init__(self, artwork: Artwork, frame: Viewport) -> None:
        self._shapes, self._frame = artwork.shapes, frame
        corners = frame.to_pixels(artwork.boxes.reshape(-1, 2)).reshape(-1, 2, 2)
        self._low, self._high = corners.min(1), corners.max(1)

    def coverage(self, x: int, y: int, width: int, height: int) -> np.ndarray:
        """How much of each pixel of a window is covered: (height, width) uint8, from 0 to 255."""
        canvas = np.zeros((height * _SUBPIXELS, width * _SUBPIXELS), np.uint8)
        touching = (self._high >= (x, y)) & (self._low <= (x + width, y + height))
        for index in np.flatnonzero(touching.all(1)).tolist():
            polygons, offset, dark = self._shapes[index]
            pixels = (self._frame.to_pixels(points + offset) - (x, y) for points, _ in polygons)
            outlines = [np.floor(points * _SUBPIXELS).astype(np.int32) for points in pixels]
            if all(polygon.exposed for polygon in polygons):
                for outline in outlines:
                    cv2.fillPoly(canvas, [outline], 255 if dark else 0)
                continue
            # A hole in an aperture shows what lies beneath, so the shape is made up apart.
            points = np.vstack(outlines)
            left, top = np.maximum(points.min(0), 0).tolist()
            right, bottom = np.maximum(points.max(0) + 1, 0).tolist()
            if (beneath := canvas[top:bottom, left:right]).size:
                stencil = np.zeros_like(beneath)
                for outline, polygon in zip(outlines, polygons):
                    cv2.fillPoly(stencil, [outline], int(polygon.exposed), offset=(-left, -top))
                beneath[stencil > 0] = 255 if dark else 0
        return cv2.resize(canvas, (width, height), interpolation=cv2.INTER_AREA)

"""Crops of single mistakes, each beside the same crop of the template if there is one."""

from collections.abc import Sequence

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.affine import sample
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.tiles.shards import TileStore
from aoi.pipeline.tiles.windows import Planes, Window

_WIDTH, _GAP = 340, 4  # px of the whole picture, and between its panels
# A crop's side: this times the box's longer side, or these px if more.
_CONTEXT, _LEAST_SIDE = 1.6, 84
_MOST_PIXELS = 50_000_000  # a larger crop gets no picture
_GREY = 150
MISSED, FALSE_CALL = (0, 140, 255), (200, 40, 200)  # blue, green, red
Colour = tuple[int, int, int]


def error_picture(
    box: np.ndarray, colour: Colour, tiles: Sequence[Window], warp: Warp, store: TileStore
) -> bytes | None:
    """A PNG of the crop around `box`, which is in raw-image pixels; None if that is too large.

    The crop has the raw image's orientation, not the template's, to match the box's coordinates.
    """
    seen = warp.to_scan(_corners(np.array([0, 0, *warp.size])) - 0.5) + 0.5
    low, high = seen.min(0), seen.max(0)
    size = np.minimum(max(geometry.sizes(box).max() * _CONTEXT, _LEAST_SIDE), high - low).round()
    if size.prod() > _MOST_PIXELS:
        return None
    corner = np.clip(geometry.centres(box) - size / 2, low, high - size).round()
    # Over a small crop the warp is nearly affine, so three points determine it.
    points = _corners(np.concatenate([corner, corner + size - 1]))
    sources = warp.to_template(points)
    bounds = np.concatenate([np.floor(sources.min(0)), np.ceil(sources.max(0)) + 1])
    window = Window.stitched(np.clip(bounds, 0, warp.size * 2).astype(int), tiles)
    to_window = cv2.getAffineTransform(
        np.float32(points[:3] - corner), np.float32(sources[:3] - (window.x, window.y))
    )
    planes = [sample(plane, to_window, size, fill=_GREY) for plane in store.read_window(window)]
    return panels_picture(planes, geometry.shifted(box, *-corner), colour)


def panels_picture(planes: Planes, box: np.ndarray, colour: Colour) -> bytes:
    """A PNG of `planes` side by side, each with `box` drawn on it."""
    size = np.array(planes[0].shape[1::-1])
    scale = ((_WIDTH + _GAP) // len(planes) - _GAP) / size.max()
    width, height = np.maximum((size * scale).round(), 1).astype(int).tolist()
    x1, y1, x2, y2 = np.clip((box * scale).round(), 0, [width - 1, height - 1] * 2).astype(int)
    panels = []
    for pixels in planes:
        panel = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
        panel = cv2.cvtColor(panel, cv2.COLOR_GRAY2BGR) if panel.ndim == 2 else panel
        panels += [
            cv2.rectangle(panel, (x1, y1), (x2, y2), colour, 2),
            np.full((height, _GAP, 3), _GREY, np.uint8),
        ]
    return png(np.hstack(panels[:-1]))


def png(pixels: np.ndarray) -> bytes:
    """Encode grey or BGR pixels."""
    return cv2.imencode(".png", pixels)[1].tobytes()


def _corners(box: np.ndarray) -> np.ndarray:
    """The four corners of a box as points, (4, 2)."""
    return box[[0, 1, 2, 1, 0, 3, 2, 3]].reshape(4, 2).astype(float)

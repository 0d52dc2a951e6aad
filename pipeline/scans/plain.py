"""Images that have no template: a frame's region of interest in grey, or a photo in colour."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from aoi.pipeline.errors import InputError
from aoi.pipeline.params import GridParams, RegionParams
from aoi.pipeline.scans.raster import look_of, read_colour, read_raster
from aoi.pipeline.scans.tiling import tile_grid
from aoi.pipeline.scans.warp import Warp

if TYPE_CHECKING:  # Arrow is slow to import, and inspection does without it
    from aoi.pipeline.scans.shards import PairWriter

MAX_REGION_SIDE = 8192


@dataclass(frozen=True)
class View:
    """The pixels that a model sees. `warp` leads from them to the image, which is of `size`."""

    pixels: np.ndarray
    warp: Warp
    size: tuple[int, int]


def read_view(path: str | Path, params: GridParams | RegionParams) -> View:
    if isinstance(params, GridParams):
        pixels = read_colour(path)
        size = pixels.shape[1], pixels.shape[0]
        return View(pixels, Warp.rigid(size), size)
    frame = read_raster(path)
    x, y, width, height = params.roi or (0, 0, *frame.size)
    if x + width > frame.width or y + height > frame.height:
        raise InputError(
            f"is {frame.width} x {frame.height} px, too small for tile.roi {params.roi}"
        )
    if max(width, height) > MAX_REGION_SIDE:
        raise InputError(f"needs a tile.roi of at most {MAX_REGION_SIDE} px a side")
    warp = Warp.rigid((width, height), np.array([[1.0, 0, x], [0, 1, y]]))
    return View(frame.window(x, y, width, height), warp, frame.size)


def cut(
    image: Path, template: None, params: GridParams | RegionParams, shards: "PairWriter"
) -> dict:
    """Store an image's tiles, and return its row of `alignments` with its rows of `tiles`."""
    view = read_view(image, params)
    grid, grey = np.array([[0, 0, *view.warp.size]]), view.pixels
    if isinstance(params, GridParams):
        grid = tile_grid(view.size, params.size, params.overlap)
        grey = cv2.cvtColor(view.pixels[::4, ::4], cv2.COLOR_BGR2GRAY)
    tiles = [
        {"x": x, "y": y, "width": right - x, "height": bottom - y, "uncovered": 0}
        | shards.add(view.pixels[y:bottom, x:right])
        for x, y, right, bottom in grid.tolist()
    ]
    brightness, contrast = (value.item() for value in cv2.meanStdDev(grey))
    facts = {"uncovered": 0, "brightness": brightness, "contrast": contrast, "look": look_of(grey)}
    return facts | {"warp": view.warp.to_bytes(), "tiles": tiles}

"""A model sees the frame's region of interest, in grey."""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.header import MAX_PHOTO_PIXELS
from aoi.pipeline.images.raster import ImageSource, read_raster
from aoi.pipeline.schema.rows import Rectangle
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.params import RegionParams
from aoi.pipeline.tiles.preparation import Preparation, StoredImage, describe_tiles
from aoi.pipeline.tiles.windows import PreparedImage, View

if TYPE_CHECKING:  # inspection does without Arrow
    from aoi.pipeline.tiles.shards import PairWriter

MAX_REGION_SIDE = 8192  # px


class Region(NamedTuple):
    """The pixels of the region of interest, and the shift from them to the frame."""

    pixels: np.ndarray
    warp: Warp
    frame_size: tuple[int, int]


def read_region(image: ImageSource, params: RegionParams) -> Region:
    """Decode a frame and cut out `params.roi`."""
    frame = read_raster(image, MAX_PHOTO_PIXELS)
    x, y, width, height = params.roi or (0, 0, *frame.size)
    if x + width > frame.width or y + height > frame.height:
        raise InputError(
            f"is {frame.width} x {frame.height} px, too small for tile.roi {params.roi}"
        )
    if max(width, height) > MAX_REGION_SIDE:
        raise InputError(f"needs a tile.roi of at most {MAX_REGION_SIDE} px a side")
    warp = Warp.rigid((width, height), np.array([[1.0, 0, x], [0, 1, y]]))
    return Region(frame.window(x, y, width, height), warp, frame.size)


class FramePreparation(Preparation[RegionParams]):
    """The region is the frame's only tile. It refers to the file, as a copy would be larger."""

    images_per_shard = 64

    def prepare(
        self, image: ImageSource, template: ImageSource | None, params: RegionParams
    ) -> PreparedImage:
        pixels, warp, size = read_region(image, params)
        return PreparedImage([View(np.array([0, 0, *warp.size]), [pixels])], warp, size)

    def store(
        self, image: Path, template: Path | None, params: RegionParams, shards: "PairWriter"
    ) -> StoredImage:
        from aoi.pipeline.tiles.shards import refer_to_raw

        pixels, warp, size = read_region(image, params)
        x, y, width, height = params.roi or (0, 0, *size)
        tile = refer_to_raw(image, Rectangle(x=x, y=y, width=width, height=height))
        grid = np.array([[0, 0, width, height]])
        return describe_tiles([shards.add_encoded(tile)], grid, warp, pixels)

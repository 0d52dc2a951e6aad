"""A model sees the whole photo, in colour. It is cut into tiles only to be stored."""

from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from aoi.pipeline.geometry.tile_grid import tile_grid
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.raster import ImageSource, read_colour
from aoi.pipeline.schema.params import GridParams
from aoi.pipeline.tiles.preparation import Preparation, StoredImage, store_tiles
from aoi.pipeline.tiles.windows import PreparedImage, View

if TYPE_CHECKING:  # inspection does without Arrow
    from aoi.pipeline.tiles.shards import PairWriter


class PhotoPreparation(Preparation[GridParams]):
    """Pixels are blue, green and red, as OpenCV has them."""

    def prepare(
        self, image: ImageSource, template: ImageSource | None, params: GridParams
    ) -> PreparedImage:
        pixels = read_colour(image)
        size = pixels.shape[1], pixels.shape[0]
        return PreparedImage([View(np.array([0, 0, *size]), [pixels])], Warp.rigid(size), size)

    def store(
        self, image: Path, template: Path | None, params: GridParams, shards: "PairWriter"
    ) -> StoredImage:
        pixels = read_colour(image)
        size = pixels.shape[1], pixels.shape[0]
        grid = tile_grid(size, params.size, params.overlap)
        grey = cv2.cvtColor(pixels[::4, ::4], cv2.COLOR_BGR2GRAY)
        return store_tiles(pixels, grid, Warp.rigid(size), grey, shards)

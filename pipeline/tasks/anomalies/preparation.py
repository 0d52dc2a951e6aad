"""A model sees the whole photo, in colour, and finds the part in it by itself."""

from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.raster import ImageSource, read_colour
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.anomalies.params import PhotoSize
from aoi.pipeline.tiles.preparation import Preparation, StoredImage, store_tiles
from aoi.pipeline.tiles.windows import PreparedImage, View

if TYPE_CHECKING:  # inspection does without Arrow
    from aoi.pipeline.tiles.shards import PairWriter

_SHORTEST_SIDE = 64  # px


class WholePhoto(Preparation[PhotoSize]):
    """The photo is stored as its only tile, in OpenCV's order of blue, green and red."""

    def prepare(
        self, image: ImageSource, template: ImageSource | None, params: PhotoSize
    ) -> PreparedImage:
        pixels, warp, size = read_photo(image, params)
        return PreparedImage([View(np.array([0, 0, *warp.size]), [pixels])], warp, size)

    def store(
        self, image: Path, template: Path | None, params: PhotoSize, shards: "PairWriter"
    ) -> StoredImage:
        pixels, warp, _ = read_photo(image, params)
        grey = cv2.cvtColor(pixels[::4, ::4], cv2.COLOR_BGR2GRAY)
        return store_tiles(pixels, np.array([[0, 0, *warp.size]]), warp, grey, shards)


def read_photo(image: ImageSource, params: PhotoSize) -> tuple[np.ndarray, Warp, tuple[int, int]]:
    """The halved pixels, the map from them to the photo, and the photo's width and height."""
    pixels, factor = read_colour(image), 1
    height, width = pixels.shape[:2]
    while max(width, height) > factor * params.longest_side:
        factor *= 2
    size = width // factor, height // factor
    if min(size) < _SHORTEST_SIDE:
        raise InputError(f"is {width} x {height} px, which is too narrow to show a part")
    if factor > 1:
        whole_blocks = pixels[: size[1] * factor, : size[0] * factor]
        pixels = cv2.resize(whole_blocks, size, interpolation=cv2.INTER_AREA)
    return pixels, Warp.rigid(size).onto_larger(factor), (width, height)

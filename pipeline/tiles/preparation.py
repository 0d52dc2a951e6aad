"""How an image becomes the pixels that a model sees."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Generic, TypeVar

import cv2
import numpy as np

from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.raster import ImageSource, thumbnail_of
from aoi.pipeline.schema.params import TileParams
from aoi.pipeline.schema.rows import AlignmentNotes, StoredPixels, TileNotes
from aoi.pipeline.tiles.windows import PreparedImage, View, Window

if TYPE_CHECKING:  # inspection does without Arrow
    from aoi.pipeline.tiles.shards import PairWriter, TileStore

Params = TypeVar("Params", bound=TileParams)


@dataclass(frozen=True)
class StoredImage:
    """The rows that one tiled image adds to the tables `alignments` and `tiles`."""

    alignment: AlignmentNotes
    tiles: list[TileNotes]


class Preparation(ABC, Generic[Params]):
    """A task's way of turning a raw image into a model's input, such as by cropping or tiling.

    `prepare` serves inspection and `store` the stage `tile`. They give the same pixels, and raise
    InputError for an image that they refuse.
    """

    images_per_shard = 1  # on average; small images are too many to have a file each
    refusal_check = "unreadable-image"  # the `Finding.check` for an image that `store` refuses

    def check_size(self, image: Path, template: Path | None) -> None:
        """Raise InputError if `image` is too large for its template. By default it never does.

        It reads only the files' headers.
        """
        return

    def is_drawn_for_each_image(self, template: Path) -> bool:
        """Whether a template is rendered anew for each image, so that its tiles are not shared."""
        return False

    @abstractmethod
    def prepare(
        self, image: ImageSource, template: ImageSource | None, params: Params
    ) -> PreparedImage:
        """Prepare an image for inspection, and store nothing."""

    @abstractmethod
    def store(
        self, image: Path, template: Path | None, params: Params, shards: "PairWriter"
    ) -> StoredImage:
        """Prepare an image, and write its tiles to `shards`."""

    def stored_views(self, tiles: Sequence[Window], store: "TileStore") -> Iterator[View]:
        """Rebuild the views of `prepare` from an image's stored tiles, for training."""
        whole = Window.whole(tiles)
        yield View(whole.xyxy, store.read_window(whole))


def store_tiles(
    pixels: np.ndarray, grid: np.ndarray, warp: Warp, grey: np.ndarray, shards: "PairWriter"
) -> StoredImage:
    """Cut the tiles `grid`, (n, 4) xyxy, from an image with no template, and store them.

    `grey` is the same image at any size. It gives the audit's brightness, contrast and thumbnail.
    """
    stored = [shards.add([pixels[y:bottom, x:right]]) for x, y, right, bottom in grid.tolist()]
    return describe_tiles(stored, grid, warp, grey)


def describe_tiles(
    stored: Sequence[StoredPixels], grid: np.ndarray, warp: Warp, grey: np.ndarray
) -> StoredImage:
    """The table rows of an image with no template, whose tiles are `stored` already."""
    tiles: list[TileNotes] = [
        {
            "x": x,
            "y": y,
            "width": right - x,
            "height": bottom - y,
            "quality": None,
            "uncovered": 0,
            "differing": None,
            **pixels,
        }
        for pixels, (x, y, right, bottom) in zip(stored, grid.tolist())
    ]
    brightness, contrast = (value.item() for value in cv2.meanStdDev(grey))
    alignment = AlignmentNotes(
        warp=warp.to_bytes(),
        uncovered=0,
        brightness=brightness,
        contrast=contrast,
        look=thumbnail_of(grey),
    )
    return StoredImage(alignment, tiles)

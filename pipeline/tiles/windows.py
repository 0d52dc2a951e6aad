"""Rectangles of a prepared image: as references to stored tiles, and as pixels for a model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.raster import ImageSource
from aoi.pipeline.schema.rows import Part, Rectangle, StoredTile, TileRow

# uint8 images of one size: a frame, a photo, or a scan followed by its template.
Planes = Sequence[np.ndarray]


@dataclass(frozen=True, slots=True)
class Window:
    """A rectangle in pixels, and the stored tiles from which a TileStore stitches it."""

    x: int
    y: int
    width: int
    height: int
    parts: Sequence[Part]
    uncovered: bool = False  # whether some of the window lies outside the scan

    @classmethod
    def of_stored(cls, tile: StoredTile) -> Self:
        """The window that shows exactly one stored tile."""
        part = Part(x=tile["x"], y=tile["y"], scan=tile["scan"], template=tile["template"])
        return cls(tile["x"], tile["y"], tile["width"], tile["height"], [part])

    @classmethod
    def of_tile(cls, tile: TileRow) -> Self:
        """Like `of_stored`, and also sets `uncovered`."""
        return replace(cls.of_stored(tile), uncovered=bool(tile["uncovered"]))

    @classmethod
    def stitched(cls, xyxy: np.ndarray, tiles: Sequence["Window"]) -> Self:
        """The window for the integer box `xyxy`, stitched from the `tiles` that overlap it."""
        x, y, right, bottom = xyxy.tolist()
        under = np.flatnonzero(geometry.areas(geometry.intersection(xyxy_of(tiles), xyxy)))
        parts = {(p["x"], p["y"]): p for number in under.tolist() for p in tiles[number].parts}
        return cls(x, y, right - x, bottom - y, list(parts.values()))

    @classmethod
    def whole(cls, tiles: Sequence["Window"]) -> Self:
        """All of one image's tiles as one window."""
        if len(tiles) == 1:  # the usual case for a camera's frame
            return cls(tiles[0].x, tiles[0].y, tiles[0].width, tiles[0].height, tiles[0].parts)
        grid = xyxy_of(tiles)
        return cls.stitched(np.concatenate([grid[:, :2].min(0), grid[:, 2:].max(0)]), tiles)

    @property
    def xyxy(self) -> np.ndarray:
        """The corners, (4,)."""
        return xyxy_of([self])[0]

    @property
    def rectangle(self) -> Rectangle:
        """The position and size, as tables store them."""
        return Rectangle(x=self.x, y=self.y, width=self.width, height=self.height)


@dataclass(frozen=True)
class View:
    """One input to a model: the pixels of a tile, a crop or a whole image, and where they lie."""

    xyxy: np.ndarray
    planes: Planes | None  # None where a scan equals its template, which needs no model
    uncovered: bool = False  # whether some of the rectangle lies outside the scan


@dataclass(frozen=True)
class PreparedImage:
    """An image as a model's input: views, and their map to the raw image. Iterate `views` once."""

    views: Iterable[View]
    warp: Warp  # from the pixels of the views to those of the raw image
    size: tuple[int, int]  # width and height of the raw image
    template: ImageSource | None = None  # the picture that `warp` maps from, at its own scale


def xyxy_of(windows: Sequence[Window]) -> np.ndarray:
    """The corners of each window, (n, 4), in whole pixels."""
    return np.array([[w.x, w.y, w.x + w.width, w.y + w.height] for w in windows])

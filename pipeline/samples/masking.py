"""Hides from training the regions that the labels mark as difficult, crowd or ignored.

The regions are listed in a window's `parts`, and `TileStore` blanks them as it reads the pixels.
So no model and no synthesis needs to know of them.
"""

from dataclasses import replace

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.tiles.windows import Window


def rectangles_to_mask(regions: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Whole-pixel rectangles, (n, 4), that cover `regions` but leave the labelled `boxes` clear."""
    rectangles = _rounded_outwards(regions)
    for hole in _rounded_outwards(boxes[np.unique(geometry.overlapping(boxes, regions)[0])]):
        is_cut = geometry.areas(geometry.intersection(rectangles, hole)) > 0
        x1, y1, x2, y2 = rectangles[is_cut].T
        left, top, right, bottom = geometry.intersection(rectangles[is_cut], hole).T
        above, below = (x1, y1, x2, top), (x1, bottom, x2, y2)
        beside = (x1, top, left, bottom), (right, top, x2, bottom)
        pieces = np.concatenate([np.column_stack(piece) for piece in (above, below, *beside)])
        rectangles = np.concatenate([rectangles[~is_cut], pieces[geometry.areas(pieces) > 0]])
    return rectangles


def masked(tile: Window, rectangles: np.ndarray) -> Window:
    """A copy of `tile` whose parts list under `masked` the xyxy `rectangles` that overlap it."""
    touching = rectangles[geometry.areas(geometry.intersection(rectangles, tile.xyxy)) > 0]
    if not len(touching):
        return tile
    return replace(tile, parts=[{**part, "masked": touching.tolist()} for part in tile.parts])


def _rounded_outwards(boxes: np.ndarray) -> np.ndarray:
    return np.column_stack([np.floor(boxes[:, :2]), np.ceil(boxes[:, 2:])]).astype(int)

"""Pictures of single errors: the scan beside its template."""

from collections.abc import Sequence

import cv2
import numpy as np

from pipeline import boxes as geometry
from pipeline.scans.shards import TileStore
from pipeline.scans.warp import Warp
from pipeline.selection import corners_of, grid_of, window_of

_SIDE = 168
MISSED, FALSE_CALL = (0, 140, 255), (200, 40, 200)  # blue, green, red


def error_picture(
    box: dict, colour: tuple[int, int, int], tiles: Sequence[dict], warp: Warp, store: TileStore
) -> bytes:
    """A PNG of the surroundings of `box`, which is in raw-image pixels."""
    corners = warp.boxes_to_template(corners_of([box]))[0]
    side = min(max(int(geometry.sizes(corners).max() * 1.6), 84), *warp.size)
    corner = np.clip(geometry.centres(corners) - side / 2, 0, np.array(warp.size) - side).astype(
        int
    )
    pair = store.read_pair(
        window_of(np.concatenate([corner, corner + side]), tiles, grid_of(tiles))
    )
    x1, y1, x2, y2 = (
        (geometry.shifted(corners, *-corner) * _SIDE / side).round().astype(int).tolist()
    )
    panels = []
    for pixels in pair:
        panel = cv2.cvtColor(
            cv2.resize(pixels, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA), cv2.COLOR_GRAY2BGR
        )
        panels.append(cv2.rectangle(panel, (x1, y1), (x2, y2), colour, 2))
    gap = np.full((_SIDE, 4, 3), 150, np.uint8)
    return cv2.imencode(".png", np.hstack([panels[0], gap, panels[1]]))[1].tobytes()

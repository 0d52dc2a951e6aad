"""Pictures of single errors: the place, beside the same place in the template if there is one."""

from collections.abc import Sequence

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.boxes import corners_of
from aoi.pipeline.rows import BoxColumns
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.scans.warp import Warp
from aoi.pipeline.scans.windows import Window

_WIDTH, _GAP = 340, 4
MISSED, FALSE_CALL = (0, 140, 255), (200, 40, 200)  # blue, green, red


def error_picture(
    box: BoxColumns,
    colour: tuple[int, int, int],
    tiles: Sequence[Window],
    warp: Warp,
    store: TileStore,
) -> bytes:
    """A PNG of the surroundings of `box`, which is in raw-image pixels."""
    corners = warp.boxes_to_template(corners_of([box]))[0]
    side = min(max(int(geometry.sizes(corners).max() * 1.6), 84), *warp.size)
    corner = np.clip(geometry.centres(corners) - side / 2, 0, np.array(warp.size) - side).astype(
        int
    )
    planes = store.read_window(Window.stitched(np.concatenate([corner, corner + side]), tiles))
    shown = (_WIDTH + _GAP) // len(planes) - _GAP
    x1, y1, x2, y2 = (
        (geometry.shifted(corners, *-corner) * shown / side).round().astype(int).tolist()
    )
    panels = []
    for pixels in planes:
        panel = cv2.resize(pixels, (shown, shown), interpolation=cv2.INTER_AREA)
        panel = cv2.cvtColor(panel, cv2.COLOR_GRAY2BGR) if panel.ndim == 2 else panel
        panels += [
            cv2.rectangle(panel, (x1, y1), (x2, y2), colour, 2),
            np.full((shown, _GAP, 3), 150, np.uint8),
        ]
    return png(np.hstack(panels[:-1]))


def png(pixels: np.ndarray) -> bytes:
    """Encode grey or BGR pixels."""
    return cv2.imencode(".png", pixels)[1].tobytes()

"""Measures calls in millimetres. A call's box has a margin, so the change within it counts."""

from dataclasses import replace

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.result import Result
from aoi.pipeline.tasks.defects.copper.flaw import boxes_of
from aoi.pipeline.tasks.defects.pixels.difference import hairlines, without_hairlines
from aoi.pipeline.tasks.defects.preparation import PreparedScan
from aoi.pipeline.tiles.windows import Planes


def boxes_of_change(pair: Planes) -> np.ndarray:
    """The (n, 4) boxes of the blobs in which a tile has the other tone than its template."""
    scan, template = ((plane > 127) * np.uint8(255) for plane in pair)
    return boxes_of(without_hairlines(scan ^ template) | hairlines(scan, template))[0]


def with_sizes(result: Result, scan: PreparedScan, changes: np.ndarray) -> Result:
    """Give each call the size of the largest of `changes` in it, if the scan's scale is known."""
    if not (scan.pixels_per_mm and result.detections):
        return result
    calls, boxes = [], np.array([call.box for call in result.detections])
    for call, box in zip(result.detections, scan.warp.boxes_to_template(boxes)):
        within = geometry.intersection(changes, box)
        areas = geometry.areas(within)
        width, height = geometry.sizes(within[areas.argmax()] if areas.any() else box)
        size = round(width / scan.pixels_per_mm, 2), round(height / scan.pixels_per_mm, 2)
        calls.append(replace(call, size_mm=(float(size[0]), float(size[1]))))
    return replace(result, detections=tuple(calls))

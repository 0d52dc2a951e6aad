"""Gives calls the names of the parts that they lie on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.result import Detection

_LEAST_SHARED = 0.3  # of the smaller box; set by hand


def named_after(call: Detection, part: Detection) -> Detection:
    """`call` with the designator, value and package of `part`."""
    return replace(call, name=part.name, value=part.value, package=part.package)


def named_by_place(calls: Sequence[Detection], parts: Sequence[Detection]) -> tuple[Detection, ...]:
    """Each call, named after the part whose box is most like its own, if it lies on any."""
    boxes, named = boxes_of(parts), []
    for call, box in zip(calls, boxes_of(calls)):
        shared = geometry.areas(geometry.intersection(boxes, box))
        is_on = shared > _LEAST_SHARED * np.minimum(geometry.areas(boxes), geometry.areas(box))
        best = (geometry.iou(boxes, box) * is_on).argmax() if is_on.any() else None
        named.append(call if best is None else named_after(call, parts[best]))
    return tuple(named)


def boxes_of(detections: Sequence[Detection]) -> np.ndarray:
    """Their corners, (n, 4)."""
    return np.array([each.box for each in detections], float).reshape(-1, 4)

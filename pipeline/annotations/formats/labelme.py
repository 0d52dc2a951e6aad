"""LabelMe JSON: a file for each image, with shapes as points in pixels."""

import math
from collections.abc import Iterator

from aoi.pipeline.annotations.documents import (
    Document,
    Entry,
    bounding_box,
    ellipse_box,
    says_clean,
    stated_size,
)
from aoi.pipeline.boxes import Box
from aoi.pipeline.rows import JsonObject

SUFFIXES = ("json",)


def recognises(document: Document) -> bool:
    """Whether the JSON has LabelMe's list `shapes`."""
    return isinstance(document.content, dict) and "shapes" in document.content


def read(document: Document) -> Iterator[Entry]:
    """Yield the file's one entry, unless it has no shape and a flag that is not clean."""
    content = document.content
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    names = [document.stem, content.get("imagePath") or ""]
    flags = [flag for flag, is_set in (content.get("flags") or {}).items() if is_set]
    if content["shapes"] or says_clean(flags):
        yield Entry(names, [_box(shape) for shape in content["shapes"]], size)


def _box(shape: JsonObject) -> Box:
    label, kind, points = str(shape["label"]), shape.get("shape_type"), shape["points"]
    if kind == "circle":  # its centre, then a point on its rim
        radius = math.dist(*points)
        return ellipse_box(label, points[0], radius, radius, 0)
    return bounding_box(label, points)

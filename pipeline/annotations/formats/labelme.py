"""LabelMe JSON: a file for each image, with shapes as points in pixels."""

import math
from collections.abc import Iterator

from aoi.pipeline.annotations.documents import (
    Document,
    Entry,
    Shape,
    ellipse,
    enclose,
    says_clean,
    stated_size,
)

SUFFIXES = ("json",)


def recognises(document: Document) -> bool:
    return isinstance(document.content, dict) and "shapes" in document.content


def read(document: Document) -> Iterator[Entry]:
    content = document.content
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    names = [document.stem, content.get("imagePath") or ""]
    flags = [flag for flag, is_set in (content.get("flags") or {}).items() if is_set]
    if content["shapes"] or says_clean(flags):
        yield Entry(names, [_shape(shape) for shape in content["shapes"]], size)


def _shape(shape: dict) -> Shape:
    label, kind, points = str(shape["label"]), shape.get("shape_type"), shape["points"]
    if kind == "circle":  # its centre, then a point on its rim
        radius = math.dist(*points)
        return ellipse(label, points[0], radius, radius, 0)
    return enclose(label, points)

"""LabelMe JSON: a file for each image, with shapes as points in pixels."""

import math
from collections.abc import Iterator

from pipeline.annotations.documents import Document, Entry, Shape, ellipse, enclose, stated_size
from pipeline.errors import InputError

SUFFIXES = ("json",)


def recognises(document: Document) -> bool:
    return isinstance(document.content, dict) and "shapes" in document.content


def read(document: Document) -> Iterator[Entry]:
    content = document.content
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    names = [document.stem, content.get("imagePath") or ""]
    yield Entry(names, [_shape(shape) for shape in content["shapes"]], size)


def _shape(shape: dict) -> Shape:
    label, kind, points = str(shape["label"]), shape.get("shape_type"), shape["points"]
    if kind == "circle":  # its centre, then a point on its rim
        radius = math.dist(*points)
        return ellipse(label, points[0], radius, radius, 0)
    if kind in ("point", "points"):
        raise InputError(f"has a {kind} shape, which gives no box")
    return enclose(label, points)

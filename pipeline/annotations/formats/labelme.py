"""LabelMe JSON: a file for each image, with shapes as points in pixels."""

import math
from collections.abc import Iterator
from functools import partial

from aoi.pipeline.annotations.documents import (
    Document,
    Entry,
    is_flagged,
    refuse_scores,
    stated_size,
)
from aoi.pipeline.annotations.shapes import (
    Shape,
    bounding_box,
    ellipse_box,
    line_box,
    merge_groups,
    read_shape,
)
from aoi.pipeline.schema.rows import JsonObject

SUFFIXES = ("json",)
_BACKGROUND = "_background_"  # LabelMe's name for what is no object


def recognises(document: Document) -> bool:
    """Whether the JSON has LabelMe's list `shapes`."""
    return isinstance(document.content, dict) and "shapes" in document.content


def read(document: Document) -> Iterator[Entry]:
    """Yield the file's one entry. The shapes of one class with one `group_id` are one object."""
    content = document.content
    refuse_scores(shape.get("score") for shape in content["shapes"])
    shapes = merge_groups(
        (read_shape(str(shape.get("label", "")), partial(_shape, shape)), shape.get("group_id"))
        for shape in content["shapes"]
        if shape.get("label") != _BACKGROUND
    )
    size = stated_size(content.get("imageWidth"), content.get("imageHeight"))
    tags = [flag for flag, is_set in (content.get("flags") or {}).items() if is_set]
    yield Entry([document.stem, content.get("imagePath") or ""], shapes, size, tags=tags)


def _shape(shape: JsonObject) -> Shape:
    label, kind, points = str(shape["label"]), shape.get("shape_type"), shape["points"]
    if kind == "circle":  # its centre, then a point on its rim
        radius = math.dist(*points)
        box = ellipse_box(label, points[0], radius, radius, 0)
    elif kind in ("line", "linestrip"):
        box = line_box(label, points)
    else:
        box = bounding_box(label, points)._replace(may_overhang=kind != "rectangle")
    flags = [("difficult", shape.get("difficult")), *(shape.get("flags") or {}).items()]
    return box._replace(ignored=is_flagged(flags))

"""CVAT for images 1.1: one XML file, pixels from 0, shapes turned clockwise about their centre."""

from collections.abc import Iterator
from functools import partial
from xml.etree.ElementTree import Element

from aoi.pipeline.annotations.documents import Document, Entry, is_flagged, stated_size, verdict_of
from aoi.pipeline.annotations.shapes import (
    Shape,
    bounding_box,
    ellipse_box,
    line_box,
    merge_groups,
    read_shape,
    rotated_box,
)
from aoi.pipeline.system.errors import InputError

SUFFIXES = ("xml",)
MAYBE_UNOPENED = (
    "has no box, but CVAT writes that for an image that nobody opened too, so it is left "
    "unlabelled; if all were looked at, name this file or its folder under annotate.finished"
)
_CORNERS = ("tl", "tr", "bl", "br")  # of each of a cuboid's two faces


def recognises(document: Document) -> bool:
    """Whether the XML's root is <annotations>."""
    return document.content.tag == "annotations"


def read(document: Document) -> Iterator[Entry]:
    """Yield an entry for each image. The shapes of one class in one group are one object."""
    if document.content.find("track") is not None:
        raise InputError("is CVAT's video format; export it as `CVAT for images`")
    for image in document.content.findall("image"):
        shapes = merge_groups(
            (read_shape(part.get("label", ""), partial(_shape, part)), _group(part))
            for part in image
            if part.tag != "tag" and part.get("outside") != "1"
        )
        name, size = image.attrib["name"], stated_size(image.get("width"), image.get("height"))
        tags = [word for tag in image.findall("tag") for word in _words(tag)]
        names = [f"{image.get('subset', '.')}/{name}", name]
        yield Entry(names, shapes, size, tags=tags, maybe_unopened=MAYBE_UNOPENED)


def _group(part: Element) -> str | None:
    return None if part.get("group_id") == "0" else part.get("group_id")


def _words(tag: Element) -> list[str]:
    """A tag's label, or the verdict in its attribute, as in the tag `quality` set to `OK`."""
    values = [(attribute.text or "").strip() for attribute in tag.findall("attribute")]
    label = tag.get("label", "")
    verdicts = [value for value in (label, *values) if verdict_of([value])]
    return verdicts or [label]


def _shape(part: Element) -> Shape:
    attributes = [(each.get("name", ""), each.text) for each in part.findall("attribute")]
    return _box(part)._replace(ignored=True) if is_flagged(attributes) else _box(part)


def _box(part: Element) -> Shape:
    def numbers(*names: str) -> list[float]:
        return [float(part.attrib[name]) for name in names]

    label, rotation = part.attrib["label"], float(part.get("rotation", 0))
    if part.tag == "box":
        x1, y1, x2, y2 = numbers("xtl", "ytl", "xbr", "ybr")
        return rotated_box(label, x1, y1, x2, y2, rotation)
    if part.tag == "ellipse":
        x, y, rx, ry = numbers("cx", "cy", "rx", "ry")
        return ellipse_box(label, (x, y), rx, ry, rotation)
    if part.tag == "mask":
        x, y, width, height = numbers("left", "top", "width", "height")
        return Shape(label, x, y, x + width, y + height)
    if part.tag == "polyline":
        return line_box(label, _points(part))
    if part.tag in ("polygon", "points"):
        return bounding_box(label, _points(part))
    if part.tag == "skeleton":
        seen = [joint for joint in part.findall("points") if joint.get("outside") != "1"]
        return bounding_box(label, [point for joint in seen for point in _points(joint)])
    if part.tag == "cuboid":
        corners = [f"{x}{corner}{face}" for face in "12" for corner in _CORNERS for x in "xy"]
        flat = numbers(*corners)
        return bounding_box(label, zip(flat[::2], flat[1::2]))
    raise InputError(f"is a {part.tag}, which gives no box")


def _points(part: Element) -> list[list[float]]:
    points = part.attrib["points"].split(";")
    return [[float(value) for value in point.split(",")] for point in points]

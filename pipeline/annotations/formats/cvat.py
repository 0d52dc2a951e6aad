"""CVAT for images 1.1: one XML file, pixels from 0, shapes turned clockwise about their centre."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element

from aoi.pipeline.annotations.documents import (
    Document,
    Entry,
    bounding_box,
    ellipse_box,
    rotated_box,
    says_clean,
    stated_size,
)
from aoi.pipeline.boxes import Box
from aoi.pipeline.errors import InputError

SUFFIXES = ("xml",)


def recognises(document: Document) -> bool:
    """Whether the XML's root is <annotations>."""
    return document.content.tag == "annotations"


def read(document: Document) -> Iterator[Entry]:
    """Yield an entry for each image, unless it has no shape and a tag that is not clean."""
    if document.content.find("track") is not None:
        raise InputError("is CVAT's video format; export it as `CVAT for images`")
    for image in document.content.findall("image"):
        boxes = [_box(part) for part in image if part.tag != "tag"]
        size = stated_size(image.get("width"), image.get("height"))
        if boxes or says_clean(tag.get("label", "") for tag in image.findall("tag")):
            name = image.attrib["name"]
            yield Entry([f"{image.get('subset', '.')}/{name}", name], boxes, size)


def _box(part: Element) -> Box:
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
        return Box(label, x, y, x + width, y + height)
    if part.tag in ("polygon", "polyline", "points"):
        points = part.attrib["points"].split(";")
        return bounding_box(
            label, [[float(value) for value in point.split(",")] for point in points]
        )
    raise InputError(f"has a {part.tag} shape, which gives no box")

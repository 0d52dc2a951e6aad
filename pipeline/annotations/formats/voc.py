"""Pascal VOC: an XML file for each image. The first pixel is 1, and both edges are inside."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from xml.etree import ElementTree

from aoi.pipeline.annotations.documents import (
    Document,
    Entry,
    is_flagged,
    refuse_scores,
    stated_size,
)
from aoi.pipeline.annotations.formats.cvat import MAYBE_UNOPENED
from aoi.pipeline.annotations.pictures import (
    SCORE_DIGITS,
    Picture,
    by_split,
    format_number,
    with_ignore_class,
)
from aoi.pipeline.annotations.shapes import Shape, bounding_box, read_shape, rotated_box
from aoi.pipeline.system.errors import InputError

SUFFIXES = ("xml",)
IMAGE_FOLDER = "JPEGImages"
_EDGES = ("xmin", "ymin", "xmax", "ymax")


def recognises(document: Document) -> bool:
    """Whether the XML's root is <annotation>."""
    return document.content.tag == "annotation"


def read(document: Document) -> Iterator[Entry]:
    """Yield the file's one entry. `annotate.voc_origin` says whether pixels count from 1."""
    root, origin = document.content, document.params.voc_origin
    things = root.findall("object")
    refuse_scores(thing.findtext("score") or thing.findtext("confidence") for thing in things)
    shapes = []
    for thing in things:
        label = (thing.findtext("name") or "").strip()
        shapes.append(read_shape(label, partial(_shape, thing, label, origin)))
    size = root.find("size")
    stated = None if size is None else stated_size(size.findtext("width"), size.findtext("height"))
    # The file's own name comes first: <filename> goes stale when images are renamed.
    name, folder = root.findtext("filename") or "", root.findtext("folder")
    names = [document.stem, name, f"../{folder}/{name}" if folder else ""]
    yield Entry(
        names, shapes, stated, maybe_unopened=MAYBE_UNOPENED if _is_from_cvat(root) else None
    )


def _is_from_cvat(root: ElementTree.Element) -> bool:
    """Whether <source> is as CVAT's exporter, Datumaro, writes it in VOC or LabelMe XML."""
    source = {part.tag: part.text for part in root.iterfind("source/*")}
    unknown = dict.fromkeys(("database", "annotation", "image"), "Unknown")
    return source == unknown or source.get("sourceAnnotation") == "Datumaro"


def _shape(thing: ElementTree.Element, label: str, origin: int) -> Shape:
    if not label:
        raise InputError("lacks its name")
    attributes = {}
    if (extras := thing.find("attributes")) is not None:  # as CVAT writes them
        attributes = {each.findtext("name", ""): each.findtext("value") for each in extras}
    box = thing.find("bndbox")
    if (turned := thing.find("robndbox")) is not None:  # roLabelImg's, turned in radians
        x, y, width, height, angle = _numbers(turned, ("cx", "cy", "w", "h", "angle"))
        corners = x - width / 2, y - height / 2, x + width / 2, y + height / 2
        shape = rotated_box(label, *corners, math.degrees(angle))
    elif box is not None:
        x1, y1, x2, y2 = _numbers(box, _EDGES)
        # Subtract the origin from the smaller coordinate, even if the corners are swapped.
        x1, x2 = (x1 - origin, x2) if x1 <= x2 else (x1, x2 - origin)
        y1, y2 = (y1 - origin, y2) if y1 <= y2 else (y1, y2 - origin)
        shape = rotated_box(label, x1, y1, x2, y2, float(attributes.get("rotation") or 0))
    elif (polygon := thing.find("polygon")) is not None:  # x1, y1, x2, y2 and so on
        points = [(f"x{n}", f"y{n}") for n in range(1, len(polygon) // 2 + 1)]
        shape = bounding_box(label, [_numbers(polygon, point) for point in points])
    else:
        raise InputError("lacks a bndbox")
    difficult = thing.findtext("difficult", "0")
    if (difficult != "0" or attributes) and is_flagged(
        [("difficult", difficult), *attributes.items()]
    ):
        return shape._replace(ignored=True)
    return shape


def _numbers(parent: ElementTree.Element, tags: Sequence[str]) -> list[float]:
    """The numbers in the children of those names, which may have decimal commas."""
    texts = [parent.findtext(tag, "") for tag in tags]
    if not all(texts):
        raise InputError(f"lacks {tags[texts.index('')]} in its {parent.tag}")
    return [float(text.replace(",", ".")) for text in texts]


def write(pictures: Sequence[Picture], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and text of an XML file for each picture, and of a list for each split."""

    def add(parent: ElementTree.Element, tag: str, **children: object) -> ElementTree.Element:
        element = ElementTree.SubElement(parent, tag)
        for name, value in children.items():
            ElementTree.SubElement(element, name).text = str(value)
        return element

    for picture in pictures:
        root = ElementTree.Element("annotation")
        add(root, "filename").text = picture.name
        add(root, "size", width=picture.width, height=picture.height)
        for (label, x1, y1, x2, y2), score, is_ignored in picture.shapes:
            thing = add(root, "object", name=label, truncated=0, difficult=int(is_ignored))
            edges = (min(x1 + 1, x2), min(y1 + 1, y2), x2, y2)
            add(thing, "bndbox", **dict(zip(_EDGES, map(format_number, edges))))
            if score is not None:
                add(thing, "score").text = format_number(score, SCORE_DIGITS)
        ElementTree.indent(root)
        yield f"Annotations/{picture.stem}.xml", ElementTree.tostring(root, "unicode") + "\n"
    for split, members in by_split(pictures).items():
        yield f"ImageSets/Main/{split}.txt", "".join(f"{p.stem}\n" for p in members)
    # Without it, CVAT takes the classes for Pascal VOC's own twenty.
    yield "labelmap.txt", "".join(f"{name}:::\n" for name in with_ignore_class(classes, pictures))

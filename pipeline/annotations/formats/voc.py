"""Pascal VOC: an XML file for each image. The first pixel is 1, and both edges are inside."""

from collections.abc import Iterator, Sequence
from xml.etree import ElementTree

from aoi.pipeline.annotations.documents import (
    Document,
    Entry,
    refuse_scores,
    rotated_box,
    stated_size,
)
from aoi.pipeline.annotations.pictures import SCORE_DIGITS, Picture, by_split, format_number
from aoi.pipeline.boxes import Box
from aoi.pipeline.errors import InputError

SUFFIXES = ("xml",)
IMAGE_FOLDER = "JPEGImages"
_EDGES = ("xmin", "ymin", "xmax", "ymax")


def recognises(document: Document) -> bool:
    """Whether the XML's root is <annotation>."""
    return document.content.tag == "annotation"


def read(document: Document) -> Iterator[Entry]:
    """Yield the file's one entry. `annotate.voc_origin` says whether pixels count from 1."""
    root, origin = document.content, document.params.voc_origin
    boxes: list[Box] = []
    for nth, thing in enumerate(root.findall("object"), 1):
        box, name = thing.find("bndbox"), (thing.findtext("name") or "").strip()
        edges = [] if box is None else list(map(box.findtext, _EDGES))
        if not name or not edges or not all(edges):
            raise InputError(f"object {nth} lacks its name, or a bndbox with all four edges")
        if score := thing.findtext("score"):
            refuse_scores([score])
        try:
            x1, y1, x2, y2 = map(float, edges)
        except ValueError:  # perhaps a decimal comma
            x1, y1, x2, y2 = (float(edge.replace(",", ".")) for edge in edges)
        # The origin moves the lower edge, wherever a swap has put it.
        x1, x2 = (x1 - origin, x2) if x1 <= x2 else (x1, x2 - origin)
        y1, y2 = (y1 - origin, y2) if y1 <= y2 else (y1, y2 - origin)
        extras, rotation = thing.find("attributes"), None
        if extras is not None:
            rotation = extras.findtext("attribute[name='rotation']/value")
        boxes.append(rotated_box(name, x1, y1, x2, y2, float(rotation or 0)))
    size = root.find("size")
    stated = None if size is None else stated_size(size.findtext("width"), size.findtext("height"))
    # The file's own name comes first: <filename> goes stale when images are renamed.
    name, folder = root.findtext("filename") or "", root.findtext("folder")
    yield Entry([document.stem, name, f"../{folder}/{name}" if folder else ""], boxes, stated)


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
        for (label, x1, y1, x2, y2), score in picture.boxes_with_scores:
            thing = add(root, "object", name=label, truncated=0, difficult=0)
            edges = (min(x1 + 1, x2), min(y1 + 1, y2), x2, y2)
            add(thing, "bndbox", **dict(zip(_EDGES, map(format_number, edges))))
            if score is not None:
                add(thing, "score").text = format_number(score, SCORE_DIGITS)
        ElementTree.indent(root)
        yield f"Annotations/{picture.stem}.xml", ElementTree.tostring(root, "unicode") + "\n"
    for split, members in by_split(pictures).items():
        yield f"ImageSets/Main/{split}.txt", "".join(f"{p.stem}\n" for p in members)

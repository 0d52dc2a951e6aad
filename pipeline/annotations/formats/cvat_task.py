"""Writes a task for CVAT, as `CVAT for images 1.1`. The module `cvat` reads it."""

import json
from collections.abc import Iterator, Sequence
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from aoi.pipeline.annotations.pictures import Picture, format_number
from aoi.pipeline.annotations.prelabels import MARKERS, unchecked_marker

IMAGE_FOLDER = "images"
_EDGES = ("xtl", "ytl", "xbr", "ybr")


def write(pictures: Sequence[Picture], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and text of annotations.xml, and of labels.json for CVAT's raw label editor.

    A picture whose boxes are predictions gets the marker `aoi-unchecked`.
    """
    root, labels = Element("annotations"), [*classes, *MARKERS]
    SubElement(root, "version").text = "1.1"
    task = SubElement(SubElement(root, "meta"), "task")
    for key, value in {"id": 0, "size": len(pictures), "mode": "annotation"}.items():
        SubElement(task, key).text = str(value)
    declared = SubElement(task, "labels")
    for name in labels:
        label = SubElement(declared, "label")
        SubElement(label, "name").text = name
        SubElement(label, "type").text = "any"
        SubElement(label, "attributes")
    for number, picture in enumerate(pictures):
        size = {"width": str(picture.width), "height": str(picture.height)}
        image = SubElement(root, "image", {"id": str(number), "name": picture.name, **size})
        boxes, source = picture.boxes, "manual"
        if picture.scores is not None:
            boxes, source = [*boxes, unchecked_marker(picture.width, picture.height)], "auto"
        for box in boxes:
            edges = dict(zip(_EDGES, map(format_number, box.xyxy)))
            SubElement(image, "box", edges, label=box.label, source=source, occluded="0")
    indent(root)
    yield "annotations.xml", tostring(root, "unicode", xml_declaration=False) + "\n"
    raw = [{"name": name, "type": "any", "attributes": []} for name in labels]
    yield "labels.json", json.dumps(raw, indent=2) + "\n"

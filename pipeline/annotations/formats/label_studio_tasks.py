"""Writes tasks for Label Studio, as its JSON. The module `label_studio` reads them."""

import json
from collections.abc import Iterator, Sequence
from urllib.parse import quote
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from aoi.pipeline.annotations.pictures import Picture
from aoi.pipeline.schema.rows import JsonObject

IMAGE_FOLDER = "images"
_LOCAL_FILES = "/data/local-files/?d="  # then a path within LOCAL_FILES_DOCUMENT_ROOT


def write(pictures: Sequence[Picture], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and text of tasks.json, and of the labelling interface label_config.xml.

    Labels become a task's annotation. Predictions stay predictions until a person submits them.
    """
    yield "tasks.json", json.dumps([_task(picture) for picture in pictures], indent=1) + "\n"
    view = Element("View")
    SubElement(view, "Image", name="image", value="$image", zoom="true", zoomControl="true")
    labels = SubElement(view, "RectangleLabels", name="label", toName="image", canRotate="false")
    for name in classes:
        SubElement(labels, "Label", value=name)
    indent(view)
    yield "label_config.xml", tostring(view, "unicode") + "\n"


def _task(picture: Picture) -> JsonObject:
    across, down = 100 / picture.width, 100 / picture.height
    result = [
        {
            "id": f"box{number}",
            "type": "rectanglelabels",
            "from_name": "label",
            "to_name": "image",
            "original_width": picture.width,
            "original_height": picture.height,
            "image_rotation": 0,
            "value": {
                "x": x1 * across,
                "y": y1 * down,
                "width": (x2 - x1) * across,
                "height": (y2 - y1) * down,
                "rotation": 0,
                "rectanglelabels": [label],
            },
            **({} if score is None else {"score": score}),
        }
        for number, ((label, x1, y1, x2, y2), score) in enumerate(picture.boxes_with_scores)
    ]
    data = {"image": _LOCAL_FILES + quote(f"{IMAGE_FOLDER}/{picture.name}")}
    if picture.scores is None:
        return {"data": data, "annotations": [{"result": result}]}
    score = max(picture.scores, default=0)
    return {
        "data": data,
        "predictions": [{"model_version": "aoi", "score": score, "result": result}],
    }

"""COCO JSON: `bbox` is x, y, width, height from 0. A listed image with no annotation is clean."""

import json
from collections.abc import Iterator, Sequence

from aoi.pipeline import files
from aoi.pipeline.annotations.documents import (
    Document,
    Entry,
    bounding_box,
    refuse_scores,
    rotated_box,
    stated_size,
)
from aoi.pipeline.annotations.pictures import Picture, exported_name
from aoi.pipeline.boxes import Box
from aoi.pipeline.errors import InputError
from aoi.pipeline.rows import JsonObject

SUFFIXES = ("json",)
IMAGE_FOLDER = "images"


def recognises(document: Document) -> bool:
    """Whether the JSON has COCO's lists `images` and `annotations`."""
    content = document.content
    return isinstance(content, dict) and "images" in content and "annotations" in content


def read(document: Document) -> Iterator[Entry]:
    """Yield an entry for each listed image. With no `bbox`, the polygon gives the box."""
    content = document.content
    names = {str(category["id"]): str(category["name"]) for category in content["categories"]}
    boxes: dict[str, list[Box]] = {str(image["id"]): [] for image in content["images"]}
    if len(boxes) < len(content["images"]) or len(names) < len(content["categories"]):
        raise InputError("gives one id to two images or two categories")
    refuse_scores(annotation.get("score") for annotation in content["annotations"])
    for annotation in content["annotations"]:
        image, category = str(annotation["image_id"]), str(annotation["category_id"])
        if image not in boxes or category not in names:
            unknown = f"image_id {image}" if image not in boxes else f"category_id {category}"
            document.problem(None, f"annotation {annotation.get('id')} has an unknown {unknown}")
        elif annotation.get("bbox"):
            x, y, width, height = map(float, annotation["bbox"])
            rotation = float((annotation.get("attributes") or {}).get("rotation") or 0)
            boxes[image].append(rotated_box(names[category], x, y, x + width, y + height, rotation))
        else:
            flat = [value for outline in annotation["segmentation"] for value in outline]
            boxes[image].append(bounding_box(names[category], zip(flat[::2], flat[1::2])))
    for image in content["images"]:
        size = stated_size(image.get("width"), image.get("height"))
        yield Entry([image["file_name"]], boxes[str(image["id"])], size)


def image_id(path: str) -> int:
    """An image's id in an export: a hash of its path, of 48 bits so that JavaScript reads it.

    It is the same in every export, so results that name it can be scored without that export.
    """
    return int(files.hash_values(exported_name(path))[:12], 16)


def write(pictures: Sequence[Picture], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and text of annotations.json. Categories are numbered from 1."""
    images: list[JsonObject] = []
    annotations: list[JsonObject] = []
    for picture in pictures:
        size = {"width": picture.width, "height": picture.height}
        images.append({"id": image_id(picture.name), "file_name": picture.name, **size})
        for (label, x1, y1, x2, y2), score in picture.boxes_with_scores:
            annotation = {
                "id": len(annotations) + 1,
                "image_id": images[-1]["id"],
                "category_id": classes.index(label) + 1,
                "bbox": [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)],
                "area": round((x2 - x1) * (y2 - y1), 3),
                "iscrowd": 0,
            }
            annotations.append(annotation if score is None else annotation | {"score": score})
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    yield "annotations.json", json.dumps({"info": {}, "licenses": [], **content})

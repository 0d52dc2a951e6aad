"""COCO JSON: `bbox` is x, y, width, height from 0. A listed image with no annotation is clean,
unless CVAT or Label Studio wrote the file.
"""

import json
from collections.abc import Iterator, Sequence
from functools import partial

from aoi.pipeline.annotations.documents import (
    Document,
    Entry,
    is_flagged,
    refuse_scores,
    stated_size,
)
from aoi.pipeline.annotations.formats import cvat, label_studio
from aoi.pipeline.annotations.pictures import Picture, exported_name, with_ignore_class
from aoi.pipeline.annotations.run_lengths import coco_mask_box
from aoi.pipeline.annotations.shapes import Shape, as_shares, bounding_box, read_shape, rotated_box
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError

SUFFIXES = ("json",)
IMAGE_FOLDER = "images"
_NOT_BOXES = frozenset(("caption", "segments_info"))  # keys in COCO's other kinds of file
_CVAT_LICENSES = [{"name": "", "id": 0, "url": ""}]  # as Datumaro, its exporter, writes them


def recognises(document: Document) -> bool:
    """Whether the JSON has COCO's lists `images` and `annotations`, and is about objects."""
    content = document.content
    if not (isinstance(content, dict) and "images" in content and "annotations" in content):
        return False
    first = content["annotations"][:1] if isinstance(content["annotations"], list) else []
    return not any(isinstance(each, dict) and _NOT_BOXES & each.keys() for each in first)


def read(document: Document) -> Iterator[Entry]:
    """Yield an entry for each listed image. With no `bbox`, the polygon or mask gives the box."""
    content = document.content
    images = {str(image["id"]): image for image in content["images"]}
    names = {str(category["id"]): str(category["name"]) for category in content["categories"]}
    if len(images) < len(content["images"]) or len(names) < len(content["categories"]):
        raise InputError("gives one id to two images or two categories")
    refuse_scores(annotation.get("score") for annotation in content["annotations"])
    info = content.get("info")
    from_label_studio = isinstance(info, dict) and info.get("contributor") == "Label Studio"
    has_objects = not all(annotation.get("iscrowd") for annotation in content["annotations"])
    shapes: dict[str, list[Shape]] = {image: [] for image in images}
    for annotation in content["annotations"]:
        image = str(annotation.get("image_id"))
        label = names.get(str(annotation.get("category_id")))
        if image not in images:
            document.problem(
                None, f"annotation {annotation.get('id')} has an unknown image_id {image}"
            )
            continue
        shape = read_shape(label or "", partial(_shape, annotation, label, has_objects))
        if from_label_studio:
            shape = _of_label_studio(shape, annotation, images[image])
        shapes[image].append(shape)
    seen, maybe_unopened = (
        set(),
        cvat.MAYBE_UNOPENED if content.get("licenses") == _CVAT_LICENSES else None,
    )
    for key, image in images.items():
        name, size = image["file_name"], stated_size(image.get("width"), image.get("height"))
        if not from_label_studio:
            yield Entry([name], shapes[key], size, maybe_unopened=maybe_unopened)
        elif name not in seen:  # it lists an image again for each older annotation
            seen.add(name)
            yield Entry(
                [name],
                shapes[key],
                size,
                as_displayed=True,
                maybe_unopened=label_studio.MAYBE_UNOPENED,
            )


def _shape(annotation: JsonObject, label: str | None, has_objects: bool) -> Shape:
    if label is None:
        raise InputError(f"has an unknown category_id {annotation.get('category_id')}")
    attributes, outline = annotation.get("attributes") or {}, annotation.get("segmentation")
    is_mask = isinstance(outline, dict)
    if annotation.get("bbox"):
        x, y, width, height = map(float, annotation["bbox"])
        shape = rotated_box(
            label, x, y, x + width, y + height, float(attributes.get("rotation") or 0)
        )
        if outline and not is_mask:
            shape = shape._replace(may_overhang=True)
    elif isinstance(outline, dict):
        shape = coco_mask_box(label, outline["counts"], *map(int, outline["size"]))
    elif outline:
        flat = [value for polygon in outline for value in polygon]
        shape = bounding_box(label, zip(flat[::2], flat[1::2], strict=True))
    else:
        raise InputError("has neither a bbox nor a segmentation")
    # CVAT, which also writes `attributes`, sets iscrowd on every mask. So does any tool whose
    # file has nothing else.
    is_plain_mask = is_mask and ("attributes" in annotation or not has_objects)
    flags = ("ignore", "difficult") if is_plain_mask else ("ignore", "difficult", "iscrowd")
    marks = [(flag, annotation[flag]) for flag in flags if annotation.get(flag)]
    if (marks or attributes) and is_flagged([*marks, *attributes.items()]):
        return shape._replace(ignored=True)
    return shape


def _of_label_studio(shape: Shape, annotation: JsonObject, image: JsonObject) -> Shape:
    """Adjust a shape for the quirks of Label Studio's COCO export.

    Polygons are made relative, since it scales them by the size before the EXIF rotation. Any box
    may overhang the image, since it writes a rotated box as the upright one around it.
    """
    size = stated_size(image.get("width"), image.get("height"))
    if size and annotation.get("segmentation"):
        shape = as_shares(shape, *size)
    return shape._replace(may_overhang=True)


def image_id(path: str) -> int:
    """An image's id in an export: a hash of its path, of 48 bits so that JavaScript reads it.

    It is the same in every export, so results that name it can be scored without that export.
    """
    return int(files.hash_values(exported_name(path))[:12], 16)


def write(pictures: Sequence[Picture], classes: Sequence[str]) -> Iterator[tuple[str, str]]:
    """Yield the path and text of annotations.json, and of the copy that CVAT looks for.

    Categories are numbered from 1.
    """
    classes = with_ignore_class(classes, pictures)
    images: list[JsonObject] = []
    annotations: list[JsonObject] = []
    for picture in pictures:
        size = {"width": picture.width, "height": picture.height}
        images.append({"id": image_id(picture.name), "file_name": picture.name, **size})
        for (label, x1, y1, x2, y2), score, is_ignored in picture.shapes:
            annotation = {
                "id": len(annotations) + 1,
                "image_id": images[-1]["id"],
                "category_id": classes.index(label) + 1,
                "bbox": [round(value, 3) for value in (x1, y1, x2 - x1, y2 - y1)],
                "area": round((x2 - x1) * (y2 - y1), 3),
                "iscrowd": int(is_ignored),
                "segmentation": [],
            }
            annotations.append(annotation if score is None else annotation | {"score": score})
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    content = {"images": images, "annotations": annotations, "categories": categories}
    text = json.dumps({"info": {}, "licenses": [], **content})
    yield "annotations.json", text
    yield "annotations/instances_default.json", text

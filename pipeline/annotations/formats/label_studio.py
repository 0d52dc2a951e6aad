"""Label Studio's JSON and JSON-MIN: percentages, and boxes turned about their top-left corner."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from aoi.pipeline.annotations.documents import Document, Entry, is_flagged, stated_size
from aoi.pipeline.annotations.run_lengths import brush_box
from aoi.pipeline.annotations.shapes import (
    Shape,
    as_shares,
    bounding_box,
    describe_malformed,
    ellipse_box,
    read_shape,
    rotate_points,
)
from aoi.pipeline.catalog.finder import path_in_url
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.system.errors import MALFORMED, InputError

SUFFIXES = ("json",)
# For Label Studio's COCO and YOLO exports, which write the same for a clean image as an unopened.
MAYBE_UNOPENED = (
    "has no box, but Label Studio writes that for a task that nobody opened too, so it is left "
    "unlabelled; export JSON, or give it the verdict good in manifest.csv"
)
_BOOKKEEPING = ("annotator", "created_at", "updated_at")
_TAG_KEYS = ("choices", "taxonomy", "text")


@dataclass(frozen=True)
class _LabelStudioTask:
    """A Label Studio task together with one of its annotations."""

    id: object
    images: dict[str, list[str]]  # by their key in the task's data; a gallery has several
    regions: list[JsonObject]
    tags: list[str]
    rank: tuple[bool, str, int]  # of a task's annotations, the highest counts


def recognises(document: Document) -> bool:
    """Whether the JSON is a Label Studio task, or a list that starts with one."""
    records = _records(document)
    return bool(records) and all(
        isinstance(first, dict) and ("data" in first or "annotation_id" in first)
        for first in records[:1]
    )


def read(document: Document) -> Iterator[Entry]:
    """Yield an entry for each image of a submitted task.

    Of several annotations, the one marked as ground truth counts, or else the latest.
    """
    tasks: dict[int | tuple[str, str], _LabelStudioTask] = {}
    for nth, record in enumerate(_records(document), 1):
        with _reporting(document, record.get("id", nth) if isinstance(record, dict) else nth):
            for task in _of_json(record) if "data" in record else _of_json_min(record):
                key = nth if task.id is None else (str(task.id), str(task.images))
                if key in tasks:
                    cause = f"task {task.id or nth} has several annotations; the latest is used, "
                    document.problem(None, cause + "unless one is ground truth", "warning")
                tasks[key] = max(task, tasks.get(key, task), key=lambda each: each.rank)
    owners = {key: _owners(task, document.is_template) for key, task in tasks.items()}
    drawn_on = {owner for task_owners in owners.values() for owner in task_owners}
    for key, task in tasks.items():
        with _reporting(document, task.id or key):
            yield from _entries(task, owners[key], drawn_on, document.is_template)


@contextmanager
def _reporting(document: Document, task_id: object) -> Iterator[None]:
    """Note what is wrong with one task, so that the others are still read."""
    try:
        yield
    except InputError as error:
        document.problem(None, f"task {task_id} {error}")
    except MALFORMED as error:
        document.problem(None, f"task {task_id} is malformed: {describe_malformed(error)}")


def _records(document: Document) -> list[Any]:
    return document.content if isinstance(document.content, list) else [document.content]


def _of_json(record: JsonObject) -> Iterator[_LabelStudioTask]:
    """Yield the task once for each annotation that a person submitted and did not skip."""
    for annotation in record.get("annotations") or record.get("completions") or []:
        if annotation.get("was_cancelled") or annotation.get("skipped"):
            continue
        # Skip the unreviewed output of the action `Create Annotations From Predictions`.
        if annotation.get("parent_prediction") and annotation.get("lead_time", 0) is None:
            continue
        regions: dict[object, JsonObject] = {}
        tags = []
        # With separate Rectangle and Labels tags, one region comes as two results.
        for nth, result in enumerate(annotation["result"]):
            value, key = result.get("value", {}), result.get("id", nth)
            if key in regions or _is_region(result | value):
                regions.setdefault(key, {}).update(result | value)
            else:
                tags += _words(value)
        images, rank = _images(record["data"]), _rank(annotation, "id")
        yield _LabelStudioTask(record.get("id"), images, list(regions.values()), tags, rank)


def _of_json_min(record: JsonObject) -> Iterator[_LabelStudioTask]:
    """A record of JSON-MIN is one annotation, with each result under the name of its tag."""
    if not record.get("annotation_id"):
        return
    images, regions, tags = _images(record), [], []
    for key, value in record.items():
        if key in images or key in _BOOKKEEPING:
            continue
        for result in value if isinstance(value, list) else [value]:
            if isinstance(result, dict) and _is_region(result):
                regions.append(result | {"to_name": key})
            elif isinstance(result, dict):
                tags += _words(result)
            elif isinstance(result, str):  # a choice, or the task's data: they look the same
                tags.append(result)
    yield _LabelStudioTask(record.get("id"), images, regions, tags, _rank(record, "annotation_id"))


def _rank(annotation: JsonObject, id_key: str) -> tuple[bool, str, int]:
    when = annotation.get("updated_at") or annotation.get("created_at") or ""
    number = annotation.get(id_key)
    return bool(annotation.get("ground_truth")), str(when), number if type(number) is int else 0


def _is_region(result: JsonObject) -> bool:
    return not {"x", "points", "rle", "vertices", "imageDataURL"}.isdisjoint(result)


def _words(value: JsonObject) -> list[str]:
    """The choices and text in a result. A taxonomy gives every word on each choice's path."""
    chosen = [choice for key in _TAG_KEYS for choice in _as_list(value.get(key, []))]
    return [str(word) for choice in chosen for word in _as_list(choice)]


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _images(data: JsonObject) -> dict[str, list[str]]:
    paths = {key: [path_in_url(item) for item in _as_list(value)] for key, value in data.items()}
    if images := {key: found for key, found in paths.items() if found and all(found)}:
        return images
    raise InputError("names no image in its data")


def _scans(task: _LabelStudioTask, is_template: Callable[[str], bool]) -> list[str]:
    """The keys of a task's images, without those of templates that are shown beside them."""
    if len(task.images) == 1:
        return [*task.images]
    return [key for key, paths in task.images.items() if not is_template(paths[0])]


def _owners(task: _LabelStudioTask, is_template: Callable[[str], bool]) -> list[str | None]:
    """For each region, the key of the image that it was drawn on; None if that does not show.

    `to_name` is the name of a tag in the labelling set-up, which is usually like the data's key.
    """
    scans = _scans(task, is_template)

    def owner(name: str) -> str | None:
        if len(scans) == 1 and (name not in task.images or name == "image"):
            return scans[0]
        alike = [key for key in task.images if name and (key in name or name in key)]
        return name if name in task.images else alike[0] if len(alike) == 1 else None

    return [owner(str(region.get("to_name", ""))) for region in task.regions]


def _entries(
    task: _LabelStudioTask,
    owners: list[str | None],
    drawn_on: set[str | None],
    is_template: Callable[[str], bool],
) -> Iterator[Entry]:
    """Yield an entry for each image of the task, except those shown only for reference.

    An image with no region counts as such if it is a template, or if it is one of several and its
    key is not in `drawn_on`, the keys that any task has a region on.
    """
    scans = _scans(task, is_template) or [*task.images]
    if None in owners:
        fault = f"in task {task.id} is on one of several images, and its to_name is none of "
        unplaced = Shape("", 0, 0, 0, 0, fault=fault + ", ".join(task.images))
        yield Entry(task.images[scans[0]][:1], [unplaced])
        return
    objects = {region.get("id") for region in task.regions}
    for key, paths in task.images.items():
        if key not in owners and (key not in scans or (len(scans) > 1 and key not in drawn_on)):
            continue
        pages: dict[object, list[JsonObject]] = {nth: [] for nth in range(len(paths))}
        for region, owner in zip(task.regions, owners):
            is_keypoint = "keypointlabels" in region and region.get("parentID", "") in objects
            if owner == key and not is_keypoint:
                pages[(region.get("item_index") or 0) if len(paths) > 1 else 0].append(region)
        for path, regions in zip(paths, pages.values()):
            shapes = [_named_shape(region, task.id) for region in regions]
            yield Entry([path], shapes, _size(regions[0]) if regions else None, tags=task.tags)


def _size(region: JsonObject) -> tuple[float, float] | None:
    return stated_size(region.get("original_width"), region.get("original_height"))


def _named_shape(region: JsonObject, task_id: object) -> Shape:
    named = (_as_list(value) for key, value in region.items() if key.endswith("labels") and value)
    labels = next(named, None) or _words(region)
    label = str(labels[0]) if len(labels) == 1 else ""
    shape = read_shape(label, partial(_shape, region, label))
    if shape.fault and task_id is not None:
        return shape._replace(fault=f"in task {task_id} {shape.fault}")
    return shape


def _shape(region: JsonObject, label: str) -> Shape:
    if not label:
        raise InputError("has no label, or several")
    size, rotation = _size(region), float(region.get("rotation") or 0)
    if not size and (rotation or "rle" in region):
        raise InputError("is turned or a mask, but has no original_width")
    # Rotate in pixels, since percentages of width and of height are different units.
    width, height = size or (100, 100)
    across, down = width / 100, height / 100
    if "rle" in region:
        box = brush_box(label, region["rle"], int(width))
    elif "keypointlabels" in region:
        box = bounding_box(label, [(region["x"] * across, region["y"] * down)])
    elif "points" in region:
        box = bounding_box(label, [(x * across, y * down) for x, y in region["points"]])
    elif "vertices" in region:
        box = bounding_box(label, [(v["x"] * across, v["y"] * down) for v in region["vertices"]])
    elif "radiusX" in region:
        centre = region["x"] * across, region["y"] * down
        box = ellipse_box(
            label, centre, region["radiusX"] * across, region["radiusY"] * down, rotation
        )
    else:
        x, y = region["x"] * across, region["y"] * down
        right, bottom = x + region["width"] * across, y + region["height"] * down
        corners = [(x, y), (right, y), (right, bottom), (x, bottom)]
        box = bounding_box(label, rotate_points(corners, (x, y), rotation))
        box = box._replace(may_overhang=bool(rotation))
    ignored = is_flagged((word, True) for word in _words(region))
    return as_shares(box, width, height)._replace(ignored=ignored)

"""Label Studio's JSON and JSON-MIN: percentages, and boxes turned about their top-left corner."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from aoi.pipeline.annotations.documents import (
    Document,
    Entry,
    bounding_box,
    ellipse_box,
    rotate_points,
    says_clean,
    stated_size,
)
from aoi.pipeline.boxes import Box
from aoi.pipeline.catalog.listing import IMAGE_SUFFIXES
from aoi.pipeline.errors import InputError
from aoi.pipeline.rows import JsonObject

SUFFIXES = ("json",)
_BOOKKEEPING = ("annotator", "created_at", "updated_at")
_LABEL_KEYS = ("rectanglelabels", "polygonlabels", "ellipselabels", "keypointlabels", "labels")


def recognises(document: Document) -> bool:
    """Whether the JSON is a Label Studio task, or a list that starts with one."""
    tasks = _tasks(document)
    return bool(tasks) and all(
        isinstance(task, dict) and ("data" in task or "annotation_id" in task) for task in tasks[:1]
    )


def read(document: Document) -> Iterator[Entry]:
    """Yield an entry for each submitted annotation, or only for those marked ground truth."""
    for task in _tasks(document):
        names = _image_names(task.get("data", task))
        if "data" not in task:  # JSON-MIN: one annotation, with its regions under the tag's name
            lists = [value for value in task.values() if isinstance(value, list)]
            shapes = [region for found in lists for region in found if isinstance(region, dict)]
            if task.get("annotation_id") and (shapes or says_clean(_possible_choices(task))):
                yield _entry(names, shapes)
            continue
        # A skipped task, or one with predictions only, has not been looked at.
        done = task.get("annotations") or task.get("completions") or []
        done = [annotation for annotation in done if not annotation.get("was_cancelled")]
        for annotation in [a for a in done if a.get("ground_truth")] or done:
            regions: dict[object, JsonObject] = {}
            # With separate Rectangle and Labels tags, one region comes as two results.
            for nth, result in enumerate(annotation["result"]):
                if "original_width" in result or "x" in result.get("value", ()):
                    regions.setdefault(result.get("id", nth), {}).update(result | result["value"])
            chosen = (
                c for r in annotation["result"] for c in r.get("value", {}).get("choices", ())
            )
            if regions or says_clean(chosen):
                yield _entry(names, list(regions.values()))


def _tasks(document: Document) -> list[Any]:
    return document.content if isinstance(document.content, list) else [document.content]


def _possible_choices(task: JsonObject) -> Iterator[str]:
    """JSON-MIN puts choices under their tag's own name, so any other text may be one."""
    for key, value in task.items():
        if isinstance(value, dict):
            yield from value.get("choices", ())
        elif isinstance(value, str) and key not in _BOOKKEEPING and not _names_of(value):
            yield value


def _image_names(data: JsonObject) -> list[str]:
    for value in [data.get("image"), *data.values()]:
        if isinstance(value, str) and (names := _names_of(value)):
            return names
    raise InputError("has a task whose data names no image")


def _names_of(text: str) -> list[str]:
    """Empty unless `text` is the URL or the path of an image."""
    url = urlsplit(text)
    path = parse_qs(url.query).get("d", [unquote(url.path)])[0]
    return [name for name in (f"/{path}", text) if name.lower().endswith(IMAGE_SUFFIXES)][:1]


def _entry(names: list[str], regions: list[JsonObject]) -> Entry:
    first = regions[0] if regions else {}
    size = stated_size(first.get("original_width"), first.get("original_height"))
    return Entry(names, [_box(region, size) for region in regions], size, relative=True)


def _box(region: JsonObject, size: tuple[float, float] | None) -> Box:
    labels: list[object] = next((region[key] for key in _LABEL_KEYS if region.get(key)), [])
    if len(labels) != 1:
        raise InputError("has a region that is not a box, polygon or ellipse with one label")
    label, rotation = str(labels[0]), float(region.get("rotation") or 0)
    if rotation and not size:
        raise InputError("has a rotated region with no original_width")
    # A turn must be made in pixels: percentages of width and of height are different units.
    width, height = size or (100, 100)
    across, down = width / 100, height / 100
    if "keypointlabels" in region:
        box = bounding_box(label, [(region["x"] * across, region["y"] * down)])
    elif "points" in region:
        box = bounding_box(label, [(x * across, y * down) for x, y in region["points"]])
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
    return Box(label, box.x1 / width, box.y1 / height, box.x2 / width, box.y2 / height)

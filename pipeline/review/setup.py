"""How the App presents a dataset: its colours, its editor and its work queues."""

from collections.abc import Sequence

import fiftyone as fo
from fiftyone import ViewField as F
from fiftyone.core.odm.dataset import ActiveFields
from fiftyone.core.utils import to_slug

from aoi.pipeline.audit.pixels import POOR_QUALITY
from aoi.pipeline.catalog.sampling_columns import KEPT_FOR
from aoi.pipeline.review import documents
from aoi.pipeline.review.documents import LABELS, LAYERS
from aoi.pipeline.review.reviewing import CYAN, RED
from aoi.pipeline.review.schema import TEXT_FIELD
from aoi.pipeline.schema.task import Task

ALL_IMAGES, CHANGED, CONFLICTS = "all images", "changed", "conflicts"
COLLECTED = "from the line"
_QUEUE = "A work queue of aoi"  # the description that marks a saved view as aoi's
# No green: it is lost on a green board, and it reads as "good".
_COLOURS = {
    documents.MISSED: "#ff8000",
    documents.WRONG_CLASS: "#e6c700",
    documents.CALL: "#8a5cff",
    documents.FALSE_CALL: "#ff2bc2",
    documents.WEAK: "#8a8a8a",
    documents.DISPUTED: RED,
}


def set_default_look(dataset: fo.Dataset, task: Task) -> None:
    """Colour each box by its outcome, and put the image's name on it in the grid."""
    colours = _COLOURS | {documents.LABEL: task.reviewing.label_colour}
    by_outcome = [{"value": outcome, "color": colour} for outcome, colour in colours.items()]
    fields = [
        {"path": layer, "colorByAttribute": "outcome", "valueColors": by_outcome}
        | {"fieldColor": colours[outcome]}
        for layer, outcome in zip(
            LAYERS, (documents.LABEL, documents.CALL, documents.WEAK, documents.DISPUTED)
        )
    ]
    # A newly drawn box has no outcome yet, and takes the pool's one colour.
    dataset.app_config.color_scheme = fo.ColorScheme(
        color_by="value", color_pool=[CYAN], opacity=0.9, fields=fields
    )
    shown = [*LAYERS, "image", "state", "conflicts"]
    if task.reviewing.has_text:
        shown += [documents.TEXT, documents.READ_TEXT, documents.REJECT_REASON]
    dataset.app_config.active_fields = ActiveFields(paths=shown, exclude=False)


def set_classes(dataset: fo.Dataset, classes: Sequence[str]) -> None:
    """Offer every class in the editor. A generated schema would list only those present."""
    dataset.default_classes = list(classes)
    schemas = dataset.label_schemas or {}
    editor = {"type": "detections", "component": "dropdown", "attributes": []}
    editor |= schemas.get(LABELS, {}) | {"classes": list(classes)}
    dataset.set_label_schemas(schemas | {LABELS: editor})
    dataset.activate_label_schemas([LABELS])


def offer_text(dataset: fo.Dataset, field: str) -> None:
    """Let the editor change the text in `field`."""
    dataset.info[TEXT_FIELD] = field
    dataset.set_label_schemas({field: {"type": "str", "component": "text"}} | dataset.label_schemas)
    dataset.activate_label_schemas([field])


def save_queues(dataset: fo.Dataset, *, compared: bool) -> None:
    """Save each work queue as a view, unless the annotator has a view of that name."""
    doubted = (F("label_doubt") > 0) & (F("misses") + F("false_calls") > 0)
    # Not by `state`, or a scan would leave this queue as soon as a box is drawn on it.
    unlabelled = dataset.match(F("loaded_as") == "unlabelled")
    queues = {
        ALL_IMAGES: dataset.match(~F("synthetic")),
        CONFLICTS: dataset.exists("conflicts").match(F("conflicts").length() > 0),
        "misses": dataset.match(F("misses") > 0),
        "false calls": dataset.match(F("false_calls") > 0),
        "wrong class": dataset.match(F("wrong_classes") > 0),
        "likely label errors": dataset.match(doubted).sort_by("label_doubt", reverse=True),
        "poor alignment": dataset.exists("quality")
        .match(F("quality") < POOR_QUALITY)
        .sort_by("quality"),
        "unlabelled": unlabelled.sort_by("uncertainty", reverse=True),
        "synthetic": dataset.match(F("synthetic")),
    }
    if dataset.has_field(KEPT_FOR):
        queues[COLLECTED] = unlabelled.exists(KEPT_FOR).sort_by("uncertainty", reverse=True)
    if compared:
        queues[CHANGED] = dataset.exists("change").match(F("change").length() > 0)
    taken = set()
    for name in dataset.list_saved_views():
        if name in (*queues, CHANGED) and _is_queue(dataset, name):  # it may be out of date
            dataset.delete_saved_view(name)
        else:
            taken.add(to_slug(name))
    for name, view in queues.items():
        if to_slug(name) not in taken:
            dataset.save_view(name, view, description=_QUEUE)


def first_view(dataset: fo.Dataset) -> fo.DatasetView | None:
    """The first non-empty view of: changed, conflicts, from the line, and all images."""
    names = [
        name for name in (CHANGED, CONFLICTS, COLLECTED, ALL_IMAGES) if dataset.has_saved_view(name)
    ]
    return next((view for view in map(dataset.load_saved_view, names) if len(view)), None)


def _is_queue(dataset: fo.Dataset, name: str) -> bool:
    return dataset.get_saved_view_info(name)["description"] == _QUEUE

"""How the App presents a dataset: its fields, colours, editor and work queues."""

from collections.abc import Iterable, Sequence
from datetime import datetime

import fiftyone as fo
from fiftyone import ViewField as F

from aoi.pipeline.audit.pixels import POOR_QUALITY
from aoi.pipeline.review.baseline import PREDICTION_FIELDS
from aoi.pipeline.review.samples import FIELDS

CHANGED = "changed"
_TYPES = {
    str: fo.StringField,
    float: fo.FloatField,
    int: fo.IntField,
    bool: fo.BooleanField,
    datetime: fo.DateField,
}
_ATTRIBUTES: dict[str, dict[str, type]] = {
    "ground_truth": {"box_id": str, "eval": str, "counted": bool, "change": str},
    "predictions": {"eval": str, "counted": bool},
    "weak_predictions": {"counted": bool},
}
_GREEN, _ORANGE, _BLUE, _MAGENTA, _GREY = "#00b140", "#ff8c00", "#2979ff", "#e020e0", "#8a8a8a"
_COLOURS = {
    "ground_truth": (_GREEN, {"tp": _GREEN, "unscored": _GREEN, "fn": _ORANGE}),
    "predictions": (_BLUE, {"tp": _BLUE, "unscored": _BLUE, "fp": _MAGENTA}),
}


def declare_fields(dataset: fo.Dataset, columns: Iterable[str]) -> None:
    dataset.media_type = "image"
    for name, attributes in _ATTRIBUTES.items():
        dataset.add_sample_field(name, fo.EmbeddedDocumentField, embedded_doc_type=fo.Detections)
        for attribute, kind in attributes.items():
            dataset.add_sample_field(f"{name}.detections.{attribute}", _TYPES[kind])
    for name, kind in (FIELDS | dict.fromkeys(columns, str)).items():
        if kind is list:
            dataset.add_sample_field(name, fo.ListField, subfield=fo.StringField)
        else:
            dataset.add_sample_field(name, _TYPES[kind])


def present(dataset: fo.Dataset, classes: Sequence[str], compared: bool) -> None:
    dataset.default_classes = list(classes)
    by_outcome = [
        {"path": path, "fieldColor": colour, "colorByAttribute": "eval"}
        | {"valueColors": [{"value": value, "color": own} for value, own in values.items()]}
        for path, (colour, values) in _COLOURS.items()
    ]
    weak = {"path": PREDICTION_FIELDS[1], "fieldColor": _GREY, "colorByAttribute": "label"}
    weak_colours = {"valueColors": [{"value": name, "color": _GREY} for name in classes]}
    # A newly drawn box has no outcome yet, and takes the pool's one colour.
    dataset.app_config.color_scheme = fo.ColorScheme(
        color_by="value",
        color_pool=[_GREEN],
        opacity=0.9,
        fields=[*by_outcome, weak | weak_colours],
    )
    # A generated schema would list only the classes that are present already.
    editor = {
        "type": "detections",
        "component": "dropdown",
        "classes": list(classes),
        "attributes": [],
    }
    dataset.set_label_schemas({"ground_truth": editor})
    dataset.activate_label_schemas(["ground_truth"])

    queues = {
        "misses": dataset.match(F("misses") > 0),
        "false calls": dataset.match(F("false_calls") > 0),
        "likely label errors": dataset.match(
            (F("label_doubt") > 0) & (F("misses") + F("false_calls") > 0)
        ).sort_by("label_doubt", reverse=True),
        "poor alignment": dataset.exists("quality")
        .match(F("quality") < POOR_QUALITY)
        .sort_by("quality"),
        "unlabelled": dataset.match(F("state") == "unlabelled").sort_by(
            "uncertainty", reverse=True
        ),
        "synthetic": dataset.match(F("synthetic")),
    }
    if compared:
        queues[CHANGED] = dataset.exists("change").match(F("change").length() > 0)
    for name, view in queues.items():
        dataset.save_view(name, view)

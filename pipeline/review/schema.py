"""Declares the review's fields in a FiftyOne dataset, beside any that the annotator has added."""

import re
from collections.abc import Iterable, Mapping
from datetime import datetime

import fiftyone as fo
from fiftyone.core import odm

from aoi.pipeline.review.documents import FIELDS, LAYERS

COLUMN_FIELDS = "aoi_columns"  # the key in `dataset.info` of the fields made from manifest columns
TEXT_FIELD = "aoi_text"  # the key there of the name of the editable text field
_TYPES = {
    str: fo.StringField,
    float: fo.FloatField,
    int: fo.IntField,
    bool: fo.BooleanField,
    datetime: fo.DateField,
    list: fo.ListField,
}
_BUILT_IN = ("id", "filepath", "tags", "metadata", "created_at", "last_modified_at")
# A field would hide the attribute of its name, such as `pk`, `clean` or `reload`.
_RESERVED = {*dir(fo.Sample), *dir(fo.core.sample.SampleView), *dir(odm.DatasetSampleDocument)}
_RESERVED |= {*_BUILT_IN, *FIELDS, *LAYERS, "frames", "objects"}


def own_fields(dataset: fo.Dataset) -> set[str]:
    """The fields that the annotator or a script has added."""
    loaded = {*_BUILT_IN, *FIELDS, *LAYERS, *dataset.info.get(COLUMN_FIELDS, ())}
    return dataset.get_field_schema().keys() - loaded


def column_fields(dataset: fo.Dataset, columns: Iterable[str]) -> dict[str, str]:
    """A free field name for each manifest column: in snake case, after `manifest_` if taken."""
    # Without the key, as in a dataset of aoi 0.1, a field with a column's name is that column.
    taken = _RESERVED | (own_fields(dataset) if COLUMN_FIELDS in dataset.info else set())
    fields = {}
    for column in columns:
        name = re.sub(r"\W+", "_", column.casefold()).strip("_")
        while not name[:1].isalpha() or name in taken:
            name = f"manifest_{name}"
        fields[column] = name
        taken.add(name)
    return fields


def declare_fields(dataset: fo.Dataset, columns: Iterable[str]) -> None:
    """Add the review's fields, and a text field for each of `columns`, where they are missing."""
    columns = sorted({*columns, *dataset.info.get(COLUMN_FIELDS, ())})
    wanted = _fields(FIELDS | dict.fromkeys(columns, str))
    for layer, attributes in LAYERS.items():
        box = odm.create_field(
            "detections",
            fo.ListField,
            subfield=fo.EmbeddedDocumentField,
            embedded_doc_type=fo.Detection,
            fields=list(_fields(attributes).values()),
        )
        wanted[layer] = odm.create_field(
            layer, fo.EmbeddedDocumentField, embedded_doc_type=fo.Detections, fields=[box]
        )
    for name, field in dataset.get_field_schema().items():
        if name in wanted and type(field) is not type(wanted[name]):
            dataset.rename_sample_field(name, f"own_{name}")
    dataset._merge_sample_field_schema(wanted)  # one write; `add_sample_field` reloads each time
    dataset.info[COLUMN_FIELDS] = columns


def _fields(kinds: Mapping[str, type]) -> dict[str, fo.Field]:
    return {
        name: odm.create_field(
            name, _TYPES[kind], subfield=fo.StringField if kind is list else None
        )
        for name, kind in kinds.items()
    }

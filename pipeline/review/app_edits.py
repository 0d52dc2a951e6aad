"""Applies the App's edits by the id of the label that was touched.

FiftyOne itself patches a list of labels by position, which hits the wrong label whenever the
browser's list is not the stored one: in a filtered view, or after an edit in another tab.
"""

from datetime import UTC, datetime
from typing import Any, Literal

import fiftyone as fo
from bson import ObjectId
from fiftyone.core import odm
from fiftyone.server.utils.json import deserialize
from pydantic import BaseModel

from aoi.pipeline.review import schema
from aoi.pipeline.review.documents import LABELS
from aoi.pipeline.review.refusals import SYNTHETIC, RefusedError

_EDITABLE = {LABELS, "tags", "verdict"}  # and every field that the annotator has added


class Edit(BaseModel):
    """One change in the App, as app/saving.js sends it."""

    sample: str
    field: str
    # `set` gives the whole field a value. The others concern one label in it.
    action: Literal["add", "change", "delete", "set"]
    value: Any = None  # that value, or the label with its `_id`, `_cls` and changed attributes


def apply_edit(dataset: fo.Dataset, edit: Edit) -> None:
    """Store `edit`, or raise RefusedError."""
    sample = dataset._sample_collection.find_one({"_id": ObjectId(edit.sample)})
    if sample is None:
        raise RefusedError("this sample is not part of the review")
    if sample.get("synthetic"):
        raise RefusedError(SYNTHETIC)
    editable = {*_EDITABLE, *schema.own_fields(dataset), dataset.info.get(schema.TEXT_FIELD)}
    if edit.field.partition(".")[0] not in editable:
        raise RefusedError(f"{edit.field} cannot be edited. To take a box over, tag it accept")
    label_class = getattr(dataset.get_field(edit.field), "document_type", None)
    if list_name := getattr(label_class, "_LABEL_LIST_FIELD", None):
        _edit_label(dataset, edit, f"{edit.field}.{list_name}")
    else:
        try:
            _edit_field(dataset, edit)
        except (ValueError, TypeError, AssertionError) as error:  # as FiftyOne's checks raise them
            raise RefusedError(f"{edit.field} does not take this value ({error})") from None
    now = {"last_modified_at": datetime.now(UTC)}
    dataset._sample_collection.update_one({"_id": sample["_id"]}, {"$set": now})


def _edit_field(dataset: fo.Dataset, edit: Edit) -> None:
    sample = dataset[edit.sample]
    if edit.action == "change":
        for name, value in _stored_label(dataset, edit.field, edit.value).items():
            if not name.startswith("_"):
                sample[edit.field][name] = value
    elif edit.action == "add":
        sample[edit.field] = deserialize(_stored_label(dataset, edit.field, edit.value))
    else:
        value = None if edit.action == "delete" else edit.value
        sample[edit.field] = _stored_value(dataset, edit.field, value)
    sample.save()


def _edit_label(dataset: fo.Dataset, edit: Edit, path: str) -> None:
    if edit.action == "set":
        raise RefusedError(f"the labels of {edit.field} can only be edited one by one")
    label = _stored_label(dataset, path, edit.value)
    classes = dataset.default_classes
    if edit.field == LABELS and label.get("label", classes[0]) not in classes:
        raise RefusedError(f"{label['label']!r} is not one of annotate.classes in params.yaml")
    samples, this = dataset._sample_collection, {"_id": ObjectId(edit.sample)}
    if edit.action == "delete":
        samples.update_one(this, {"$pull": {path: {"_id": label["_id"]}}})
    elif edit.action == "add":
        empty = dataset.get_field(edit.field).document_type().to_dict()
        samples.update_one(this | {path: None}, {"$set": {edit.field: empty}})
        lacks_it = this | {f"{path}._id": {"$ne": label["_id"]}}
        samples.update_one(lacks_it, {"$push": {path: deserialize(label).to_dict()}})
    else:
        values = {f"{path}.$.{name}": value for name, value in label.items()}
        has_it = this | {f"{path}._id": label["_id"]}
        if not samples.update_one(has_it, {"$set": values}).matched_count:
            raise RefusedError("this box has been deleted elsewhere; reload the page")
    _update_patches(edit, label)


def _update_patches(edit: Edit, label: dict[str, Any]) -> None:
    """Repeat an edit in FiftyOne's patches views, whose collections hold copies of the labels."""
    database = odm.get_db_conn()
    patch = {"_id": label["_id"], "_sample_id": ObjectId(edit.sample)}
    for name in database.list_collection_names(filter={"name": {"$regex": r"^patches\."}}):
        if edit.action == "delete":
            database[name].delete_one(patch)
        else:
            values = {f"{edit.field}.{attribute}": value for attribute, value in label.items()}
            database[name].update_one(patch, {"$set": values})


def _stored_label(dataset: fo.Dataset, path: str, label: dict[str, Any]) -> dict[str, Any]:
    values = {
        name: _stored_value(dataset, f"{path}.{name}", value) for name, value in label.items()
    }
    return values | {"_id": ObjectId(label["_id"])}


def _stored_value(dataset: fo.Dataset, path: str, value: Any) -> Any:
    """A JSON value as MongoDB stores it in the field `path`: dates and arrays are decoded."""
    field = dataset.get_field(path)
    if value and isinstance(field, fo.DateField | fo.DateTimeField):
        if isinstance(value, dict):  # as the App shows a stored date: in milliseconds
            return datetime.fromtimestamp(value["datetime"] / 1000, UTC)
        return deserialize(value)
    if value and isinstance(field, fo.ArrayField):
        return field.to_mongo(fo.core.utils.deserialize_numpy_array(value, ascii=True))
    return value

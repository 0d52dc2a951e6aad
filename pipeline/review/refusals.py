"""What the App offers but the review cannot honour, so that it is refused on screen."""

from collections.abc import Collection, Mapping
from typing import Any

import fiftyone as fo
from fiftyone import ViewField as F

from aoi.pipeline.review.documents import CLEAN, LABELS, meanings

SYNTHETIC = "synthetic samples are made anew by `dvc repro`, and cannot be edited"
# FiftyOne's operators that add or delete samples, and those that rewrite whole fields.
_SAMPLE_OPERATORS = ("delete_selected_samples", "clone_selected_samples")
_FIELD_OPERATORS = (
    "clear_sample_field",
    "delete_sample_field",
    "rename_sample_field",
    "edit_field_values",
)


class RefusedError(Exception):
    """An edit that is not carried out. The message tells the annotator why."""


def check_tagging(view: fo.DatasetView, added: list[str], *, on_labels: bool) -> None:
    """Raise RefusedError if tags on `view` would not be kept, or would delete what it hides."""
    if view._is_generated and not on_labels:
        raise RefusedError("a patch has no sample tags; tag its label, or leave the patches view")
    whole = view._root_dataset.select(set(view.values("sample_id" if view._is_generated else "id")))
    if whole.match(F("synthetic")).count():
        raise RefusedError(SYNTHETIC)
    if CLEAN in meanings(added) and not on_labels and _count_labels(view) < _count_labels(whole):
        raise RefusedError("clean would delete labels that this view hides; clear its filters")


def check_operator(name: str, params: Mapping[str, Any], own_fields: Collection[str]) -> None:
    """Raise RefusedError for an operator that would delete labels, or be undone without a word."""
    if name in _SAMPLE_OPERATORS:
        raise RefusedError("images come from the raw folder; to leave one out, tag it exclude")
    if name in _FIELD_OPERATORS:
        for path in params.get("field_names") or [params.get("field_name") or params["path"]]:
            if path.partition(".")[0] not in own_fields:
                raise RefusedError(
                    f"{path} belongs to the review, and cannot be changed as a whole"
                )


def _count_labels(view: fo.DatasetView) -> int:
    return view.count(f"{LABELS}.detections") if view.has_field(LABELS) else 0

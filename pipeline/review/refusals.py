"""Refuses the operations of FiftyOne's App whose effect the review could not save."""

from collections.abc import Collection, Mapping
from typing import Any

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


def check_operator(name: str, params: Mapping[str, Any], own_fields: Collection[str]) -> None:
    """Raise RefusedError if an operator adds or deletes samples, or rewrites a field of aoi's."""
    if name in _SAMPLE_OPERATORS:
        raise RefusedError("images come from the raw folder; to leave one out, tag it exclude")
    if name in _FIELD_OPERATORS:
        for path in params.get("field_names") or [params.get("field_name") or params["path"]]:
            if path.partition(".")[0] not in own_fields:
                raise RefusedError(
                    f"{path} belongs to the review, and cannot be changed as a whole"
                )

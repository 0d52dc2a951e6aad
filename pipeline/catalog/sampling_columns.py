"""The manifest's columns for frames that a line kept, and which of those are no fair sample."""

from collections.abc import Iterable
from typing import Literal

KEPT_FOR, SUGGESTED = "kept_for", "suggested"
# A `sample` is drawn before its verdict is looked at, so it may be a reject too.
KeptFor = Literal["sample", "reject", "near miss"]


def was_chosen_by_a_model(columns: Iterable[tuple[str, str]]) -> bool:
    """Whether an image with these manifest cells is in the dataset because of its score."""
    return dict(columns).get(KEPT_FOR) in ("reject", "near miss")

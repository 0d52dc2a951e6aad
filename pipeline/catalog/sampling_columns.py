"""The manifest columns that say why a station kept a frame."""

from collections.abc import Iterable
from typing import Literal

KEPT_FOR, SUGGESTED = "kept_for", "suggested"
COLLECTED = "collected"  # the folder, within the raw folder, of the frames from a line
# A `sample` is drawn before its verdict is looked at, so it may be a reject too.
KeptFor = Literal["sample", "reject", "near miss"]


def was_chosen_by_a_model(columns: Iterable[tuple[str, str]]) -> bool:
    """Whether a frame was kept as a reject or a near miss, and so is no random sample."""
    return dict(columns).get(KEPT_FOR) in ("reject", "near miss")

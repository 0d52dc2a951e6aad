"""Training samples made from real ones. Each task's module has `synthesize`, which yields them."""

from collections.abc import Sequence

import numpy as np

Sample = tuple[dict, Sequence[np.ndarray]]  # a row for the `synthetic` table, and its pixels


def made_from(source: dict, method: str, boxes: list[dict]) -> dict:
    """A sample's row. It has the split of the image that it came from."""
    row = {key: source[key] for key in ("split", "x", "y", "width", "height")}
    return row | {"source": source["image"], "method": method, "boxes": boxes}

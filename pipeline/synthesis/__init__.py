"""Training samples made from real ones. Each task's module has `synthesize`, which yields them."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from aoi.pipeline.ahead import made_ahead
from aoi.pipeline.workers import progress

Synthetic = tuple[dict, Sequence[np.ndarray]]  # a row for the `synthetic` table, and its pixels


def each_of(total: int, make: Callable[[int], Synthetic | None], cores: int) -> Iterator[Synthetic]:
    """What `make` gives for each number. It must seed itself by that, since any core may run it."""
    return filter(None, progress(made_ahead(make, range(total), cores), "synthesize", total))


def is_synthetic(row: dict) -> bool:
    """Of a row of `trainset` or of `synthetic`."""
    return "method" in row


def made_from(source: dict, method: str, boxes: list[dict]) -> dict:
    """A sample's row. It has the split of the image that it came from."""
    row = {key: source[key] for key in ("split", "x", "y", "width", "height")}
    return row | {"source": source["image"], "method": method, "boxes": boxes}

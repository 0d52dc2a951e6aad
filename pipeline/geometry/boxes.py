"""Boxes, in pixels from 0, with exclusive right and bottom edges.

One box is a `Box`. A table stores it in the columns of `BoxColumns`. Geometry works on arrays whose
last axis is x1, y1, x2, y2, and broadcasts over the others.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self, TypeVar

import numpy as np

from aoi.pipeline.schema.rows import BoxColumns, ScoredBox

XYXY = ["x1", "y1", "x2", "y2"]
VERDICT_BOX = "verdict"  # the id of a box that is derived from the verdict `defective`, not drawn
AnyBox = TypeVar("AnyBox", bound=BoxColumns)


class Box(NamedTuple):
    """A class name and the corners of a box, in px."""

    label: str
    x1: float
    y1: float
    x2: float
    y2: float

    @classmethod
    def of_row(cls, row: BoxColumns) -> Self:
        """The box in a table's row."""
        return cls(row["label"], row["x1"], row["y1"], row["x2"], row["y2"])

    @property
    def columns(self) -> BoxColumns:
        """The box as a table stores it."""
        return {"label": self.label, "x1": self.x1, "y1": self.y1, "x2": self.x2, "y2": self.y2}

    @property
    def xyxy(self) -> tuple[float, float, float, float]:
        """The corners (x1, y1, x2, y2)."""
        return self[1:]

    def scored(self, score: float) -> ScoredBox:
        """The box's columns plus `score`, as the table `predictions` stores them."""
        return {**self.columns, "score": score}

    def describe(self) -> str:
        """The class and corners for a message, as in "spur at 12 10 40 38"."""
        return f"{self.label} at {' '.join(f'{edge:.0f}' for edge in self.xyxy)}"


def corners_of(rows: Sequence[BoxColumns]) -> np.ndarray:
    """The boxes in a table's rows, as an array (n, 4)."""
    corners = [(row["x1"], row["y1"], row["x2"], row["y2"]) for row in rows]
    return np.array(corners, float).reshape(-1, 4)


def moved_to(row: AnyBox, xyxy: Sequence[float]) -> AnyBox:
    """A copy of a row with other corners."""
    moved = row.copy()
    moved["x1"], moved["y1"], moved["x2"], moved["y2"] = xyxy
    return moved


def is_top_class(boxes: np.ndarray, scores: np.ndarray, images: np.ndarray | int = 0) -> np.ndarray:
    """A boolean mask, (n,), of the best-scoring prediction among those with identical corners.

    A model may repeat a box for its runner-up class. `images` is each box's image number, and boxes
    of different images are not compared.
    """
    places = np.column_stack([boxes, np.broadcast_to(images, len(boxes))])
    order = np.lexsort((-scores, *places.T))
    keep = np.zeros(len(boxes), bool)
    keep[order] = np.diff(places[order], axis=0, prepend=np.nan).astype(bool).any(1)
    return keep


def sizes(boxes: np.ndarray) -> np.ndarray:
    """The width and height of each box, (..., 2). A negative side counts as 0."""
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0)


def centres(boxes: np.ndarray) -> np.ndarray:
    """The x and y of each centre."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def areas(boxes: np.ndarray) -> np.ndarray:
    """The area of each box, in square px."""
    return sizes(boxes).prod(axis=-1)


def grown(boxes: np.ndarray, margin: float | np.ndarray) -> np.ndarray:
    """The boxes with `margin` px more on each side. An array of margins is (n, 1)."""
    return boxes + np.array([-1, -1, 1, 1]) * margin


def around(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    """Boxes of a given width and height around given centres."""
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def shifted(boxes: np.ndarray, dx: float, dy: float) -> np.ndarray:
    """Boxes moved right by `dx` and down by `dy`."""
    return boxes + np.array([dx, dy, dx, dy])


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The box that `a` and `b` share. If they do not overlap, its `areas` is 0."""
    return np.concatenate(
        [np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])], axis=-1
    )


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union."""
    shared = areas(intersection(a, b))
    return shared / np.maximum(areas(a) + areas(b) - shared, 1e-12)


def contains(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """Whether each `inner` box lies wholly within its `outer` one."""
    return np.all(intersection(outer, inner) == inner, axis=-1)


def overlapping(
    a: np.ndarray,
    b: np.ndarray,
    a_groups: np.ndarray | None = None,
    b_groups: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Indices (i, j), sorted, of all boxes a[i] and b[j] that overlap and are in one group.

    Groups are integers, such as the number of the image. Candidates come from a spatial hash grid,
    so the cost grows with the number of boxes and not with its square.
    """
    if not len(a) or not len(b):
        return np.empty(0, int), np.empty(0, int)
    if len(a) * len(b) <= 4096 and a_groups is None:  # trying every pair is quicker
        i, j = np.nonzero(areas(intersection(a[:, None], b[None])) > 0)
        return i, j
    both = np.concatenate([a, b]).astype(float)
    origin, extent = both[:, :2].min(0), np.ptp(both) + 1
    cell = max(2 * float(np.median(sizes(both))), float(sizes(both).max()) / 32, extent / 2**15)

    def cells(boxes: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        first = ((boxes[:, :2] - origin) // cell).astype(np.int64)
        spans = np.maximum(((boxes[:, 2:] - origin) // cell).astype(np.int64) - first, 0) + 1
        owner, nth = _ragged(spans.prod(1))
        row, column = np.divmod(nth, spans[owner, 0])
        key = ((first[owner, 1] + row) << 16) + first[owner, 0] + column
        return owner, key if groups is None else key + (groups[owner].astype(np.int64) << 32)

    (a_owner, a_key), (b_owner, b_key) = cells(a, a_groups), cells(b, b_groups)
    order = np.argsort(b_key)
    start, stop = (np.searchsorted(b_key[order], a_key, side) for side in ("left", "right"))
    entry, nth = _ragged(stop - start)
    pairs = np.sort(a_owner[entry] * len(b) + b_owner[order[start[entry] + nth]])
    i, j = np.divmod(pairs[np.diff(pairs, prepend=-1) > 0], len(b))  # faster than np.unique
    real = areas(intersection(a[i], b[j])) > 0
    return i[real], j[real]


def _ragged(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For counts [2, 3]: the owners [0, 0, 1, 1, 1] and their positions [0, 1, 0, 1, 2]."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) - (np.cumsum(counts) - counts)[owner]

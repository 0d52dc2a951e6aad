"""Geometry of boxes: rows of x1, y1, x2, y2, 0-based, with exclusive right and bottom edges."""

from collections.abc import Sequence

import numpy as np

XYXY = ["x1", "y1", "x2", "y2"]
Box = tuple[str, float, float, float, float]  # label, x1, y1, x2, y2


def show_box(row: dict) -> str:
    return f"{row['label']} at {' '.join(f'{row[key]:.0f}' for key in XYXY)}"


def corners_of(rows: Sequence[dict]) -> np.ndarray:
    return np.array([[row[key] for key in XYXY] for row in rows], float).reshape(-1, 4)


def sizes(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0)


def centres(boxes: np.ndarray) -> np.ndarray:
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def areas(boxes: np.ndarray) -> np.ndarray:
    return sizes(boxes).prod(axis=-1)


def around(centre: np.ndarray, size: np.ndarray) -> np.ndarray:
    return np.concatenate([centre - size / 2, centre + size / 2], axis=-1)


def shifted(boxes: np.ndarray, dx: float, dy: float) -> np.ndarray:
    return boxes + np.array([dx, dy, dx, dy])


def intersection(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The shared part, of no area where there is none. Broadcasts."""
    return np.concatenate(
        [np.maximum(a[..., :2], b[..., :2]), np.minimum(a[..., 2:], b[..., 2:])], axis=-1
    )


def iou(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Intersection over union, row by row. Broadcasts."""
    shared = areas(intersection(a, b))
    return shared / np.maximum(areas(a) + areas(b) - shared, 1e-12)


def contains(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    return np.all(intersection(outer, inner) == inner, axis=-1)


def overlapping(
    a: np.ndarray,
    b: np.ndarray,
    a_groups: np.ndarray | None = None,
    b_groups: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Indices (i, j), sorted, of all boxes a[i] and b[j] that overlap and are in one group.

    Groups are integers, such as the number of the image. Boxes meet through the cells of a
    grid, so the cost follows the number of boxes and not its square.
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

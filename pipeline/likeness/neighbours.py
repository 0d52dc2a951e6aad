"""Nearest neighbours: of all points by a forest of random projection trees, or of a few exactly."""

from collections.abc import Iterator

import cv2
import numpy as np

_LEAF_SIZE = 512  # points, which are all compared with each other
_TREES = 6
_BLOCK = 1024  # points that are held as float32 at a time

Neighbours = tuple[np.ndarray, np.ndarray]  # indices and distances, (n, count), nearest first


def nearest_neighbours(points: np.ndarray, count: int) -> Neighbours:
    """For each of the (n, d) `points`, the nearest others, at most n - 1, in about linear time.

    They are exact if all points fit in one leaf.
    """
    found = _Nearest(len(points), min(count, len(points) - 1))
    rng = np.random.default_rng(0)
    for _ in range(_TREES if len(points) > _LEAF_SIZE else 1):
        for leaf in _leaves(points, np.arange(len(points), dtype=np.int32), rng):
            own = _as_float32(points[leaf])
            squares = _squared_distances(own, own)
            # A point is not its own neighbour, and one that an earlier tree found counts once.
            np.fill_diagonal(squares, np.inf)
            known = found.indices[leaf]
            places = np.searchsorted(leaf, known).clip(max=len(leaf) - 1)
            rows, columns = np.nonzero(leaf[places] == known)
            squares[rows, places[rows, columns]] = np.inf
            found.offer(leaf, leaf, squares)
    return found.result()


def exact_neighbours(points: np.ndarray, first: int, count: int) -> Neighbours:
    """For each of the last few (n, d) `points`, from `first` on, the nearest of all others."""
    rows = np.arange(len(points) - first)
    queries, found = _as_float32(points[first:]), _Nearest(len(rows), min(count, len(points) - 1))
    for start in range(0, len(points), _BLOCK):
        block = _as_float32(points[start : start + _BLOCK])
        squares, own = _squared_distances(queries, block), rows + first - start
        is_within = (own >= 0) & (own < len(block))
        squares[rows[is_within], own[is_within]] = np.inf
        found.offer(rows, np.arange(start, start + len(block)), squares)
    return found.result()


def rank_within(keys: np.ndarray) -> np.ndarray:
    """For each of the (n,) `keys`, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), int)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks


class _Nearest:
    """For each point, the `count` nearest others that have been offered so far."""

    def __init__(self, points: int, count: int) -> None:
        self.indices = np.full((points, count), -1, np.int32)
        self._squares = np.full((points, count), np.inf, np.float32)

    def offer(self, points: np.ndarray, others: np.ndarray, squares: np.ndarray) -> None:
        """`squares` has the squared distances from each of `points` to each of `others`."""
        count, limits = self.indices.shape[1], self._squares[points, -1:]
        if len(others) > count and np.isinf(limits).any():
            limits = np.minimum(limits, np.partition(squares, count, 1)[:, count, None])
        rows, columns = np.divmod(np.flatnonzero(squares <= limits), len(others))
        # Each row has the known neighbours, then the few offers that may be nearer, then padding.
        slots = count + rank_within(rows)
        merged = np.full((len(points), slots.max(initial=count) + 1), np.inf, np.float32)
        indices = np.full(merged.shape, -1, np.int32)
        merged[:, :count], indices[:, :count] = self._squares[points], self.indices[points]
        merged[rows, slots], indices[rows, slots] = squares[rows, columns], others[columns]
        best = np.argsort(merged, 1, kind="stable")[:, :count]
        self._squares[points] = np.take_along_axis(merged, best, 1)
        self.indices[points] = np.take_along_axis(indices, best, 1)

    def result(self) -> Neighbours:
        return self.indices, np.sqrt(self._squares.clip(min=0))


def _leaves(
    points: np.ndarray, members: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Halve `members` across the line between two of them, until each part fits in a leaf."""
    if len(members) <= _LEAF_SIZE:
        yield np.sort(members)
        return
    first, second = _as_float32(points[rng.choice(members, 2, replace=False)])
    blocks = np.split(members, range(_LEAF_SIZE, len(members), _LEAF_SIZE))
    along = np.concatenate([_as_float32(points[block]) @ (first - second) for block in blocks])
    for half in np.array_split(members[np.argsort(along, kind="stable")], 2):
        yield from _leaves(points, half, rng)


def _as_float32(points: np.ndarray) -> np.ndarray:
    """A copy. OpenCV converts float16 several times as fast as NumPy."""
    if points.dtype == np.float16:
        return cv2.convertFp16(points.view(np.int16))
    return points.astype(np.float32)


def _squared_distances(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    centre = ours.mean(0)  # near it, float32 has the most digits left for the differences
    ours, theirs = ours - centre, theirs - centre
    squares = (-2 * ours) @ theirs.T
    squares += np.einsum("ij,ij->i", ours, ours)[:, None]
    squares += np.einsum("ij,ij->i", theirs, theirs)
    return squares

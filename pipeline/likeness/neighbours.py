"""Approximate nearest neighbours by a forest of random projection trees, in about linear time."""

from collections.abc import Iterator

import numpy as np

_LEAF_SIZE = 512  # points, which are all compared with each other
_TREES = 6


def nearest_neighbours(points: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of the (n, d) `points`, the indices of the nearest others and their distances.

    Both are (n, min(count, n - 1)), nearest first. They are exact if all points fit in one leaf.
    """
    count = min(count, len(points) - 1)
    indices = np.full((len(points), count), -1, np.int32)
    squares = np.full((len(points), count), np.inf, np.float32)
    rng = np.random.default_rng(0)
    for _ in range(_TREES if len(points) > _LEAF_SIZE else 1):
        for leaf in _leaves(points, np.arange(len(points), dtype=np.int32), rng):
            found = _squared_distances(points[leaf])
            # A point is not its own neighbour, and one that an earlier tree found counts once.
            np.fill_diagonal(found, np.inf)
            known = indices[leaf]
            places = np.searchsorted(leaf, known).clip(max=len(leaf) - 1)
            rows, columns = np.nonzero(leaf[places] == known)
            found[rows, places[rows, columns]] = np.inf
            found = np.hstack([squares[leaf], found])
            others = np.hstack([known, np.broadcast_to(leaf, (len(leaf), len(leaf)))])
            best = np.argpartition(found, count - 1, axis=1)[:, :count]
            squares[leaf] = np.take_along_axis(found, best, 1)
            indices[leaf] = np.take_along_axis(others, best, 1)
    order = np.lexsort((indices, squares))
    return np.take_along_axis(indices, order, 1), np.sqrt(np.take_along_axis(squares, order, 1))


def rank_within(keys: np.ndarray) -> np.ndarray:
    """For each of the (n,) `keys`, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), int)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks


def _leaves(
    points: np.ndarray, members: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Halve `members` across the line between two of them, until each part fits in a leaf."""
    if len(members) <= _LEAF_SIZE:
        yield np.sort(members)
        return
    first, second = points[rng.choice(members, 2, replace=False)]
    order = np.argsort(points[members] @ (first - second), kind="stable")
    for half in np.array_split(members[order], 2):
        yield from _leaves(points, half, rng)


def _squared_distances(points: np.ndarray) -> np.ndarray:
    centred = points - points.mean(0)
    lengths = np.square(centred).sum(1)
    return np.maximum(lengths[:, None] + lengths - 2 * centred @ centred.T, 0)

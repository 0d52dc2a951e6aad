"""Nearest neighbours by Euclidean distance: exact for a few points, and by FLANN for many."""

import cv2
import numpy as np

_MOST_EXACT = 8192  # queries, up to which each is compared with every point
# FLANN's composite index. The k-means tree finds most of the neighbours, and the randomised k-d
# trees the copies that it misses: either alone missed up to 6% of those planted in 400,000 points.
_INDEX = {"algorithm": 3, "branching": 16, "iterations": 3, "trees": 3}
_SEARCH = {"checks": 128}  # points that a query is compared with, in each kind of tree
_JITTER = 1e-5


def nearest_neighbours(
    points: np.ndarray, count: int, first: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """For each of the (n, d) `points` from `first` on, the `count` nearest others, at most n - 1.

    Returns their indices and distances, nearest first. Many queries are answered approximately, by
    FLANN (Muja and Lowe, 2009), in n log n time. The same points give the same answer.
    """
    found = min(count + 1, len(points))  # a point finds itself too
    if len(points) - first <= _MOST_EXACT:
        points = np.asarray(points, np.float32)
        distances, indices = cv2.batchDistance(points[first:], points, cv2.CV_32F, K=found)
    else:
        # k-means cannot divide equal points, such as blank frames, which would take quadratic time.
        jittered = np.random.default_rng(0).random(points.shape, np.float32)
        jittered *= _JITTER
        jittered += points
        cv2.setRNGSeed(0)
        index = cv2.flann_Index(jittered, _INDEX)
        indices, squares = index.knnSearch(jittered[first:], found, params=_SEARCH)
        distances = np.sqrt(squares)
    is_other = indices != np.arange(first, len(points))[:, None]
    is_other[is_other.all(1), -1] = False  # equal points can crowd out the point itself
    shape = len(indices), found - 1
    return indices[is_other].reshape(shape), distances[is_other].reshape(shape)


def rank_within(keys: np.ndarray) -> np.ndarray:
    """For each of the (n,) `keys`, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), int)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks

"""Nearest neighbours by Euclidean distance: exact for a few points, and by Faiss for many."""

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

_MOST_EXACT = 8192  # queries, up to which each is compared with every point
# Set so that all of 1,000 copies that are planted among 400,000 points are found.
_CELL_SIZE, _CELLS_SEARCHED = 128, 8  # the mean points in a k-means cell; cells for each query
_MOST_COMPARED = 8192  # points per query; a cap, since blank frames all fall into one cell


def nearest_neighbours(
    points: np.ndarray, count: int, first: int = 0
) -> tuple[np.ndarray, np.ndarray]:
    """The `count` nearest other points to each of `points[first:]`, where `points` is (n, d).

    Returns their indices and distances, nearest first. Many queries are answered approximately, in
    about linear time, and a row may then end in the index -1 at a huge distance. The same points
    give the same answer.
    """
    points = np.asarray(points, np.float32)
    found = min(count + 1, len(points))  # a point finds itself too
    if len(points) - first <= _MOST_EXACT:
        distances, indices = cv2.batchDistance(points[first:], points, cv2.CV_32F, K=found)
    else:
        distances, indices = _search_cells(points, points[first:], found)
    is_self = indices == np.arange(first, len(points))[:, None]
    # Drop the point itself. If equal points were returned in its place, drop the farthest.
    others = np.argsort(is_self, kind="stable")[:, :-1]
    return np.take_along_axis(indices, others, 1), np.take_along_axis(distances, others, 1)


def _search_cells(
    points: np.ndarray, queries: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Approximate distances and indices from a Faiss IVF index with an HNSW quantiser."""
    import faiss  # only large datasets need it

    with threadpool_limits(1):  # the graph depends on the order in which threads build it
        index = faiss.index_factory(
            points.shape[1], f"IVF{len(points) // _CELL_SIZE}_HNSW16,SQfp16"
        )
        index.quantizer_trains_alone = "\0"  # k-means uses the graph too, or it would be quadratic
        index.cp.niter, index.cp.max_points_per_centroid = 3, 40
        index.nprobe, index.max_codes, index.by_residual = _CELLS_SEARCHED, _MOST_COMPARED, False
        index.train(points)
        index.add(points)
        squares, indices = index.search(queries, count)
    return np.sqrt(squares), indices


def rank_within(keys: np.ndarray) -> np.ndarray:
    """For each of the (n,) `keys`, how many equal ones come before it."""
    order = np.argsort(keys, kind="stable")
    ranks = np.empty(len(keys), int)
    ranks[order] = np.arange(len(keys)) - np.searchsorted(keys[order], keys[order])
    return ranks

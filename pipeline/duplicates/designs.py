"""Finds the photos of one design, without comparing each photo with every other."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from aoi.pipeline.duplicates.neighbours import rank_within
from aoi.pipeline.duplicates.result_cache import ImageFile, Pair, ResultCache
from aoi.pipeline.duplicates.same_design import DesignFeatures, is_same_design
from aoi.pipeline.images.raster import read_raster
from aoi.pipeline.system.workers import progress

_KEY_BYTES = 4  # of a descriptor, which make one key of the index
_VOTES_PER_KEY = 3  # a feature votes for at most so many later ones with its key
_SUSPECTS_PER_PHOTO = 3  # by each of the two polls
_MOVED = 8  # px of the reduced photo


class _Features(NamedTuple):
    """A photo's features: their (n, 2) places, and their keys with a column for each index."""

    points: np.ndarray
    keys: np.ndarray


def find_designs(photos: Sequence[ImageFile], memory: ResultCache) -> list[Pair]:
    """Enough pairs of `photos` to link those of each design. No two may have the same hash."""
    stored = memory.map(_layout, [[photo] for photo in photos], "look for designs")
    features = {photo: _features(data) for photo, data in zip(photos, stored) if data}
    photos = list(features)
    designs, links, new = DisjointSet(photos), [], []
    for first, second in progress(_suspects(list(features.values())), "compare designs"):
        pair = photos[first], photos[second]
        if designs.connected(*pair):
            continue
        if (verdict := memory.recall(is_same_design, pair)) is None:
            ours, theirs = (
                DesignFeatures.from_bytes(memory.recall(_layout, [p]) or b"") for p in pair
            )
            verdict = bytes([is_same_design(ours, theirs) or is_same_design(theirs, ours)])
            new.append((pair, verdict))
        if verdict[0]:
            designs.merge(*pair)
            links.append(pair)
    memory.store(is_same_design, new)
    return links


def _suspects(features: Sequence[_Features]) -> list[tuple[int, int]]:
    """Pair each photo with those that share most keys with it: locality-sensitive hashing.

    A key is a few bytes of a feature's descriptor. A second poll counts only features that have
    moved, since those of a fixed backdrop can outvote the product's.
    """
    if (count := len(features)) < 2:
        return []
    owners = np.repeat(np.arange(count), [len(each.points) for each in features])
    points = np.concatenate([each.points for each in features])
    ballots, has_moved = [], []
    for keys in np.concatenate([each.keys for each in features]).T:
        _, order = np.unique(keys.astype(np.int64) * count + owners, return_index=True)
        for step in range(1, _VOTES_PER_KEY + 1):
            shared = keys[order[step:]] == keys[order[:-step]]
            first, second = order[:-step][shared], order[step:][shared]
            ballots.append(owners[first] * count + owners[second])
            has_moved.append(np.abs(points[first] - points[second]).max(1) > _MOVED)
    everyone = np.concatenate(ballots)
    polls = everyone[np.concatenate(has_moved)], everyone
    return list(dict.fromkeys(pair for poll in polls for pair in _winners(poll, count)))


def _winners(ballots: np.ndarray, count: int) -> list[tuple[int, int]]:
    """The pairs that are among the best of either of their photos, those with most votes first."""
    pairs, votes = np.unique(ballots, return_counts=True)
    ranked = np.column_stack(np.divmod(pairs[np.argsort(-votes, kind="stable")], count))
    places = rank_within(ranked.ravel()).reshape(-1, 2).min(1)
    return [(first, second) for first, second in ranked[places < _SUSPECTS_PER_PHOTO].tolist()]


def _features(data: bytes) -> _Features:
    layout = DesignFeatures.from_bytes(data)
    return _Features(layout.points, layout.descriptors.view(f"<u{_KEY_BYTES}"))


def _layout(path: str) -> bytes:
    return DesignFeatures.of(read_raster(path)).to_bytes()

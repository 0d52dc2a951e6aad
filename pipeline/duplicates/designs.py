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

_KEY_BYTES = 4  # a descriptor is cut into hash keys of this length
_VOTES_PER_KEY = 3  # a feature is paired with at most this many later photos that share its key
_CANDIDATES_PER_PHOTO = 3  # in each of the two tallies of `_candidate_pairs`
_MIN_SHIFT = 8  # px of the reduced photo, beyond which a feature has moved


class _HashKeys(NamedTuple):
    """A photo's ORB features: (n, 2) positions, and descriptors cut into (n, 8) hash keys."""

    points: np.ndarray
    keys: np.ndarray


def find_designs(photos: Sequence[ImageFile], cache: ResultCache) -> list[Pair]:
    """Pairs of `photos` that show one design: a spanning tree for each design, not all pairs.

    The photos' hashes must be distinct.
    """
    stored = cache.map(_extract_features, [[photo] for photo in photos], "look for designs")
    features = {photo: _hash_keys(data) for photo, data in zip(photos, stored) if data}
    photos = list(features)
    designs, links, new = DisjointSet(photos), [], []
    for first, second in progress(_candidate_pairs(list(features.values())), "compare designs"):
        pair = photos[first], photos[second]
        if designs.connected(*pair):
            continue
        if (is_same := cache.get(is_same_design, pair)) is None:
            ours, theirs = (
                DesignFeatures.from_bytes(cache.get(_extract_features, [p]) or b"") for p in pair
            )
            is_same = bytes([is_same_design(ours, theirs) or is_same_design(theirs, ours)])
            new.append((pair, is_same))
        if is_same[0]:
            designs.merge(*pair)
            links.append(pair)
    cache.store(is_same_design, new)
    return links


def _candidate_pairs(features: Sequence[_HashKeys]) -> list[tuple[int, int]]:
    """Pair each photo with those that share most keys with it: locality-sensitive hashing.

    Each shared key is a vote for a pair. Votes are tallied twice: once for features that have
    moved, since a fixed backdrop can outvote the product, and once for all features.
    """
    if (count := len(features)) < 2:
        return []
    owners = np.repeat(np.arange(count), [len(each.points) for each in features])
    points = np.concatenate([each.points for each in features])
    votes, has_moved = [], []
    for keys in np.concatenate([each.keys for each in features]).T:
        _, order = np.unique(keys.astype(np.int64) * count + owners, return_index=True)
        for step in range(1, _VOTES_PER_KEY + 1):
            shared = keys[order[step:]] == keys[order[:-step]]
            first, second = order[:-step][shared], order[step:][shared]
            votes.append(owners[first] * count + owners[second])
            has_moved.append(np.abs(points[first] - points[second]).max(1) > _MIN_SHIFT)
    all_votes = np.concatenate(votes)
    tallies = all_votes[np.concatenate(has_moved)], all_votes
    return list(dict.fromkeys(pair for tally in tallies for pair in _top_pairs(tally, count)))


def _top_pairs(votes: np.ndarray, count: int) -> list[tuple[int, int]]:
    """The pairs that are among the top three of either of their photos, most votes first.

    A vote for the photos (i, j) is the number i * count + j.
    """
    pairs, counts = np.unique(votes, return_counts=True)
    ranked = np.column_stack(np.divmod(pairs[np.argsort(-counts, kind="stable")], count))
    ranks = rank_within(ranked.ravel()).reshape(-1, 2).min(1)
    return [(first, second) for first, second in ranked[ranks < _CANDIDATES_PER_PHOTO].tolist()]


def _hash_keys(data: bytes) -> _HashKeys:
    features = DesignFeatures.from_bytes(data)
    return _HashKeys(features.points, features.descriptors.view(f"<u{_KEY_BYTES}"))


def _extract_features(path: str) -> bytes:
    return DesignFeatures.of(read_raster(path)).to_bytes()

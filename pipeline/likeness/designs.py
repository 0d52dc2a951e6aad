"""Finds the photos of one design, without comparing each photo with every other."""

from collections.abc import Sequence

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from aoi.pipeline.likeness.layout import Layout, is_same_design
from aoi.pipeline.likeness.memory import ImageFile, Memory
from aoi.pipeline.scans.raster import read_raster
from aoi.pipeline.workers import progress

_KEY_BYTES = 4  # of a descriptor, which make one key of the index
_VOTES_PER_KEY = 3  # a feature votes for at most so many later ones with its key
_SUSPECTS_PER_PHOTO = 6


def find_designs(photos: Sequence[ImageFile], memory: Memory) -> list[tuple[ImageFile, ImageFile]]:
    """Enough pairs of `photos` to link those of each design. No two may have the same hash."""
    stored = memory.map(_layout, [[photo] for photo in photos], "look for designs")
    descriptors = {
        photo: Layout.from_bytes(data).descriptors for photo, data in zip(photos, stored) if data
    }
    photos = list(descriptors)
    designs, links, new = DisjointSet(photos), [], []
    for first, second in progress(_suspects(list(descriptors.values())), "compare designs"):
        pair = photos[first], photos[second]
        if designs.connected(*pair):
            continue
        if (verdict := memory.recall(is_same_design, pair)) is None:
            ours, theirs = (Layout.from_bytes(memory.recall(_layout, [p]) or b"") for p in pair)
            verdict = bytes([is_same_design(ours, theirs) or is_same_design(theirs, ours)])
            new.append((pair, verdict))
        if verdict[0]:
            designs.merge(*pair)
            links.append(pair)
    memory.store(is_same_design, new)
    return links


def _suspects(descriptors: Sequence[np.ndarray]) -> list[tuple[int, int]]:
    """Pair each photo with those that share most keys with it: locality-sensitive hashing.

    A key is a few bytes of a feature's descriptor. The pairs with most votes come first.
    """
    if (count := len(descriptors)) < 2:
        return []
    owners = np.repeat(np.arange(count), [len(each) for each in descriptors])
    ballots = []
    for keys in np.concatenate(descriptors).view(f"<u{_KEY_BYTES}").T:
        key, owner = np.divmod(np.unique(keys.astype(np.int64) * count + owners), count)
        for step in range(1, _VOTES_PER_KEY + 1):
            shared = key[step:] == key[:-step]
            ballots.append(owner[:-step][shared] * count + owner[step:][shared])
    pairs, votes = np.unique(np.concatenate(ballots), return_counts=True)
    ranked = np.column_stack(np.divmod(pairs[np.argsort(-votes, kind="stable")], count))
    # Each pair is listed under both of its photos, and is kept if it is among the best of either.
    listed = ranked.ravel()
    order = np.argsort(listed, kind="stable")
    places = np.arange(len(listed)) - np.searchsorted(listed[order], listed[order])
    kept = np.unique(order[places < _SUSPECTS_PER_PHOTO] // 2)
    return [(first, second) for first, second in ranked[kept].tolist()]


def _layout(path: str) -> bytes:
    return Layout.of(read_raster(path)).to_bytes()

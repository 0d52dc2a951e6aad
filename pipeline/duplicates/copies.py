"""Finds copies: one capture that was shifted, cropped, flipped, resized, re-lit or saved again.

Nearest neighbours among the images' spectra give candidates, which `is_same_capture` verifies.
"""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import chain
from typing import IO

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from aoi.pipeline.duplicates.neighbours import nearest_neighbours
from aoi.pipeline.duplicates.result_cache import ImageFile, Pair, ResultCache
from aoi.pipeline.duplicates.same_capture import is_same_capture
from aoi.pipeline.duplicates.spectrum import SIGNATURE_SHAPE, signatures_of
from aoi.pipeline.images.raster import read_raster

_NEIGHBOURS = 16  # a larger cluster of equally similar images is taken for a line's usual frames
_DISTANCE_RATIO = 0.75  # of a neighbour's distance to the next one's, below which there is a gap
_MAX_DISTANCE = 0.3 * SIGNATURE_SHAPE[1] ** 0.5  # unrelated images are about twice as far apart
_CANDIDATES_PER_IMAGE = 3
_CONTROLS = 3
_GENERATION, _BATCH = 4096, 256  # images; see `find_copies`


def find_copies(images: Sequence[ImageFile], cache: ResultCache) -> list[Pair]:
    """Return pairs of `images` that are copies of one capture, enough to link each set of them.

    `images` must be sorted by date, with distinct hashes. The oldest, up to a multiple of 4,096,
    are searched together, and so are all of a smaller dataset. The rest are searched in batches,
    each against all images up to its end. Every search is cached, so a new day usually costs only
    its own batches.
    """
    settled = len(images) // _GENERATION * _GENERATION or len(images)
    with closing(_CopySearch(images, cache)) as search:
        pairs = cache.search(search.among_all, images[:settled])
        for end in range(settled + _BATCH, len(images) + _BATCH, _BATCH):
            pairs += cache.search(search.of_last_batch, images[:end])
    return pairs


def unreadable(images: Sequence[ImageFile], cache: ResultCache) -> list[ImageFile]:
    """The images that cannot be decoded. This also caches the signatures of all the others."""
    return [image for image, data in zip(images, _signatures_of(images, cache)) if data is None]


class _CopySearch:
    """Searches for copies within a prefix of `images`, with the signatures in temporary files.

    `among_all` and `of_last_batch` take the prefix, so that `ResultCache.search` can key on it.
    """

    def __init__(self, images: Sequence[ImageFile], cache: ResultCache) -> None:
        self._images, self._cache = images, cache
        self._spools = [tempfile.TemporaryFile() for _ in range(SIGNATURE_SHAPE[0])]  # noqa: SIM115

    def among_all(self, images: Sequence[ImageFile], _: ResultCache) -> list[Pair]:
        return self._copies(0, len(images))

    def of_last_batch(self, images: Sequence[ImageFile], _: ResultCache) -> list[Pair]:
        return self._copies((len(images) - 1) // _BATCH * _BATCH, len(images))

    def close(self) -> None:
        for spool in self._spools:
            spool.close()

    def _copies(self, start: int, end: int) -> list[Pair]:
        """The pairs of copies between `images[start:end]` and `images[:end]`."""
        first, count = np.searchsorted(self._readable, [start, end]).tolist()
        candidates: dict[tuple[int, int], list[int]] = {}
        for spool in self._spools if count >= 3 and count > first else ():
            for numbers in _candidates(_load(spool, count), first):
                image, other, *controls = self._readable[numbers].tolist()
                candidates.setdefault((min(image, other), max(image, other)), controls)
        return self._verified(candidates)

    def _verified(self, candidates: dict[tuple[int, int], list[int]]) -> list[Pair]:
        """Enough of the true pairs among `candidates` to link each set of copies.

        Verifying a pair is slow, so none is verified whose images other pairs have linked. Each
        round takes a spanning forest of the pairs that are left.
        """
        images, links = set(chain.from_iterable(candidates)), list[tuple[int, int]]()
        while candidates:
            linked = DisjointSet(images)
            for pair in links:
                linked.merge(*pair)
            candidates = {p: others for p, others in candidates.items() if not linked.connected(*p)}
            forest = [pair for pair in candidates if linked.merge(*pair)]
            jobs = [[self._images[n] for n in (*pair, *candidates.pop(pair))] for pair in forest]
            results = self._cache.map(_verify, jobs, "compare copies")
            links += [pair for pair, result in zip(forest, results) if result and result[0]]
        return [(self._images[first], self._images[second]) for first, second in links]

    @cached_property
    def _readable(self) -> np.ndarray:
        """The indices of the readable images. Its first use adds their signatures to the files."""
        readable = np.zeros(len(self._images), bool)
        for number, data in enumerate(_signatures_of(self._images, self._cache)):
            if data:
                readable[number], size = True, len(data) // len(self._spools)
                for kind, spool in enumerate(self._spools):
                    spool.write(data[kind * size : (kind + 1) * size])
        return np.flatnonzero(readable)


def _load(spool: IO[bytes], count: int) -> np.ndarray:
    spool.seek(0)
    return np.fromfile(spool, np.float16, count * SIGNATURE_SHAPE[1]).reshape(count, -1)


def _signatures_of(images: Sequence[ImageFile], cache: ResultCache) -> Iterator[bytes | None]:
    return cache.map(_signatures, ([image] for image in images), "look for copies")


def _candidates(signatures: np.ndarray, first: int) -> Iterator[list[int]]:
    """Candidate copies by Lowe's ratio test: neighbours that are much nearer than the next ones.

    Yields the indices [image, neighbour, *controls] for each image from `first` on. The controls
    are the neighbours just beyond that gap: similar frames that are taken to be no copies.
    """
    neighbours, distances = nearest_neighbours(signatures, _NEIGHBOURS, first)
    near = distances[:, :-1]
    before_gap = (near < _DISTANCE_RATIO * distances[:, 1:]) & (near < _MAX_DISTANCE)
    for image in np.flatnonzero(before_gap.any(1)).tolist():
        others, start = neighbours[image].tolist(), 0
        for end in (np.flatnonzero(before_gap[image]) + 1).tolist():
            for other in others[start:end][:_CANDIDATES_PER_IMAGE]:
                yield [first + image, other, *others[end : end + _CONTROLS]]
            start = end


def _signatures(path: str) -> bytes:
    return signatures_of(read_raster(path)).tobytes()


def _verify(image: str, other: str, *controls: str) -> bytes:
    return bytes([is_same_capture(_grey(image), _grey(other), map(_grey, controls))])


def _grey(path: str) -> np.ndarray:
    return read_raster(path).shrunk(1)

"""Finds copies: one exposure that was shifted, cropped, flipped, resized, re-lit or saved again."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from functools import cached_property
from typing import IO

import numpy as np

from aoi.pipeline.duplicates.neighbours import nearest_neighbours
from aoi.pipeline.duplicates.result_cache import ImageFile, Pair, ResultCache
from aoi.pipeline.duplicates.same_capture import is_same_capture
from aoi.pipeline.duplicates.spectrum import SIGNATURE_SHAPE, signatures_of
from aoi.pipeline.images.raster import read_raster

_NEIGHBOURS = 16  # more images than this that are all equally alike are a line's usual frames
_DISTANCE_RATIO = 0.75  # between one neighbour and the next, at which they count as far apart
_MAX_DISTANCE = 0.3 * SIGNATURE_SHAPE[1] ** 0.5  # unrelated images are about twice as far apart
_CANDIDATES_PER_IMAGE = 3
_CONTROLS = 3
_GENERATION, _BATCH = 4096, 256  # images


def find_copies(images: Sequence[ImageFile], cache: ResultCache) -> list[Pair]:
    """The pairs of `images`, which are in the order of their days, that are one exposure.

    No two may have the same hash. The older images are searched as a whole, and the newest a batch
    at a time among all before them. Each of these searches is remembered, so most new days cost
    only their own.
    """
    settled = len(images) // _GENERATION * _GENERATION or len(images)
    with closing(_CopySearch(images, cache)) as search:
        pairs = cache.search(search.among_all, images[:settled])
        for end in range(settled + _BATCH, len(images) + _BATCH, _BATCH):
            pairs += cache.search(search.of_last_batch, images[:end])
    return pairs


def unreadable(images: Sequence[ImageFile], cache: ResultCache) -> list[ImageFile]:
    """Those of `images` that cannot be decoded. The others need not be read again for a search."""
    return [image for image, data in zip(images, _signatures_of(images, cache)) if data is None]


class _CopySearch:
    """Searches among the first so many of `images`. Their signatures wait in temporary files."""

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
        """The copies that the images from `start` to `end` have among all up to `end`."""
        first, count = np.searchsorted(self._readable, [start, end]).tolist()
        candidates: dict[tuple[int, int], list[int]] = {}
        for spool in self._spools if count >= 3 and count > first else ():
            for numbers in _candidates(_load(spool, count), first):
                image, other, *controls = self._readable[numbers].tolist()
                candidates.setdefault((min(image, other), max(image, other)), controls)
        jobs = [[self._images[n] for n in (*pair, *others)] for pair, others in candidates.items()]
        results = self._cache.map(_verify, jobs, "compare copies")
        return [(job[0], job[1]) for job, result in zip(jobs, results) if result and result[0]]

    @cached_property
    def _readable(self) -> np.ndarray:
        """The numbers of the images that have signatures. Asking for it fills the files."""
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
    """Lowe's ratio test: the neighbours of an image that are much nearer than its next ones.

    Yields an image from the number `first` on, such a neighbour, and those next ones as controls.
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

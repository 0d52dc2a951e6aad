"""Finds copies: one exposure that was shifted, cropped, flipped, resized, re-lit or saved again."""

from collections.abc import Iterator, Sequence

import numpy as np

from aoi.pipeline.likeness.exposure import is_same_exposure
from aoi.pipeline.likeness.memory import ImageFile, Memory, Pair
from aoi.pipeline.likeness.neighbours import nearest_neighbours
from aoi.pipeline.likeness.spectrum import SIGNATURE_SHAPE, signatures_of
from aoi.pipeline.scans.blas import single_threaded_blas
from aoi.pipeline.scans.raster import read_raster

_NEIGHBOURS = 16  # more images than this that are all equally alike are a line's usual frames
_DISTANCE_RATIO = 0.75  # between one neighbour and the next, at which they count as far apart
_MAX_DISTANCE = 0.3 * SIGNATURE_SHAPE[1] ** 0.5  # unrelated images are about twice as far apart
_SUSPECTS_PER_IMAGE = 3
_CONTROLS = 3


def find_copies(images: Sequence[ImageFile], memory: Memory) -> list[Pair]:
    """The pairs of `images` that are one exposure. No two of `images` may have the same hash."""
    stored = list(memory.map(_signatures, [[image] for image in images], "look for copies"))
    images = [image for image, data in zip(images, stored) if data]
    signatures = np.frombuffer(b"".join(filter(None, stored)), np.float16)
    suspects: dict[tuple[int, int], list[int]] = {}
    for view in signatures.reshape(-1, *SIGNATURE_SHAPE).swapaxes(0, 1):
        for image, other, controls in _suspects(view.astype(np.float32)):
            suspects.setdefault((min(image, other), max(image, other)), controls)
    jobs = [[images[n] for n in (*pair, *controls)] for pair, controls in suspects.items()]
    verdicts = memory.map(_verify, jobs, "compare copies")
    return [(job[0], job[1]) for job, verdict in zip(jobs, verdicts) if verdict and verdict[0]]


def _suspects(signatures: np.ndarray) -> Iterator[tuple[int, int, list[int]]]:
    """Lowe's ratio test: the neighbours of an image that are much nearer than its next ones.

    Yields the image, such a neighbour, and those next ones as controls.
    """
    if len(signatures) < 3:
        return
    with single_threaded_blas():
        neighbours, distances = nearest_neighbours(signatures, _NEIGHBOURS)
    near = distances[:, :-1]
    before_gap = (near < _DISTANCE_RATIO * distances[:, 1:]) & (near < _MAX_DISTANCE)
    for image in np.flatnonzero(before_gap.any(1)).tolist():
        others, start = neighbours[image].tolist(), 0
        for end in (np.flatnonzero(before_gap[image]) + 1).tolist():
            for other in others[start:end][:_SUSPECTS_PER_IMAGE]:
                yield image, other, others[end : end + _CONTROLS]
            start = end


def _signatures(path: str) -> bytes:
    return signatures_of(read_raster(path)).tobytes()


def _verify(image: str, other: str, *controls: str) -> bytes:
    return bytes([is_same_exposure(_grey(image), _grey(other), map(_grey, controls))])


def _grey(path: str) -> np.ndarray:
    return read_raster(path).shrunk(1)

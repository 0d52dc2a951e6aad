"""Builds a golden image from unlabelled scans of one design, as their median."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from aoi.pipeline.images.raster import read_colour, read_raster
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.registration.aligned_photo import (
    AlignedPhoto,
    PhotoTemplate,
    is_colour_photo,
)
from aoi.pipeline.tasks.defects.registration.aligned_scan import Aligned, AlignedScan
from aoi.pipeline.tasks.defects.registration.template import read_template

FEWEST_SCANS, MOST_SCANS = 3, 25
_TILE, _OVERLAP = 640, 0  # px


def golden_image(scans: Sequence[Path]) -> np.ndarray:
    """The median of `scans`, each registered to the first and lit like it, in the first's pixels.

    A defect is gone from it unless half of the scans have one in the same place.
    """
    if not FEWEST_SCANS <= len(scans) <= MOST_SCANS:
        raise InputError(f"a golden image is made from {FEWEST_SCANS} to {MOST_SCANS} scans")
    first_with: dict[str, Path] = {}
    for scan in scans:
        if (content := files.hash_file(scan)) in first_with:
            raise InputError(f"{scan} repeats {first_with[content]}, whose defects would then stay")
        first_with[content] = scan
    with _naming(scans[0]):
        align, shape = _aligner(scans[0])
    aligned = []
    for scan in scans:
        with _naming(scan):
            aligned.append(align(scan))

    median = np.empty(shape, np.uint8)
    for tiles in zip(*(each.tiles(_TILE, _OVERLAP, False, rate=False) for each in aligned)):
        x, y, right, bottom = tiles[0].box.tolist()
        median[y:bottom, x:right] = np.median([tile.scan for tile in tiles], axis=0)
    return median


def _aligner(first: Path) -> tuple[Callable[[Path], Aligned], tuple[int, ...]]:
    """What registers a scan to `first`, in colour if that has any, and the shape of its pixels."""
    reference = read_template(first)
    if not is_colour_photo(first):
        return lambda scan: AlignedScan(read_raster(scan), reference), reference.size[::-1]
    photo = PhotoTemplate(read_colour(first))
    return lambda scan: AlignedPhoto(read_colour(scan), photo), photo.pixels.shape


@contextmanager
def _naming(scan: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{scan}: {error}") from None

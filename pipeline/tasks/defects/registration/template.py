"""A golden template, with what is computed from it once for all of its scans."""

import math
import os
import threading
from collections.abc import Hashable
from functools import cached_property
from itertools import pairwise

import cachetools
import cv2
import numpy as np

from aoi.pipeline.images.arrays import array_digest
from aoi.pipeline.images.raster import ImageSource, Raster, read_raster
from aoi.pipeline.system import files
from aoi.pipeline.system.blas import single_threaded_blas
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.pixels import light
from aoi.pipeline.tasks.defects.registration.keypoints import Keypoints, find_keypoints

_CACHED_TEMPLATES = 8
_CACHED_PIXELS = 64_000_000  # in all; a larger template is kept alone

# Set by hand. Lengths are in px.
PATCH = 64  # side of the patches that are matched
MIN_SIDE = 96
_MIN_LANDMARK_SPACING = 128
_LANDMARK_SPACING = 288
_LANDMARKS_PER_SIDE = 20, 100  # the range aimed at, unless they would lie too close
_EDGE_WEIGHT = 0.05  # of the larger eigenvalue, so that a cell without corners offers an edge
_MIN_FLAT_SAMPLES = 50  # of each tone


class Template:
    """A reference image of a good board, prepared for registration and binarisation.

    `lattice` holds the x and the y at which illumination is sampled. `bright` and `flat` are
    boolean (len(y), len(x)): whether a sample has the brighter tone, and whether it is clear of
    edges. `levels` are the grey levels of the two tones, and `spacing` is the px between landmarks.
    """

    def __init__(self, raster: Raster) -> None:
        self.raster, self.size = raster, raster.size
        side = math.sqrt(math.prod(self.size))
        fewest, most = _LANDMARKS_PER_SIDE
        self.spacing = max(
            min(side / fewest, _LANDMARK_SPACING), _MIN_LANDMARK_SPACING, side / most
        )
        self.lattice = xs, ys = light.lattice(self.size)
        x, y = np.meshgrid(xs, ys)
        self.samples = samples = raster.at(x, y)
        self.bright = samples > 127
        self.levels = light.Levels.constant(self.size, 0, 255)
        if not light.is_bilevel(samples):
            self.bright = light.guess_bright(samples)
            everywhere = np.ones_like(self.bright)
            self.levels = light.fit_levels(self.size, samples, self.bright, everywhere)
        # Samples on an edge are a blend of both tones, and would pull the two levels together.
        neighbours = [raster.at(x + dx, y + dy) for dx, dy in ((2, 2), (-2, 2), (2, -2), (-2, -2))]
        contrast = float(np.abs(self.levels.bright - self.levels.dark).mean())
        self.flat = np.ptp([samples, *neighbours], axis=0) < contrast / 2
        if min(np.sum(self.flat & t) for t in (self.bright, ~self.bright)) < _MIN_FLAT_SAMPLES:
            self.flat[:] = True
        if self.levels.dark.size > 1:
            self.levels = light.fit_levels(self.size, samples, self.bright, self.flat)

    @cached_property
    def overview(self) -> np.ndarray:
        """The template downsampled to about a million pixels."""
        return self.raster.shrunk(self.raster.overview_factor)

    @cached_property
    def keypoints(self) -> Keypoints:
        """Its SIFT keypoints."""
        return find_keypoints(self.raster)

    @cached_property
    def landmarks(self) -> np.ndarray:
        """The (n, 2) top-left (x, y) of the patches to match.

        Each is centred on the strongest Shi-Tomasi corner in its cell of a grid.
        """
        factor = self.raster.overview_factor
        small = self.overview
        while factor < 4:
            small, factor = cv2.pyrDown(small), factor * 2
        block = max(2, PATCH // factor // 2)
        eigenvalues = cv2.cornerEigenValsAndVecs(small, block, 3)[..., :2]
        strength = eigenvalues.min(-1) + _EDGE_WEIGHT * eigenvalues.max(-1)
        xs, ys = (
            np.linspace(0, cells, max(1, round(side / self.spacing)) + 1).astype(int)
            for cells, side in zip(strength.shape[::-1], self.size)
        )
        peaks = []
        for top, bottom in pairwise(ys):
            for left, right in pairwise(xs):
                _, best, _, (x, y) = cv2.minMaxLoc(strength[top:bottom, left:right])
                if best > 0:
                    peaks.append((left + x, top + y))
        corners = np.array(peaks, int).reshape(-1, 2) * factor - PATCH // 2
        return np.clip(corners, 0, np.array(self.size) - PATCH)


def _identity(source: ImageSource) -> Hashable:
    """A file is recognised by its path, size and times of change, and an array by its pixels."""
    if isinstance(source, np.ndarray):
        return array_digest(source)
    if isinstance(source, str | os.PathLike) and os.path.isfile(path := os.fspath(source)):
        return path, *files.stamp(path)
    return object()  # equal to no other


def _room_for(template: Template) -> int:
    return min(max(math.prod(template.size), _CACHED_PIXELS // _CACHED_TEMPLATES), _CACHED_PIXELS)


@cachetools.cached(
    cachetools.LRUCache(_CACHED_PIXELS, _room_for), _identity, condition=threading.Condition()
)
def read_template(source: ImageSource) -> Template:
    """Read a template, or reuse a recent one, since the scans of one design come in runs.

    Threads that ask for one new template at once read it only once.
    """
    raster = read_raster(source)
    if min(raster.size) < MIN_SIDE:
        raise InputError(f"is smaller than {MIN_SIDE} px a side, too small to register to")
    with single_threaded_blas():
        return Template(raster)

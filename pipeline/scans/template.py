"""A golden template, with everything about it that many scans can share."""

import math
from functools import cached_property, lru_cache
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline import files
from aoi.pipeline.errors import InputError
from aoi.pipeline.scans import light
from aoi.pipeline.scans.raster import Raster, read_raster

PATCH = 64
MIN_SIDE = 96
_LANDMARK_SPACING = 288


class Template:
    def __init__(self, raster: Raster) -> None:
        self.raster, self.size = raster, raster.size
        side = math.sqrt(math.prod(self.size))
        self.spacing = max(min(side / 20, _LANDMARK_SPACING), 128, side / 100)  # of the landmarks
        self.lattice = xs, ys = light.lattice(self.size)
        x, y = np.meshgrid(xs, ys)
        samples = raster.at(x, y)
        self.bright = samples > 127
        self.levels = light.Levels.constant(self.size, 0, 255)
        if not light.is_bilevel(samples):
            self.bright = light.guess_bright(samples)
            everywhere = np.ones_like(self.bright)
            self.levels = light.fit_levels(self.size, samples, self.bright, everywhere)
        # Samples on an edge are a blend of both tones, and would pull the two levels together.
        near = [raster.at(x + dx, y + dy) for dx, dy in ((2, 2), (-2, 2), (2, -2), (-2, -2))]
        contrast = float(np.abs(self.levels.bright - self.levels.dark).mean())
        self.plain = np.ptp([samples, *near], axis=0) < contrast / 2
        if min(np.sum(self.plain & self.bright), np.sum(self.plain & ~self.bright)) < 50:
            self.plain[:] = True
        if self.levels.dark.size > 1:
            self.levels = light.fit_levels(self.size, samples, self.bright, self.plain)

    @cached_property
    def overview(self) -> np.ndarray:
        return self.raster.shrunk(self.raster.overview_factor)

    @cached_property
    def landmarks(self) -> np.ndarray:
        """Top-left corners of the patches to match: the most corner-like spot of each cell."""
        factor = self.raster.overview_factor
        small = self.overview
        while factor < 4:
            small, factor = cv2.pyrDown(small), factor * 2
        block = max(2, PATCH // factor // 2)
        values = cv2.cornerEigenValsAndVecs(small, block, 3)[..., :2]
        strength = values.min(-1) + 0.05 * values.max(-1)
        xs, ys = (
            np.linspace(0, cells, max(1, round(side / self.spacing)) + 1).astype(int)
            for cells, side in zip(strength.shape[::-1], self.size)
        )
        spots = []
        for top, bottom in pairwise(ys):
            for left, right in pairwise(xs):
                _, best, _, (x, y) = cv2.minMaxLoc(strength[top:bottom, left:right])
                if best > 0:
                    spots.append((left + x, top + y))
        corners = np.array(spots, int).reshape(-1, 2) * factor - PATCH // 2
        return np.clip(corners, 0, np.array(self.size) - PATCH)


def read_template(path: str | Path) -> Template:
    """The last template read stays in memory, since scans of one design come in runs."""
    return _read(str(path), tuple(files.stamp(path)) if Path(path).is_file() else ())


@lru_cache(maxsize=1)
def _read(path: str, _stamp: tuple[int, ...]) -> Template:
    raster = read_raster(path)
    if min(raster.size) < MIN_SIDE:
        raise InputError(f"is smaller than {MIN_SIDE} px a side, too small to register to")
    return Template(raster)

"""A registered scan, cut into tiles that lie pixel for pixel on the template's."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import ThreadpoolController

from aoi.pipeline.errors import InputError
from aoi.pipeline.scans import light
from aoi.pipeline.scans.difference import difference
from aoi.pipeline.scans.raster import Raster, read_raster
from aoi.pipeline.scans.registration import register
from aoi.pipeline.scans.template import Template, read_template
from aoi.pipeline.scans.tiling import tile_grid

# A pair cut to one size and a few pixels out of line always misses a thin rim of the template.
RIM = 8
_BATCH = 8
_CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_NEAR = np.ones((3, 3), np.uint8)


@dataclass(frozen=True)
class TilePair:
    """`box` is in template pixels. Where the scan does not reach, `scan` repeats the template."""

    box: np.ndarray
    scan: np.ndarray
    template: np.ndarray
    quality: float | None  # share of the template's edges that the scan has within 1 px
    uncovered: float  # share of the tile that the scan does not reach
    difference: np.ndarray  # non-zero where the two differ by more than a ragged edge


def template_tile(template: Template, box: np.ndarray, binarise: bool) -> np.ndarray:
    x, y, right, bottom = box.tolist()
    grey = template.raster.window(x, y, right - x, bottom - y)
    return _finish(grey, x, y, template.levels, template, binarise)


class AlignedScan:
    """A scan with its warp and its light known."""

    def __init__(self, scan: Raster, template: Template) -> None:
        _single_threaded_blas()
        self.scan, self.template = scan, template
        self.warp = register(scan, template)
        u, v = self.warp.grid(*template.lattice)
        covered = (u > 0) & (v > 0) & (u < scan.width - 1) & (v < scan.height - 1)
        samples = scan.at(u + 0.5, v + 0.5)
        usable = covered & template.plain
        self.levels = light.fit_levels(template.size, samples, template.bright, usable)
        # Away from edges a board has two tones. A third is blur, noise, dirt, or drawing on it.
        self.midtones = float(np.mean(self.levels.is_between(samples) & usable))

    def tiles(
        self, side: int, overlap: int, binarise: bool, rate: bool = True
    ) -> Iterator[TilePair]:
        """Row by row. Without `rate`, which saves time, no tile has a quality."""
        grid = tile_grid(self.template.size, side, overlap)
        # OpenCV releases the GIL. A worker process is set to one thread, and stays there.
        with ThreadPoolExecutor(min(cv2.getNumThreads(), _BATCH)) as threads:
            each = threads.map if cv2.getNumThreads() > 1 and len(grid) > _BATCH else map
            for start in range(0, len(grid), _BATCH):
                yield from each(partial(self._tile, binarise, rate), grid[start : start + _BATCH])
                if start % (4 * _BATCH) == 0:
                    self.scan.release()
                    self.template.raster.release()

    def _tile(self, binarise: bool, rate: bool, box: np.ndarray) -> TilePair:
        (x, y, right, bottom), (width, height) = box.tolist(), self.template.size
        grey, missed = self.warp.sample(self.scan, x, y, right - x, bottom - y)
        scan = _finish(grey, x, y, self.levels, self.template, binarise)
        golden = template_tile(self.template, box, binarise)
        two_tone = scan, golden
        if not binarise:
            two_tone = self.levels.binarise(grey, x, y), template_tile(self.template, box, True)
        uncovered = 0.0
        if missed is not None and missed.any():
            np.copyto(scan, golden, where=missed)
            np.copyto(*two_tone, where=missed)
            within_rim = missed[
                max(RIM - y, 0) : height - RIM - y, max(RIM - x, 0) : width - RIM - x
            ]
            uncovered = float(within_rim.mean())
        quality = _edge_agreement(*two_tone, missed) if rate else None
        return TilePair(box, scan, golden, quality, uncovered, difference(scan, golden))


def align_files(scan: str | Path, template: str | Path) -> AlignedScan:
    try:
        golden = read_template(template)
    except InputError as error:
        raise InputError(f"its template {Path(template).name} {error}") from None
    return AlignedScan(read_raster(scan), golden)


def _finish(
    grey: np.ndarray, x: int, y: int, levels: light.Levels, template: Template, binarise: bool
) -> np.ndarray:
    if binarise:
        return levels.binarise(grey, x, y)
    tones = float(template.levels.dark.mean()), float(template.levels.bright.mean())
    return levels.even(grey, x, y, *tones)


def _edge_agreement(
    scan: np.ndarray, template: np.ndarray, missed: np.ndarray | None
) -> float | None:
    edges = cv2.subtract(template, cv2.erode(template, _CROSS))
    if missed is not None:
        edges[missed] = 0
    total = cv2.countNonZero(edges)
    if total < 50:
        return None
    near = cv2.dilate(cv2.subtract(scan, cv2.erode(scan, _CROSS)), _NEAR)
    return cv2.countNonZero(cv2.bitwise_and(edges, near)) / total


@cache
def _single_threaded_blas() -> None:
    """Sums then come out the same in every worker, and small products are faster too."""
    ThreadpoolController().select(internal_api="openblas").limit(limits=1)

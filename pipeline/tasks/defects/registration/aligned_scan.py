"""Registers a scan, and cuts it into tiles that match the template's pixel for pixel."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.tile_grid import tile_grid
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.blur import SHARP
from aoi.pipeline.images.kernels import CROSS, square
from aoi.pipeline.images.raster import ImageSource, Raster, read_raster
from aoi.pipeline.system.blas import single_threaded_blas
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.pixels import light
from aoi.pipeline.tasks.defects.pixels.colour_difference import Blobs
from aoi.pipeline.tasks.defects.pixels.difference import difference, hairlines
from aoi.pipeline.tasks.defects.pixels.midtones import Tones
from aoi.pipeline.tasks.defects.registration.register import register
from aoi.pipeline.tasks.defects.registration.template import Template, read_template

# A scan of its template's size is never quite in line, and misses a strip along the border. Lengths
# are in px. The outermost ones may go unseen, and so may the rim where the template is plain.
_OUTERMOST, RIM = 2, 8
_PLAIN_REACH = 6  # from a plain pixel to any edge; the copper checks let an edge stray by 5
_PLAIN_RANGE = 16  # grey levels within that reach; copper under a solder mask shows by about 30
_MIN_EDGE_PIXELS = 50  # for a tile to have a quality; set by hand
_BATCH = 8  # tiles


@dataclass(frozen=True)
class TilePair:
    """One tile of a registered scan and the same tile of its template, in grey or BGR bytes.

    `box` is xyxy in template px. Where the scan does not reach, `scan` repeats the template.
    """

    box: np.ndarray
    scan: np.ndarray
    template: np.ndarray
    quality: float | None  # share of the template's edges that the scan has within 1 px
    uncovered: float  # share of the tile that the scan does not reach
    difference: np.ndarray  # non-zero where the two differ by more than a ragged edge
    blur: float  # px of Gaussian sigma by which the scan is softer than the template
    blobs: Blobs | None = None  # of difference, in a colour tile


def _is_plain(template: np.ndarray) -> np.ndarray:
    """A boolean mask of the pixels of a grey or BGR tile that have no edge nearby."""
    spread = cv2.morphologyEx(template, cv2.MORPH_GRADIENT, square(2 * _PLAIN_REACH + 1))
    return (spread if spread.ndim == 2 else np.maximum.reduce(cv2.split(spread))) < _PLAIN_RANGE


class Aligned(ABC):
    """An image registered to its template.

    `scan` is the image in grey, `warp` maps the template to it, and `levels` are the grey levels of
    its two tones. `midtones` is the fraction of samples that lie clear of edges and have neither
    tone. Within the boxes `ignored`, (n, 4) xyxy in template px, the tiles repeat the template.
    """

    levels: light.Levels
    midtones: float
    marks = np.empty((0, 4))  # boxes that must get a call, whatever the tiles show there
    # Known only of a finished board: the share of its copper's edges that cannot be seen, and
    # whether the scan shows a second such board.
    not_seen: float | None = None
    has_copies: bool | None = None

    def __init__(self, scan: Raster, warp: Warp) -> None:
        self.scan, self.warp, self.ignored = scan, warp, np.empty((0, 4), int)

    def tiles(
        self, side: int, overlap: int, binarise: bool, rate: bool = True
    ) -> Iterator[TilePair]:
        """Yield tiles of `side` px, row by row, binarised or else flat-field corrected.

        Neighbours share at least `overlap` px. `rate=False` saves the time of measuring `quality`.
        """
        grid = tile_grid(self.warp.size, side, overlap)
        # OpenCV releases the GIL. A worker process is set to one thread, and stays there.
        with ThreadPoolExecutor(min(cv2.getNumThreads(), _BATCH)) as threads:
            map_tiles = threads.map if cv2.getNumThreads() > 1 and len(grid) > _BATCH else map
            cut = partial(self._tile, binarise, rate)
            for start in range(0, len(grid), _BATCH):
                yield from map_tiles(cut, grid[start : start + _BATCH])
                if start % (4 * _BATCH) == 0:
                    self._release()

    @abstractmethod
    def _tile(self, binarise: bool, rate: bool, box: np.ndarray) -> TilePair: ...

    def _release(self) -> None:
        self.scan.release()

    def _unseen_in(
        self, box: np.ndarray, outside: np.ndarray | None, template: np.ndarray
    ) -> tuple[float, np.ndarray | None]:
        """`TilePair.uncovered`, and a mask of the pixels that are `outside` the scan or ignored."""
        ignored = self._ignored_in(box)
        if outside is None or not outside.any():
            return 0.0, ignored
        missed = outside if ignored is None else outside & ~ignored
        exempt = self._along_border(box, _OUTERMOST)
        if (missed & ~exempt).any():
            exempt |= self._along_border(box, RIM) & _is_plain(template)
        return float((missed & ~exempt).mean()), outside if ignored is None else outside | ignored

    def _along_border(self, box: np.ndarray, depth: int) -> np.ndarray:
        """A boolean mask of a tile's pixels that lie within `depth` px of the template's border."""
        (x, y), (width, height) = box[:2].tolist(), self.warp.size
        mask = np.ones(geometry.sizes(box)[::-1], bool)
        mask[max(depth - y, 0) : height - depth - y, max(depth - x, 0) : width - depth - x] = False
        return mask

    def _ignored_in(self, box: np.ndarray) -> np.ndarray | None:
        """A boolean mask of a tile's pixels that are `ignored`. None if there is none."""
        within = geometry.intersection(self.ignored, box)
        within = within[geometry.areas(within) > 0] - np.tile(box[:2], 2)
        if not len(within):
            return None
        mask = np.zeros(geometry.sizes(box)[::-1], bool)
        for x1, y1, x2, y2 in within.astype(int).tolist():
            mask[y1:y2, x1:x2] = True
        return mask


class AlignedScan(Aligned):
    """A scan of two tones. Raises InputError if it cannot be registered."""

    def __init__(self, scan: Raster, template: Template) -> None:
        self.template = template
        with single_threaded_blas():
            super().__init__(scan, register(scan, template))
            u, v = self.warp.grid(*template.lattice)
            covered = (u > 0) & (v > 0) & (u < scan.width - 1) & (v < scan.height - 1)
            samples = scan.at(u + 0.5, v + 0.5)
            usable = covered & template.flat
            self.levels = light.fit_levels(template.size, samples, template.bright, usable)
        self._tones = self.levels  # those of `_window`
        # Away from edges a board has two tones. A third is blur, noise, dirt, or drawing on it.
        self.midtones = float(np.mean(self.levels.is_between(samples) & usable))

    def _release(self) -> None:
        super()._release()
        self.template.raster.release()

    def _window(self, x: int, y: int, *size: int) -> tuple[np.ndarray, np.ndarray | None]:
        """The scan in grey over a window of the template, as `Warp.sample` gives it."""
        return self.warp.sample(self.scan, x, y, *size)

    def _tile(self, binarise: bool, rate: bool, box: np.ndarray) -> TilePair:
        x, y, right, bottom = box.tolist()
        with single_threaded_blas():
            grey, outside = self._window(x, y, right - x, bottom - y)
        raw_template = self.template.raster.window(x, y, right - x, bottom - y)
        drawn = self.template.levels.binarise(raw_template, x, y)
        uncovered, unseen = self._unseen_in(box, outside, drawn)
        seen, blur = self._binarise(grey, drawn, x, y, unseen)
        scan, template = seen, drawn
        if not binarise:
            levels = self.template.levels
            tones = float(levels.dark.mean()), float(levels.bright.mean())
            scan = self._tones.flat_field(grey, x, y, *tones)
            template = levels.flat_field(raw_template, x, y, *tones)
        if unseen is not None:
            np.copyto(scan, template, where=unseen)
            np.copyto(seen, drawn, where=unseen)
        differs = difference(scan, template)
        if not cv2.hasNonZero(differs):
            differs = hairlines(seen, drawn)
        quality = tile_edge_agreement(seen, drawn, unseen) if rate else None
        return TilePair(box, scan, template, quality, uncovered, differs, blur)

    def _binarise(
        self, grey: np.ndarray, drawn: np.ndarray, x: int, y: int, unseen: np.ndarray | None
    ) -> tuple[np.ndarray, float]:
        """The scan's window at (x, y) in two tones, with its films, and `TilePair.blur`."""

        @cache
        def template() -> Tones:
            window = self.template.raster.window(x, y, *grey.shape[::-1])
            return self.template.levels.split(window, x, y)

        seen = self._tones.split(grey, x, y)
        if unseen is not None:
            seen.midtones[unseen] = 0
        excess = seen.blur**2 - (template().blur ** 2 if seen.blur > SHARP else 0)
        return seen.with_films(drawn, lambda: template().midtones), max(excess, 0) ** 0.5


def align_files(scan: ImageSource, template: ImageSource) -> AlignedScan:
    """Read a scan and its template, each a file or an array, and register them."""
    reference = template_of_scan(template)
    return AlignedScan(read_raster(scan), reference)


def template_of_scan(template: ImageSource) -> Template:
    """Read a template. An error is worded to follow the name of the scan."""
    try:
        return read_template(template)
    except InputError as error:
        name = f" {Path(template).name}" if isinstance(template, str | os.PathLike) else ""
        raise InputError(f"its template{name} {error}") from None


def tile_edge_agreement(
    scan: np.ndarray, template: np.ndarray, outside: np.ndarray | None
) -> float | None:
    """Return the fraction of the template's edge pixels that have a scan edge within 1 px."""
    edges = cv2.subtract(template, cv2.erode(template, CROSS))
    if outside is not None:
        edges[outside] = 0
    total = cv2.countNonZero(edges)
    if total < _MIN_EDGE_PIXELS:
        return None
    near = cv2.dilate(cv2.subtract(scan, cv2.erode(scan, CROSS)), square(3))
    return cv2.countNonZero(cv2.bitwise_and(edges, near)) / total

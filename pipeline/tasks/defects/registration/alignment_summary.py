"""Sums up a scan as its tiles go by: how well it fits, and signatures that expose copies."""

from typing import TypedDict

import cv2
import numpy as np

from aoi.pipeline.images.raster import thumbnail_of
from aoi.pipeline.schema.rows import AlignmentNotes, TileFit
from aoi.pipeline.tasks.defects.registration.aligned_scan import Aligned, TilePair

_SIGNATURE_CELL = 16  # px
_SIGNATURE_LENGTH = 256
_SPARSE_SIDE = 256  # pixels along each side that are sampled for the thumbnail


class Fit(TypedDict):
    """How a scan lies on its template. `aoi align` prints these."""

    angle: float  # degrees, clockwise
    scale: float
    shift: float  # px between the centres
    quality: float | None  # the mean of the tiles that have edges
    uncovered: float  # share of the template


class AlignmentSummary:
    """Call `add` for every tile, and then `fit` or `alignment`."""

    def __init__(self, aligned: Aligned) -> None:
        self._aligned = aligned
        self._difference_signature = np.zeros(_SIGNATURE_LENGTH)
        self.tiles: list[TileFit] = []

    def add(self, tile: TilePair) -> TileFit:
        """Note a tile, and return how well it fits."""
        x, y, right, bottom = tile.box.tolist()
        differing = cv2.countNonZero(tile.difference)
        if differing:
            self._add_to_signature(tile.difference, x, y)
        fit = TileFit(
            x=x,
            y=y,
            width=right - x,
            height=bottom - y,
            quality=tile.quality,
            uncovered=tile.uncovered,
            differing=differing,
        )
        self.tiles.append(fit)
        return fit

    def fit(self) -> Fit:
        """The fit of the whole scan."""
        warp, scan = self._aligned.warp, self._aligned.scan
        rated = [tile["quality"] for tile in self.tiles if tile["quality"] is not None]
        centre = np.array([warp.size]) / 2
        return Fit(
            angle=warp.angle,
            scale=warp.scale,
            shift=float(np.linalg.norm(warp.to_scan(centre) - np.array(scan.size) / 2)),
            quality=float(np.mean(rated)) if rated else None,
            uncovered=float(np.mean([tile["uncovered"] for tile in self.tiles])),
        )

    def alignment(self) -> AlignmentNotes:
        """The fit, the warp, and the measures by which the audit finds outliers and copies."""
        scan, levels = self._aligned.scan, self._aligned.levels
        x, y = np.meshgrid(*(np.linspace(0, side - 2, _SPARSE_SIDE) for side in scan.size))
        dark, bright = float(levels.dark.mean()), float(levels.bright.mean())
        return {
            **self.fit(),
            "brightness": (dark + bright) / 2,
            "contrast": abs(bright - dark),
            "midtones": self._aligned.midtones,
            "look": thumbnail_of(scan.at(x, y)),
            "marks": self._difference_signature.astype(np.float32).tobytes(),
            "warp": self._aligned.warp.to_bytes(),
        }

    def _add_to_signature(self, difference: np.ndarray, x: int, y: int) -> None:
        """Feature hashing of the cells where the scan clearly differs from its template.

        Two scans that differ in the same places get signatures with a high cosine similarity.
        """
        solid = cv2.findNonZero(cv2.erode(difference, np.ones((3, 3), np.uint8)))
        if solid is not None:
            column, row = ((solid.reshape(-1, 2) + (x, y)) // _SIGNATURE_CELL).astype(np.uint64).T
            cells, area = np.unique(row << np.uint64(20) | column, return_counts=True)
            mixed = cells * np.uint64(0x9E3779B97F4A7C15)  # SplitMix64's constants
            mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
            bins, sign = mixed >> np.uint64(56), (mixed >> np.uint64(55) & np.uint64(1)) * 2.0 - 1
            np.add.at(self._difference_signature, bins.astype(int), sign * np.sqrt(area))

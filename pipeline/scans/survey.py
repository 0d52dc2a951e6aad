"""Sums up a scan as its tiles go by: how well it fits, and signatures that expose copies."""

from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from aoi.pipeline.params import TileParams
from aoi.pipeline.scans.pairs import AlignedScan, TilePair, align_files
from aoi.pipeline.scans.raster import look_of

if TYPE_CHECKING:  # Arrow is slow to import, and `aoi align` does without it
    from aoi.pipeline.scans.shards import PairWriter

_MARK_CELL = 16
_MARK_BINS = 256


def cut(scan: Path, template: Path, params: TileParams, shards: "PairWriter") -> dict:
    """Store a scan's tiles, and return its row of `alignments` with its rows of `tiles`."""
    aligned = align_files(scan, template)
    survey = Survey(aligned)
    for tile in aligned.tiles(params.size, params.overlap, params.binarise):
        survey.add(tile).update(shards.add(tile.scan, tile.template))
    return (
        survey.fit()
        | survey.appearance()
        | {"warp": aligned.warp.to_bytes(), "tiles": survey.tiles}
    )


class Survey:
    def __init__(self, aligned: AlignedScan) -> None:
        self._aligned = aligned
        self._marks = np.zeros(_MARK_BINS)
        self.tiles: list[dict] = []

    def add(self, tile: TilePair) -> dict:
        """Note a tile, and return its row for the `tiles` table, still without pixels."""
        x, y, right, bottom = tile.box.tolist()
        differing = cv2.countNonZero(tile.difference)
        if differing:
            self._add_marks(tile.difference, x, y)
        row = {"x": x, "y": y, "width": right - x, "height": bottom - y}
        row |= {"quality": tile.quality, "uncovered": tile.uncovered, "differing": differing}
        self.tiles.append(row)
        return row

    def fit(self) -> dict:
        """The figures that `aoi align` prints. A tile with no edges counts as the scan does."""
        warp, scan = self._aligned.warp, self._aligned.scan
        rated = [tile["quality"] for tile in self.tiles if tile["quality"] is not None]
        centre = np.array([warp.size]) / 2
        return {
            "angle": warp.angle,
            "scale": warp.scale,
            "shift": float(np.linalg.norm(warp.to_scan(centre) - np.array(scan.size) / 2)),
            "quality": float(np.mean(rated)) if rated else None,
            "uncovered": float(np.mean([tile["uncovered"] for tile in self.tiles])),
        }

    def appearance(self) -> dict:
        scan, levels = self._aligned.scan, self._aligned.levels
        x, y = np.meshgrid(*(np.linspace(0, side - 2, 256) for side in scan.size))
        dark, bright = float(levels.dark.mean()), float(levels.bright.mean())
        return {
            "brightness": (dark + bright) / 2,
            "contrast": abs(bright - dark),
            "midtones": self._aligned.midtones,
            "look": look_of(scan.at(x, y)),
            "marks": self._marks.astype(np.float32).tobytes(),
        }

    def _add_marks(self, difference: np.ndarray, x: int, y: int) -> None:
        """Hash where the scan clearly differs into a short vector, keeping angles between scans."""
        solid = cv2.findNonZero(cv2.erode(difference, np.ones((3, 3), np.uint8)))
        if solid is not None:
            column, row = ((solid.reshape(-1, 2) + (x, y)) // _MARK_CELL).astype(np.uint64).T
            cells, area = np.unique(row << np.uint64(20) | column, return_counts=True)
            mixed = cells * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(29)) * np.uint64(0xBF58476D1CE4E5B9)
            bins, sign = mixed >> np.uint64(56), (mixed >> np.uint64(55) & np.uint64(1)) * 2.0 - 1
            np.add.at(self._marks, bins.astype(int), sign * np.sqrt(area))

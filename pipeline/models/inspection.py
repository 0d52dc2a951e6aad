"""Judges a scan straight from its file, storing nothing."""

from collections.abc import Iterator
from pathlib import Path

import cv2

from pipeline.errors import InputError
from pipeline.models.detector import Detector, Inspection, Tile
from pipeline.scans.pairs import align_files


def inspect_scan(detector: Detector, scan: str | Path, template: str | Path) -> Inspection:
    """A scan that cannot be read or registered gets the verdict `error`."""
    try:
        aligned = align_files(scan, template)
    except InputError as error:
        return Inspection("error", None, [], str(error))
    cut, uncovered = detector.card.tile, []

    def tiles() -> Iterator[Tile]:
        for tile in aligned.tiles(cut.size, cut.overlap, cut.binarise, rate=False):
            if tile.uncovered:
                uncovered.append(tile.box.tolist())
            yield tile.box, (tile.scan, tile.template) if cv2.hasNonZero(tile.difference) else None

    found = detector.detect(tiles())
    return detector.judge(found, aligned.warp, aligned.scan.size, uncovered)

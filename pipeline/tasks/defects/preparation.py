"""A model sees the scan registered to its template, a tile at a time, beside the template."""

from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from aoi.pipeline import deeppcb
from aoi.pipeline.errors import InputError
from aoi.pipeline.rows import TileNotes
from aoi.pipeline.scans.pairs import AlignedScan, align_files
from aoi.pipeline.scans.preparation import Preparation, StoredImage
from aoi.pipeline.scans.raster import ImageSource
from aoi.pipeline.scans.windows import PreparedImage, View
from aoi.pipeline.tasks.defects.params import ScanTiling
from aoi.pipeline.tasks.defects.survey import Survey

if TYPE_CHECKING:  # inspection does without Arrow
    from aoi.pipeline.scans.shards import PairWriter


class ScanPreparation(Preparation[ScanTiling]):
    """Tiles are in the template's pixels."""

    refusal_check = "registration"

    def template_for(self, image: ImageSource, given: ImageSource | None) -> ImageSource:
        if given is not None:
            return given
        if isinstance(image, np.ndarray):
            raise InputError("a scan needs its golden image: give a template")
        if stem := deeppcb.template_stem(Path(image).stem):
            return Path(image).with_stem(stem)
        raise InputError(f"{image} needs its golden image: add --template")

    def prepare(
        self, image: ImageSource, template: ImageSource | None, params: ScanTiling
    ) -> PreparedImage:
        aligned = _align(image, template)
        views = (
            View(
                tile.box,
                (tile.scan, tile.template) if cv2.hasNonZero(tile.difference) else None,
                bool(tile.uncovered),
            )
            for tile in aligned.tiles(params.size, params.overlap, params.binarise, rate=False)
        )
        return PreparedImage(views, aligned.warp, aligned.scan.size)

    def store(
        self, image: Path, template: Path | None, params: ScanTiling, shards: "PairWriter"
    ) -> StoredImage:
        aligned = _align(image, template)
        survey = Survey(aligned)
        tiles: list[TileNotes] = [
            {**survey.add(tile), **shards.add([tile.scan, tile.template])}
            for tile in aligned.tiles(params.size, params.overlap, params.binarise)
        ]
        return StoredImage(survey.alignment(), tiles)


def _align(scan: ImageSource, template: ImageSource | None) -> AlignedScan:
    if template is None:
        raise InputError("has no template")
    return align_files(scan, template)


PLUGIN = ScanPreparation()

"""A model sees the scan registered to its template, a tile at a time, beside the template."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import cv2
import numpy as np

from aoi.pipeline.catalog.cad_package import is_cad
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.images.raster import ImageSource, check_size, read_colour
from aoi.pipeline.schema.rows import TileNotes
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.cad.templates import check_scan_size
from aoi.pipeline.tasks.defects.params import ScanTiling
from aoi.pipeline.tasks.defects.pixels.colour_difference import ColourDifference, with_blobs
from aoi.pipeline.tasks.defects.pixels.difference import difference
from aoi.pipeline.tasks.defects.registration.aligned_scan import Aligned, TilePair
from aoi.pipeline.tasks.defects.registration.alignment_summary import AlignmentSummary
from aoi.pipeline.tasks.defects.registration.template_coverage import check_nothing_outside
from aoi.pipeline.tasks.defects.templates.working import WorkingTemplate
from aoi.pipeline.tiles.jpeg_tiles import decode_jpeg, encode_jpeg
from aoi.pipeline.tiles.preparation import Preparation, StoredImage
from aoi.pipeline.tiles.windows import Planes, PreparedImage, View, Window

if TYPE_CHECKING:  # inspection does without Arrow
    from aoi.pipeline.tiles.shards import PairWriter, TileStore

_MOST_BLUR = 1.75  # px of Gaussian sigma; set on DeepPCB's val split


@dataclass(frozen=True)
class PreparedScan(PreparedImage):
    """`Aligned` explains `marks` and `not_seen`. Both the boxes and the scale are the views'."""

    pixels_per_mm: float | None = None
    marks: np.ndarray = field(default_factory=lambda: np.empty((0, 4)))
    not_seen: float | None = None


class ScanPreparation(Preparation[ScanTiling]):
    """Tiles are in the pixels of the template at the working scale."""

    refusal_check = "registration"

    def check_size(self, image: Path, template: Path | None) -> None:
        check_scan_size(image, [template] if template else [])

    def is_drawn_for_each_image(self, template: Path) -> bool:
        return is_cad(template)

    def prepare(
        self, image: ImageSource, template: ImageSource | None, params: ScanTiling
    ) -> PreparedImage:
        working = WorkingTemplate.read(template, image, params)
        inverted = working.differs_from(params.tone, params.copper)
        return prepare_scan(image, working, inverted, params)

    def store(
        self, image: Path, template: Path | None, params: ScanTiling, shards: "PairWriter"
    ) -> StoredImage:
        working = WorkingTemplate.read(template, image, params)
        aligned = _align(image, working, params)
        summary = AlignmentSummary(aligned)
        inverted = working.differs_from(params.tone, params.copper)
        tiles: list[TileNotes] = [
            {**summary.add(tile), **shards.add(_planes(tile, inverted))}
            for tile in _sharp_tiles(aligned, working.scale, params, rate=True)
        ]
        alignment = summary.alignment()
        alignment["warp"] = aligned.warp.onto_larger(working.scale).to_bytes()
        return StoredImage(alignment, tiles)

    def stored_views(self, tiles: Sequence[Window], store: "TileStore") -> Iterator[View]:
        for tile in tiles:
            scan, template = planes = store.read_window(tile)
            differs = (
                ColourDifference(*planes).mask if scan.ndim == 3 else difference(scan, template)
            )
            yield View(tile.xyxy, planes if differs.any() else None)


def prepare_scan(
    image: ImageSource, working: WorkingTemplate, inverted: bool, params: ScanTiling
) -> PreparedScan:
    """Register and tile a scan at the working scale. `inverted` swaps the tiles' two tones."""
    aligned, size = _align(image, working, params), check_size(image)[:2]

    def view(tile: TilePair) -> View:
        differs = cv2.hasNonZero(tile.difference)
        planes = _as_stored(tile, inverted) if differs else None
        return View(tile.box, planes, bool(tile.uncovered))

    views = map(view, _sharp_tiles(aligned, working.scale, params, rate=False))
    warp = aligned.warp.onto_larger(working.scale)
    per_mm = working.drawing.pixels_per_mm / working.scale if working.drawing else None
    is_ignored = geometry.contains(aligned.ignored, aligned.marks[:, None]).any(1)
    marks = aligned.marks[~is_ignored]
    return PreparedScan(views, warp, size, working.picture, per_mm, marks, aligned.not_seen)


def _planes(tile: TilePair, inverted: bool) -> Planes:
    return (~tile.scan, ~tile.template) if inverted else (tile.scan, tile.template)


def _as_stored(tile: TilePair, inverted: bool) -> Planes:
    """A photo gets the JPEG loss that stored tiles have, since the model has learnt from those."""
    scan, template = planes = _planes(tile, inverted)
    return (
        with_blobs((decode_jpeg(encode_jpeg(scan)), template), tile.blobs) if tile.blobs else planes
    )


def _align(image: ImageSource, working: WorkingTemplate, params: ScanTiling) -> Aligned:
    aligned = working.align_photo(read_colour(image)) if params.colour else working.align(image)
    if not params.partial_template:
        check_nothing_outside(aligned)
    ignored = _ignored_boxes(working.source, params) / working.scale
    aligned.ignored = np.hstack([np.floor(ignored[:, :2]), np.ceil(ignored[:, 2:])]).astype(int)
    return aligned


def _ignored_boxes(template: ImageSource, params: ScanTiling) -> np.ndarray:
    """The regions of `tile.ignore` that are for this template, as xyxy. An array has no name."""
    path = Path("" if isinstance(template, np.ndarray) else template)
    names = path.name.casefold(), path.stem.casefold()
    boxes = [
        (x, y, x + width, y + height)
        for name, regions in params.ignore.items()
        if name == "*" or name.casefold() in names
        for x, y, width, height in regions
    ]
    return np.array(boxes, int).reshape(-1, 4)


def _sharp_tiles(
    aligned: Aligned, scale: float, params: ScanTiling, rate: bool
) -> Iterator[TilePair]:
    """The scan's tiles. Raises InputError at one that is too blurred to show a small defect."""
    for tile in aligned.tiles(params.size, params.overlap, params.binarise, rate):
        if tile.blur > _MOST_BLUR:
            x, y = aligned.warp.to_scan(geometry.centres(tile.box)[None])[0] * scale
            raise InputError(
                f"is too blurred to judge around {x:.0f}, {y:.0f}: by {tile.blur * scale:.1f} px "
                f"more than its template, and {_MOST_BLUR * scale:g} is the limit"
            )
        yield tile

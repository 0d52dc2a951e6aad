"""Writes labels or predictions, of whole images or of tiles, for other tools."""

import posixpath
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple, cast

import cv2
import numpy as np

from aoi.pipeline.annotations.formats import EXPORT_FORMATS
from aoi.pipeline.annotations.pictures import IGNORE_CLASS, Picture, exported_name
from aoi.pipeline.catalog.cad_package import is_gerber_name, member_files
from aoi.pipeline.catalog.csv_io import csv_text
from aoi.pipeline.catalog.listing import stem_of
from aoi.pipeline.catalog.manifest import COLUMNS, ManifestRow
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import Box, corners_of
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.samples.selection import labelled_windows
from aoi.pipeline.schema.rows import BoxColumns, LabelledImage, ScoredBox, TileRow
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.system.workers import progress
from aoi.pipeline.tiles.shards import TileStore

_TEMPLATES = "templates"
_SMALLEST_PIECE = 1  # px; a thinner piece of a box that a tile cuts is left out


class ExportedTemplate(NamedTuple):
    """A golden image: its path within the export's template folder, and its file or pixels."""

    name: str
    pixels: Path | np.ndarray


@dataclass(frozen=True)
class Item:
    """One image or tile to export: its boxes, pixels (a raw file or an array) and manifest row."""

    picture: Picture
    labelled: bool  # whether it gets a label file: of labels, or of predictions
    pixels: Path | np.ndarray
    template: ExportedTemplate | None
    manifest: ManifestRow


def whole_image(
    image: LabelledImage, boxes: Sequence[BoxColumns], predicted: bool, raw: Path
) -> Item:
    """Gather one raw image's file, boxes, template and manifest row for `export`.

    `raw` is the raw folder. If `predicted`, `boxes` must have scores.
    """
    path = exported_name(image["image"])
    picture = Picture(
        path,
        image["width"],
        image["height"],
        image["split"],
        [Box.of_row(row) for row in boxes],
        _scores(boxes) if predicted else None,
        [] if predicted else _ignored(image),
    )
    manifest = ManifestRow(
        date=image["date"],
        group=None if image["group"] == image["image"] else image["group"],
        split=image["split"],
        verdict=image["verdict"],
        extra=dict(image["columns"]),
    )
    template_file = image["template"]
    template = (
        ExportedTemplate(_template_name(template_file, raw), raw / template_file)
        if template_file
        else None
    )
    labelled = predicted or image["state"] != "unlabelled"
    return Item(picture, labelled, raw / image["image"], template, manifest)


def image_tiles(
    whole: Item, boxes: Sequence[BoxColumns], tiles: Sequence[TileRow], warp: Warp, store: TileStore
) -> Iterator[Item]:
    """Yield each stored tile of the image `whole` for `export`, with its boxes clipped to it."""
    predicted = whole.picture.scores is not None
    regions = [region.columns for region in whole.picture.ignored]
    verdict_if_empty = "good" if whole.labelled and not predicted else None
    for (window, _), shown in labelled_windows(tiles, boxes, warp, regions):
        frame, suffix = [0, 0, window.width, window.height], f"_{window.x}_{window.y}.png"
        pieces = geometry.intersection(corners_of(shown), np.array(frame))
        kept = [
            geometry.moved_to(row, piece.tolist())
            for row, piece in zip(shown, pieces)
            if geometry.sizes(piece).min() >= _SMALLEST_PIECE
        ]
        picture = Picture(
            whole.picture.stem + suffix,
            window.width,
            window.height,
            whole.picture.split,
            [Box.of_row(row) for row in kept],
            _scores(kept) if predicted else None,
        )
        manifest = replace(
            whole.manifest,
            group=whole.manifest.group or whole.picture.name,
            verdict=whole.manifest.verdict if kept else verdict_if_empty,
        )
        scan, *others = store.read_window(window)
        template = whole.template and ExportedTemplate(
            stem_of(whole.template.name) + suffix, others[0]
        )
        yield Item(picture, whole.labelled, scan, template, manifest)


def export(
    items: Iterator[Item], format_name: str, classes: Sequence[str], out: Path
) -> list[Picture]:
    """Fill the new folder `out` so that `aoi add` reads it back, and return the labelled pictures.

    An unlabelled image is copied, but appears in no label file, so it never passes for clean.
    """
    module, pictures, rows = EXPORT_FORMATS[format_name], [], []
    written: set[str] = set()
    templates: set[str] = set()
    with files.new_folder(out) as folder:

        def claim(name: str) -> Path:
            if name.casefold() in written:
                advice = "rename one" if module.IMAGE_FOLDER else f"{format_name} has no folders"
                raise InputError(f"two images would both be written as {name}; {advice}")
            written.add(name.casefold())
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            return folder / name

        for item in progress(items, "export"):
            if item.labelled:
                pictures.append(item.picture)
            if module.IMAGE_FOLDER:
                image, template = f"{module.IMAGE_FOLDER}/{item.picture.name}", None
                _store(item.pixels, claim(image))
                if item.template:
                    template = f"{_TEMPLATES}/{item.template.name}"
                    if template.casefold() not in templates:
                        templates.add(template.casefold())
                        for name, pixels in _template_files(template, item.template.pixels):
                            _store(pixels, claim(name))
                rows.append(replace(item.manifest, template=template).cells(image))
        for name, text in module.write(pictures, classes):
            claim(name).write_text(text, encoding="utf-8", newline="\n")
        if rows:
            columns = [*COLUMNS, *sorted({key for row in rows for key in row} - set(COLUMNS))]
            text = csv_text(columns, ([row.get(key) for key in columns] for row in rows))
            claim("manifest.csv").write_text(text, encoding="utf-8-sig", newline="\n")
    return pictures


def _template_name(template: str, raw: Path) -> str:
    """The template's path within the export's template folder.

    A Gerber layer gets a folder of its own, so that only its own drill files lie beside it.
    """
    name = "cad" if template in (".", _TEMPLATES) else template.removeprefix(f"{_TEMPLATES}/")
    is_layer = is_gerber_name(name) and (raw / template).is_file()
    return f"{name.replace('.', '_')}/{posixpath.basename(name)}" if is_layer else name


def _template_files(name: str, pixels: Path | np.ndarray) -> list[tuple[str, Path | np.ndarray]]:
    """The (path, source) of each file to write for a template. A CAD template may have several."""
    if isinstance(pixels, np.ndarray):
        return [(name, pixels)]
    folder = name if pixels.is_dir() else posixpath.dirname(name)
    return [(f"{folder}/{file.name}", file) for file in member_files(pixels)]


def _ignored(image: LabelledImage) -> list[Box]:
    regions = image.get("ignored")
    boxes = [] if regions is None else map(Box.of_row, regions)
    return [box._replace(label=box.label or IGNORE_CLASS) for box in boxes]


def _scores(predictions: Sequence[BoxColumns]) -> list[float]:
    return [cast(ScoredBox, row)["score"] for row in predictions]


def _store(pixels: Path | np.ndarray, target: Path) -> None:
    if isinstance(pixels, Path):
        shutil.copyfile(pixels, target)  # not a link: an edit there must not reach the raw data
    else:
        target.write_bytes(cv2.imencode(".png", pixels)[1])

"""Writes labels or predictions, of whole images or of tiles, for other tools."""

import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline import files
from aoi.pipeline.annotations.formats import FORMATS
from aoi.pipeline.annotations.pictures import Outline, Picture
from aoi.pipeline.boxes import corners_of
from aoi.pipeline.catalog.listing import stem_of
from aoi.pipeline.catalog.manifest import COLUMNS
from aoi.pipeline.catalog.sheet import sheet_text
from aoi.pipeline.errors import InputError
from aoi.pipeline.scans.shards import TileStore
from aoi.pipeline.scans.warp import Warp
from aoi.pipeline.selection import views
from aoi.pipeline.workers import progress

_TEMPLATES = "templates"


@dataclass(frozen=True)
class Item:
    """A picture with its pixels (a raw file, or an array) and its row of the manifest."""

    picture: Picture
    labelled: bool  # whether it gets a label file: of labels, or of predictions
    is_scored: bool  # whether its boxes are labels, so that a part with none is clean
    pixels: Path | np.ndarray
    template: tuple[str, Path | np.ndarray] | None  # its name and pixels
    facts: dict


def whole_image(image: dict, boxes: Sequence[dict], predicted: bool, raw: Path) -> Item:
    """`image` is a row of images, labels and splits joined."""
    labelled = predicted or image["state"] != "unlabelled"
    own = [_box(box, corners) for box, corners in zip(boxes, corners_of(boxes))]
    # Ultralytics finds labels by replacing the last `images` in a path, which must be ours.
    path = "/".join(part for part in image["image"].split("/") if part != "images")
    picture = Picture(path, image["width"], image["height"], image["split"], own)
    facts = {key: image[key] for key in ("date", "group", "split", "verdict")} | dict(
        image["columns"]
    )
    if image["group"] == image["image"]:
        facts["group"] = None
    golden = image["template"]
    template = golden and (golden.removeprefix(f"{_TEMPLATES}/"), raw / golden)
    return Item(
        picture,
        labelled,
        labelled and not predicted,
        raw / image["image"],
        template,
        facts,
    )


def image_tiles(
    whole: Item, boxes: Sequence[dict], tiles: Sequence[dict], warp: Warp, store: TileStore
) -> Iterator[Item]:
    """The registered tiles of one image. Every piece of a cut box keeps its label."""
    for view in views(tiles, boxes, warp):
        frame, suffix = [0, 0, view["width"], view["height"]], f"_{view['x']}_{view['y']}.png"
        pieces = geometry.intersection(corners_of(view["boxes"]), np.array(frame))
        own = [
            _box(b, piece)
            for b, piece in zip(view["boxes"], pieces)
            if geometry.sizes(piece).min() >= 1
        ]
        picture = Picture(
            whole.picture.stem + suffix, view["width"], view["height"], whole.picture.split, own
        )
        scan, *golden = store.read_window(view)
        verdict = whole.facts["verdict"] if own else "good" if whole.is_scored else None
        facts = whole.facts | {
            "group": whole.facts["group"] or whole.picture.name,
            "verdict": verdict,
        }
        template = whole.template and (stem_of(whole.template[0]) + suffix, golden[0])
        yield replace(
            whole,
            picture=picture,
            pixels=scan,
            template=template,
            facts=facts,
        )


def export(
    items: Iterator[Item], format_name: str, classes: Sequence[str], out: Path
) -> list[Picture]:
    """Fill the new folder `out` so that `aoi add` reads it back, and return the labelled pictures.

    An unlabelled image is copied, but appears in no label file, so it never passes for clean.
    """
    module, pictures, rows = FORMATS[format_name], [], []
    written: set[str] = set()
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
                    template = f"{_TEMPLATES}/{item.template[0]}"
                    if template.casefold() not in written:
                        _store(item.template[1], claim(template))
                rows.append(item.facts | {"image": image, "template": template})
        for name, text in module.write(pictures, classes):
            claim(name).write_text(text, encoding="utf-8", newline="\n")
        if rows:
            columns = [*COLUMNS, *sorted({key for row in rows for key in row} - set(COLUMNS))]
            text = sheet_text(columns, ([row.get(key) for key in columns] for row in rows))
            claim("manifest.csv").write_text(text, encoding="utf-8-sig")
    return pictures


def _box(row: dict, corners: np.ndarray) -> Outline:
    x1, y1, x2, y2 = corners.tolist()
    return Outline(row["label"], x1, y1, x2, y2, row.get("score"))


def _store(pixels: Path | np.ndarray, target: Path) -> None:
    if isinstance(pixels, Path):
        shutil.copyfile(pixels, target)  # not a link: an edit there must not reach the raw data
    else:
        target.write_bytes(cv2.imencode(".png", pixels)[1])

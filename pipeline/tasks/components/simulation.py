"""Simulates photos of populated boards, with Pascal VOC labels."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.annotations.formats import voc
from aoi.pipeline.annotations.pictures import Picture
from aoi.pipeline.catalog.csv_io import csv_text
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.simulation import ORIGIN
from aoi.pipeline.simulation.layout import draw_layout
from aoi.pipeline.system.workers import progress


class _PartSpec(NamedTuple):
    """How often a class of part occurs, and the ranges from which its size is drawn."""

    per_megapixel: int
    length: tuple[int, int]  # px
    aspect: tuple[float, float]  # width over length


# Set by hand. Colours are BGR.
_SOLDER_MASKS = [(40, 95, 30), (105, 55, 20), (35, 35, 150), (45, 70, 25)]
_TIN, _WHITE = (185, 185, 180), (225, 225, 225)
_CERAMIC = 85, 125, 165
_COPPER_GAIN = 0.35  # by which the solder mask is brighter over copper
_BORDER = 16  # px along the board's edge that hold no part
_PLACEMENT_TRIES = 20
_PARTS = {
    "ICs": _PartSpec(7, (70, 190), (0.55, 1.0)),
    "diodes": _PartSpec(9, (48, 80), (0.45, 0.55)),
    "capacitors": _PartSpec(32, (26, 70), (0.5, 0.6)),
    "resistors": _PartSpec(32, (26, 64), (0.5, 0.6)),
}
_EMPTY = "empty pads"  # a place for a part that is not fitted, and has no label
_FOOTPRINTS = _PARTS | {_EMPTY: _PartSpec(14, (26, 60), (0.5, 0.6))}


@dataclass(frozen=True)
class AssemblyLine:
    """A seeded line that assembles and photographs designs of `size` (width, height) in px."""

    designs: int = 8
    photos_per_design: int = 2
    size: tuple[int, int] = (1280, 960)
    seed: int = 0

    def write(self, folder: Path) -> None:
        """Write photos/DESIGN_N.jpg, a file for each in Annotations/, and manifest.csv."""
        (folder / "photos").mkdir(parents=True)
        pictures, rows = [], []
        for design in progress(range(self.designs), "simulate"):
            rng = np.random.default_rng([self.seed, design])
            board, parts = _assemble(self.size, _SOLDER_MASKS[design % len(_SOLDER_MASKS)], rng)
            for number in range(self.photos_per_design):
                name = f"design-{self.seed}-{design + 1}_{number + 1}.jpg"
                photo, boxes = _photograph(board, parts, upside_down=number % 2 == 1, rng=rng)
                (folder / "photos" / name).write_bytes(cv2.imencode(".jpg", photo)[1])
                pictures.append(Picture(name, *self.size, None, boxes))
                rows.append([f"photos/{name}", name.partition("_")[0], ORIGIN[1]])
        for name, text in voc.write(pictures, list(_PARTS)):
            if name.endswith(".xml"):
                (folder / name).parent.mkdir(exist_ok=True)
                (folder / name).write_text(text)
        (folder / "manifest.csv").write_text(csv_text(["image", "group", ORIGIN[0]], rows))


def _assemble(
    size: tuple[int, int], solder_mask: tuple[int, int, int], rng: np.random.Generator
) -> tuple[np.ndarray, list[tuple[str, np.ndarray]]]:
    """Draw a board with random parts. Returns the BGR image, and each part's class and xyxy box."""
    copper = draw_layout((size[0] * 2, size[1] * 2), rng).astype(np.float32)
    relief = cv2.resize(copper, size, interpolation=cv2.INTER_AREA)[..., None]
    board = (rng.normal(solder_mask, 8) * (1 + _COPPER_GAIN * relief)).clip(0, 255).astype(np.uint8)
    megapixels = size[0] * size[1] / 1e6
    wanted = [("ICs", rng.uniform(0.25, 0.42) * min(size), 1.0)] + [
        (name, rng.uniform(*spec.length), rng.uniform(*spec.aspect))
        for name, spec in _FOOTPRINTS.items()
        for _ in range(round(spec.per_megapixel * megapixels))
    ]
    occupied, parts = np.zeros(size[::-1], bool), []
    for name, length, aspect in wanted:
        vertical = int(rng.integers(2))
        extent = np.array([length, length * aspect], int)[:: -1 if vertical else 1]
        for x, y in rng.integers(_BORDER, size - extent - _BORDER, (_PLACEMENT_TRIES, 2)):
            right, bottom = extent + (x, y)
            if not occupied[y - 14 : bottom + 5, x - 5 : right + 5].any():
                occupied[y - 14 : bottom, x:right] = True
                designator = f"{name[0].upper()}{rng.integers(1, 99)}"
                cv2.putText(board, designator, (x, y - 3), cv2.FONT_HERSHEY_PLAIN, 0.8, _WHITE)
                footprint = np.rot90(board[y:bottom, x:right], vertical)
                footprint[:] = _draw_part(footprint.copy(), name, rng)
                if name != _EMPTY:
                    parts.append((name, np.array([x, y, right, bottom])))
                break
    return board, parts


def _draw_part(pixels: np.ndarray, name: str, rng: np.random.Generator) -> np.ndarray:
    """Draw a part of class `name` on BGR `pixels`, which are at least as wide as high."""
    height, width = pixels.shape[:2]
    terminal, body = width // 5, rng.uniform(22, 60) + rng.normal(0, 3, 3)
    if name == "ICs":
        lead, pitch = max(8, height // 10), int(rng.integers(7, 14))
        side = lead if height > 0.85 * width else 0
        pixels[:, side : width - side][:, np.arange(width - 2 * side) % pitch < pitch // 2] = _TIN
        pixels[lead:-lead][np.arange(height - 2 * lead) % pitch < pitch // 2] = _TIN
        pixels[lead:-lead, side : width - side] = body
    else:
        margin = height // 4 if name == "diodes" else 0
        ends = pixels[margin : height - margin]
        ends[:, :terminal] = ends[:, -terminal:] = _TIN
        if name != _EMPTY:
            tan = rng.normal(_CERAMIC, 10)
            pixels[1:-1, terminal:-terminal] = tan if name == "capacitors" else body
        if name == "diodes":
            pixels[1:-1, terminal + 3 : terminal + 8] = 140
    if name in ("ICs", "resistors") and height > 20:
        text_origin, tone = (round(0.26 * width), round(0.6 * height)), (rng.uniform(110, 200),) * 3
        marking = str(rng.integers(100, 999))
        cv2.putText(pixels, marking, text_origin, cv2.FONT_HERSHEY_PLAIN, width / 65, tone)
    return pixels


def _photograph(
    board: np.ndarray,
    parts: list[tuple[str, np.ndarray]],
    upside_down: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[Box]]:
    """Add uneven, tinted illumination, blur and noise. Returns the photo and its boxes."""
    height, width = board.shape[:2]
    if upside_down:
        board = board[::-1, ::-1]
        parts = [(name, [width, height] * 2 - box[[2, 3, 0, 1]]) for name, box in parts]
    gains = rng.uniform(0.75, 1.2, (2, 3, 1)) * rng.normal(1, 0.04, 3)
    illumination = cv2.resize(gains, (width, height))
    photo = cv2.GaussianBlur(board * illumination, (0, 0), rng.uniform(0.7, 1.2))
    photo += rng.normal(0, 3, photo.shape)
    boxes = [Box(name, *box.astype(float).tolist()) for name, box in parts]
    return photo.clip(0, 255).astype(np.uint8), boxes

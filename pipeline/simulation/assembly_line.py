"""Photos of populated boards, with Pascal VOC labels."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.annotations.formats import voc
from aoi.pipeline.annotations.pictures import Outline, Picture
from aoi.pipeline.catalog.sheet import sheet_text
from aoi.pipeline.simulation.board_line import ORIGIN
from aoi.pipeline.simulation.layout import draw_layout
from aoi.pipeline.workers import progress

_MASKS = [(40, 95, 30), (105, 55, 20), (35, 35, 150), (45, 70, 25)]  # blue, green, red
_TIN, _WHITE = (185, 185, 180), (225, 225, 225)
# By class: how many on a million pixels, the range of lengths in px, and width over length.
_PARTS = {
    "ICs": (7, (70, 190), (0.55, 1.0)),
    "diodes": (9, (48, 80), (0.45, 0.55)),
    "capacitors": (32, (26, 70), (0.5, 0.6)),
    "resistors": (32, (26, 64), (0.5, 0.6)),
}
_EMPTY = "empty pads"  # a place for a part that is not fitted, and has no label


@dataclass(frozen=True)
class AssemblyLine:
    designs: int = 8
    photos_per_design: int = 2
    size: tuple[int, int] = (1280, 960)
    seed: int = 0

    def write(self, folder: Path) -> None:
        """photos/DESIGN_N.jpg, Annotations/ with a file for each, and manifest.csv."""
        (folder / "photos").mkdir(parents=True)
        pictures, rows = [], []
        for design in progress(range(self.designs), "simulate"):
            rng = np.random.default_rng([self.seed, design])
            board, parts = _assemble(self.size, _MASKS[design % len(_MASKS)], rng)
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
        (folder / "manifest.csv").write_text(sheet_text(["image", "group", ORIGIN[0]], rows))


def _assemble(
    size: tuple[int, int], mask: tuple[int, int, int], rng: np.random.Generator
) -> tuple[np.ndarray, list[tuple[str, np.ndarray]]]:
    copper = draw_layout((size[0] * 2, size[1] * 2), rng).astype(np.float32)
    relief = cv2.resize(copper, size, interpolation=cv2.INTER_AREA)[..., None]
    board = (rng.normal(mask, 8) * (1 + 0.35 * relief)).clip(0, 255).astype(np.uint8)
    millions = size[0] * size[1] / 1e6
    wanted = [("ICs", rng.uniform(0.25, 0.42) * min(size), 1.0)] + [
        (name, rng.uniform(*lengths), rng.uniform(*shapes))
        for name, (count, lengths, shapes) in (
            _PARTS | {_EMPTY: (14, (26, 60), (0.5, 0.6))}
        ).items()
        for _ in range(round(count * millions))
    ]
    taken, parts = np.zeros(size[::-1], bool), []
    for name, length, shape in wanted:
        upright = int(rng.integers(2))
        extent = np.array([length, length * shape], int)[:: -1 if upright else 1]
        for x, y in rng.integers(16, size - extent - 16, (20, 2)):
            right, bottom = extent + (x, y)
            if not taken[y - 14 : bottom + 5, x - 5 : right + 5].any():
                taken[y - 14 : bottom, x:right] = True
                label = f"{name[0].upper()}{rng.integers(1, 99)}"
                cv2.putText(board, label, (x, y - 3), cv2.FONT_HERSHEY_PLAIN, 0.8, _WHITE)
                place = np.rot90(board[y:bottom, x:right], upright)
                place[:] = _draw_part(place.copy(), name, rng)
                parts += [(name, np.array([x, y, right, bottom]))] * (name != _EMPTY)
                break
    return board, parts


def _draw_part(pixels: np.ndarray, name: str, rng: np.random.Generator) -> np.ndarray:
    """`pixels`, which are wider than high, with the part on them."""
    height, width = pixels.shape[:2]
    end, dark = width // 5, rng.uniform(22, 60) + rng.normal(0, 3, 3)
    if name == "ICs":
        lead, pitch = max(8, height // 10), int(rng.integers(7, 14))
        side = lead if height > 0.85 * width else 0
        pixels[:, side : width - side][:, np.arange(width - 2 * side) % pitch < pitch // 2] = _TIN
        pixels[lead:-lead][np.arange(height - 2 * lead) % pitch < pitch // 2] = _TIN
        pixels[lead:-lead, side : width - side] = dark
    else:
        margin = height // 4 * (name == "diodes")
        pixels[margin : height - margin, :end] = pixels[margin : height - margin, -end:] = _TIN
        if name != _EMPTY:
            tan = rng.normal((85, 125, 165), 10)
            pixels[1:-1, end:-end] = tan if name == "capacitors" else dark
        if name == "diodes":
            pixels[1:-1, end + 3 : end + 8] = 140
    if name in ("ICs", "resistors") and height > 20:
        place, tone = (round(0.26 * width), round(0.6 * height)), (rng.uniform(110, 200),) * 3
        cv2.putText(
            pixels, str(rng.integers(100, 999)), place, cv2.FONT_HERSHEY_PLAIN, width / 65, tone
        )
    return pixels


def _photograph(
    board: np.ndarray,
    parts: list[tuple[str, np.ndarray]],
    upside_down: bool,
    rng: np.random.Generator,
) -> tuple[np.ndarray, list[Outline]]:
    height, width = board.shape[:2]
    if upside_down:
        board = board[::-1, ::-1]
        parts = [(name, [width, height] * 2 - box[[2, 3, 0, 1]]) for name, box in parts]
    light = cv2.resize(rng.uniform(0.75, 1.2, (2, 3, 1)) * rng.normal(1, 0.04, 3), (width, height))
    photo = cv2.GaussianBlur(board * light, (0, 0), rng.uniform(0.7, 1.2))
    photo += rng.normal(0, 3, photo.shape)
    boxes = [Outline(name, *box.astype(float).tolist()) for name, box in parts]
    return photo.clip(0, 255).astype(np.uint8), boxes

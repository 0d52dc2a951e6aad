"""A simulated assembled board, faults on it, photos of it, and its pick-and-place file."""

from functools import cache
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.annotations.formats import voc
from aoi.pipeline.annotations.pictures import Picture
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.tasks.components.simulation import _assemble, _draw_part

MODEL = Path(__file__).parents[1] / "stored/1/models/components"
SIZE, MASK, PX_PER_MM = (1000, 760), (40, 95, 30), 20
LETTERS = {"ICs": "U", "diodes": "D", "capacitors": "C", "resistors": "R"}


class Board:
    """`pixels` are BGR. `boxes`, `classes` and `names` have an entry for each part."""

    def __init__(self, seed=0):
        pixels, parts = _design(seed)
        self.pixels, self.classes = pixels.copy(), [name for name, _ in parts]
        self.boxes = np.array([box for _, box in parts])
        self.names = [f"{LETTERS[name]}{n + 1}" for n, name in enumerate(self.classes)]

    def nth(self, name, nth=0):
        return [n for n, each in enumerate(self.classes) if each == name][nth]

    def at(self, box):
        return self.pixels[box[1] : box[3], box[0] : box[2]]

    def spoil(self, fault, number):
        """Give a part a fault, and return the box that its call should have."""
        box, rng = self.boxes[number], np.random.default_rng(number)
        part, size = self.at(box).copy(), geometry.sizes(box)
        lying = np.rot90(self.at(box), int(size[1] > size[0]))
        if fault == "extra":
            corners = rng.integers(150, 550, (500, 2))
            places = np.hstack([corners, corners + size])
            free = ~geometry.iou(geometry.grown(places, 12)[:, None], self.boxes[None]).any(1)
            box = min(places[free], key=lambda place: self.at(place).std((0, 1)).sum())
            self.at(box)[:] = part
        elif fault == "turned":
            self.at(box)[:] = part[::-1, ::-1]
        elif fault == "wrong":
            other = "resistors" if self.classes[number] == "capacitors" else "capacitors"
            lying[:] = _draw_part(lying.copy(), other, rng)
        else:
            lying[:] = np.median(self.pixels, (0, 1))
            lying[:] = _draw_part(lying.copy(), "empty pads", rng)
        if fault == "shifted":
            self.at(box + np.tile(size * (size == size.min()) * 2 // 5, 2))[:] = part
        return box

    def photograph(self, seed=0, angle=0, scale=1, tilt=6, blur=0.8, shift=(0, 0)):
        """A BGR photo on a grey table, and a function that maps boxes into it."""
        rng, side = np.random.default_rng(seed), round(1400 * scale)
        outline = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]]) * np.float32(SIZE)
        turn = cv2.getRotationMatrix2D((0, 0), angle, scale)[:, :2]
        placed = (outline - outline.mean(0)) @ turn.T + side / 2 + shift
        placed += rng.uniform(-tilt, tilt, (4, 2))
        move = cv2.getPerspectiveTransform(outline, np.float32(placed))
        photo = cv2.warpPerspective(self.pixels, move, (side, side), borderValue=(110,) * 3)
        light = np.float32(rng.uniform(0.8, 1.15, (3, 3, 1)) * rng.uniform(0.95, 1.05, 3))
        photo = cv2.GaussianBlur(photo, (0, 0), blur * scale) * cv2.resize(light, (side, side))
        photo += 2.5 * rng.standard_normal((side, side, 1), np.float32)

        def mapped(boxes):
            corners = np.float64(boxes).reshape(-1, 4)[:, [0, 1, 2, 1, 2, 3, 0, 3]]
            moved = cv2.perspectiveTransform(corners.reshape(1, -1, 2), move).reshape(-1, 4, 2)
            return np.hstack([moved.min(1), moved.max(1)])

        return photo.clip(0, 255).astype(np.uint8), mapped

    def save(self, path, labelled=True, **how):
        """Write a photo, with Pascal VOC labels beside it. Returns where its parts are."""
        photo, mapped = self.photograph(**how)
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(path), photo)
        if labelled:
            write_labels(path, photo, self.classes, mapped(self.boxes))
        return mapped(self.boxes)

    def placement(self, side="top", unfitted=()):
        """KiCad's CSV. The bottom's x is as seen through the board."""
        rows = ["Ref,Val,Package,PosX,PosY,Rot,Side"]
        for name, box in zip(self.names, self.boxes / PX_PER_MM):
            (x, y), size = geometry.centres(box), geometry.sizes(box)
            x, value = 90 - x if side == "bottom" else x, "DNP" if name in unfitted else "10k"
            package, angle = f"P_{size.max():.1f}x{size.min():.1f}mm", 90 * (size[1] > size[0])
            rows.append(f"{name},{value},{package},{x:.4f},{-y:.4f},{angle},{side}")
        return "\n".join(rows) + "\n"


@cache
def _design(seed):
    return _assemble(SIZE, MASK, np.random.default_rng(seed))


def write_labels(path, photo, labels, boxes):
    boxes = [Box(label, *box) for label, box in zip(labels, boxes.round().tolist())]
    picture = Picture(path.name, *photo.shape[1::-1], None, boxes)
    texts = voc.write([picture], sorted(set(labels)))
    path.with_suffix(".xml").write_text(next(text for name, text in texts if name.endswith(".xml")))


def rgb(photo):
    return photo[..., ::-1]

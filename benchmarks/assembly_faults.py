"""Paints faults onto a labelled photo of an assembled board, and photographs it anew.

Each fault is painted in several ways, so that no figure rests on one of them.
"""

from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry

WAYS = {
    "missing": ("inpainted", "flat", "pads", "cloned", "body"),
    "shifted": ("across", "along"),
    "turned": ("half", "quarter", "skew"),
    "wrong": ("other class", "other board", "recoloured"),
    "extra": ("pasted",),
}
SHOWS = 15  # grey levels, in some 9 px square, between a part and its half turn or its substitute
TABLE = 90  # px around the board


class Fault(NamedTuple):
    label: str
    way: str
    box: np.ndarray


def cut(photo: np.ndarray, box: np.ndarray) -> np.ndarray:
    x1, y1, x2, y2 = np.maximum(box, 0).astype(int)
    return photo[y1:y2, x1:x2]


class Painter:
    """`strangers` are pictures of parts from other boards."""

    def __init__(self, photo, boxes, classes, strangers, rng) -> None:
        self.good, self.boxes, self.classes = photo, boxes.round().astype(int), np.array(classes)
        self.strangers, self.rng = strangers, rng
        self.frame = np.array([0, 0, *photo.shape[1::-1]])

    def paint(self, count: int) -> tuple[np.ndarray, list[Fault]]:
        """A copy of the photo with up to `count` faults, of which a third are missing parts."""
        self.photo, faults, taken = self.good.copy(), [], np.empty((0, 4))
        for number in self.rng.permutation(len(self.boxes)):
            box = self.boxes[number]
            label = self.rng.choice(list(WAYS), p=[1 / 3, *[1 / 6] * 4])
            way = self.rng.choice(WAYS[label])
            if label == "extra" and (box := self.free_place(box)) is None:
                continue
            room = geometry.grown(box, 0.5 * geometry.sizes(box).max())
            if geometry.iou(room, taken).any() or not geometry.contains(self.frame, room):
                continue
            if getattr(self, label)(box, way, number) is not False:
                faults.append(Fault(str(label), str(way), box))
                taken = np.vstack([taken, room])
            if len(faults) == count:
                break
        return self.photo, faults

    def missing(self, box, way, _=None) -> None:
        size, pixels = geometry.sizes(box), cut(self.photo, box)
        margin = max(size.min() // 2, 6)
        around = cut(self.good, geometry.grown(box, margin)).copy()
        hole = np.zeros(around.shape[:2], np.uint8)
        x, y = np.minimum(box[:2], margin)
        hole[y : y + size[1], x : x + size[0]] = 1
        ground = np.median(around[hole == 0], 0) + self.rng.normal(0, 2, pixels.shape)
        lying = (lambda each: each) if size[0] >= size[1] else (lambda each: each.swapaxes(0, 1))
        end, side = size.max() // 4, size.min() // 8
        if way == "inpainted":
            method = int(self.rng.choice([cv2.INPAINT_TELEA, cv2.INPAINT_NS]))
            pixels[:] = cv2.inpaint(around, hole, 3, method)[y : y + size[1], x : x + size[0]]
        elif way == "cloned" and (place := self.free_place(box)) is not None:
            pixels[:] = cut(self.good, place)
        elif way == "body" and size.max() > 1.4 * size.min():  # its ends stay, as solder would
            lying(pixels)[:, end:-end] = lying(ground.clip(0, 255))[:, end:-end]
        else:
            pixels[:] = ground.clip(0, 255)
        if way == "pads":
            tin = self.rng.uniform(130, 220)
            for pad in np.s_[side:-side, 1:end], np.s_[side:-side, -end:-1]:
                shine = self.rng.normal(tin, 25, (3, 3, 1)) + self.rng.normal(0, 3, 3)
                shape = lying(pixels)[pad].shape
                lying(pixels)[pad] = cv2.resize(shine, shape[1::-1]).clip(0, 255)
            pixels[:] = cv2.GaussianBlur(pixels, (0, 0), 0.8)

    def shifted(self, box, way, _) -> None:
        size, shift = geometry.sizes(box), np.zeros(2)
        axis = size.argmin() if way == "across" else 1 - size.argmin()
        shift[axis] = self.rng.choice([-1, 1]) * self.rng.uniform(0.25, 0.5) * size[axis]
        self.move(box, shift, 0)

    def turned(self, box, way, _) -> bool:
        part = cut(self.good, box)
        if way == "half":
            if not self.shows(part, part[::-1, ::-1]):
                return False
            cut(self.photo, box)[:] = part[::-1, ::-1]
        else:
            angle = 90 if way == "quarter" else self.rng.uniform(15, 45)
            self.move(box, np.zeros(2), angle * self.rng.choice([-1, 1]))
        return True

    def wrong(self, box, way, number) -> bool:
        part, size = cut(self.good, box), geometry.sizes(box)
        if way == "recoloured":
            body = geometry.around(
                geometry.centres(box), size * np.where(size == size.max(), 0.55, 0.8)
            )
            colours = [(35, 35, 35), (85, 125, 165), (200, 200, 200), (110, 110, 110)]
            other = part.copy()
            pixels = cut(other, body - np.tile(box[:2], 2))
            tinted = 0.4 * (pixels - pixels.mean((0, 1))) + colours[self.rng.integers(4)]
            pixels[:] = tinted.clip(0, 255)
        else:
            others = self.boxes[self.classes != self.classes[number]]
            pool = self.strangers if way == "other board" else [cut(self.good, b) for b in others]
            if not pool:
                return False
            unlike = [
                np.abs(np.log(np.sort(each.shape[:2]) / np.sort(size))).sum() for each in pool
            ]
            other = pool[self.rng.choice(np.argsort(unlike)[:5])]
            if (other.shape[1] > other.shape[0]) != (size[0] > size[1]):
                other = np.rot90(other)
            other = cv2.resize(other, size.tolist(), interpolation=cv2.INTER_AREA)
        if shows := self.shows(part, other):
            cut(self.photo, box)[:] = other
        return shows

    def extra(self, box, _, number) -> None:
        cut(self.photo, box)[:] = cut(self.good, self.boxes[number])

    def move(self, box, shift, angle) -> None:
        self.missing(box, self.rng.choice(WAYS["missing"][:3]))
        room = geometry.grown(box, geometry.sizes(box).max() // 2)
        centre = geometry.centres(box) - room[:2] - 0.5
        turn = cv2.getRotationMatrix2D(centre.tolist(), float(angle), 1)
        turn[:, 2] += shift
        source, target = cut(self.good, room), cut(self.photo, room)
        mask = np.zeros(source.shape[:2], np.float32)
        cut(mask, box - np.tile(room[:2], 2))[:] = 1
        moved, mask = (cv2.warpAffine(a, turn, mask.shape[::-1], flags=1) for a in (source, mask))
        target[:] = cv2.blendLinear(moved, np.ascontiguousarray(target), mask, 1 - mask)

    def free_place(self, box) -> np.ndarray | None:
        """The plainest of some places near a part that hold no other, and have the board's tone."""
        size = geometry.sizes(box)
        corners = box[:2] + self.rng.integers(-4 * size.max(), 4 * size.max(), (40, 2))
        places = np.hstack([corners, corners + size])
        among = np.r_[self.boxes[:, :2].min(0), self.boxes[:, 2:].max(0)]
        free = ~geometry.iou(geometry.grown(places, 4)[:, None], self.boxes[None]).any(1)
        tone = np.median(cut(self.good, geometry.grown(box, size.min())), (0, 1))
        rated = [
            (sum(np.abs(mean[:, 0] - tone) + spread[:, 0]), nth)
            for nth in np.flatnonzero(free & geometry.contains(among, places))
            for mean, spread in [cv2.meanStdDev(cut(self.good, places[nth]))]
        ]
        return places[min(rated)[1]] if rated and min(rated)[0] < 120 else None

    @staticmethod
    def shows(part: np.ndarray, other: np.ndarray) -> bool:
        """Whether two pictures differ within their rims, however they are laid on each other."""
        rim = max(min(part.shape[:2]) // 6, 2)
        part, other = (cv2.GaussianBlur(each, (0, 0), 1.5) for each in (part, other))
        middle = part[rim:-rim, rim:-rim]
        x, y = cv2.minMaxLoc(cv2.matchTemplate(other, middle, cv2.TM_SQDIFF))[2]
        differs = cv2.absdiff(middle, other[y : y + middle.shape[0], x : x + middle.shape[1]])
        return cv2.blur(differs.max(2), (9, 9)).max() >= SHOWS


def photograph(board: np.ndarray, boxes: np.ndarray, rng) -> tuple[np.ndarray, np.ndarray]:
    """The board moved, tilted, lit and focused anew, with noise; and where `boxes` then lie."""
    size = np.array(board.shape[1::-1])
    outline = np.float32([[0, 0], [1, 0], [1, 1], [0, 1]] * size)
    turn = cv2.getRotationMatrix2D(
        (size / 2).tolist(), rng.uniform(-1.5, 1.5), rng.uniform(0.985, 1.015)
    )
    placed = (
        cv2.transform(outline[None], turn)[0] + rng.uniform(-12, 12, 2) + rng.uniform(-4, 4, (4, 2))
    )
    move = cv2.getPerspectiveTransform(outline, np.float32(placed + TABLE))
    frame = (size + 2 * TABLE).tolist()
    photo = cv2.warpPerspective(board, move, frame, flags=cv2.INTER_CUBIC, borderValue=(70,) * 3)
    photo = cv2.GaussianBlur(photo, (0, 0), rng.uniform(0.3, 1.0))
    light = rng.uniform(0.8, 1.15, (3, 4, 1)) * rng.uniform(0.93, 1.07, 3) * rng.uniform(0.85, 1.15)
    light = cv2.resize(np.float32(light), frame, interpolation=cv2.INTER_CUBIC)
    noise = np.float32(rng.normal(0, rng.uniform(1.5, 4), (509, 509, 3)))
    noise = cv2.copyMakeBorder(noise, 0, frame[1], 0, frame[0], cv2.BORDER_WRAP)
    lit = cv2.multiply(photo, light, dtype=cv2.CV_32F)
    photo = cv2.add(lit, noise[: frame[1], : frame[0]], dtype=cv2.CV_8U)
    if len(boxes):
        centres = cv2.perspectiveTransform(geometry.centres(boxes)[None], move)[0]
        boxes = geometry.around(centres, geometry.sizes(boxes))
    return photo, boxes

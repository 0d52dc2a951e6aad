"""Training crops from any level of any photo, turned, scaled and tinted.

The chances and ranges were set on the val photos of FICS-PCB.
"""

import tempfile
from collections import Counter
from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import corners_of
from aoi.pipeline.images.raster import halve
from aoi.pipeline.samples.sample import boxes_within, group_by_image, whole_window
from aoi.pipeline.tasks.components.models.pyramid.levels import LONGEST, level_for, levels_of
from aoi.pipeline.tasks.components.params import PartParams
from aoi.pipeline.training import batches
from aoi.pipeline.training.batches import MASKED, PADDING, AugmentedImage, Batch
from aoi.pipeline.training.context import TrainingContext

CROP, RIM = 160, 24  # px that the proposal network sees, and px around those for RoIs
_SIDE = CROP + 2 * RIM
_AIMED = 0.65  # share of the crops that hold a chosen part
_SYMMETRIES = np.array(
    [m * (x, y) for m in (np.eye(2), np.eye(2)[::-1]) for x in (1, -1) for y in (1, -1)]
)
_Labels = tuple[np.ndarray, np.ndarray]  # boxes, (n, 4), and their class numbers


@dataclass(frozen=True)
class _Photo:
    levels: list[np.ndarray]
    boxes: np.ndarray
    labels: np.ndarray


class PhotoSource:
    """Holds every photo's pyramid in a mapped temporary file, so they need not fit in memory."""

    def __init__(self, context: TrainingContext[PartParams]) -> None:
        self._photos, shapes = [], []
        numbers = {name: number for number, name in enumerate(context.manifest.classes)}
        images = group_by_image(context.samples).values()
        with tempfile.TemporaryFile() as spool:
            for tiles in images:
                levels = levels_of(context.store.read_window(whole_window(tiles))[0])
                starts = spool.tell() + np.cumsum([0, *(level.size for level in levels)])
                shapes.append([(int(start), level.shape) for start, level in zip(starts, levels)])
                spool.writelines(level.data for level in levels)
            spool.flush()
            mapped = np.memmap(spool, mode="r")
        for tiles, layout in zip(images, shapes):
            whole, boxes = whole_window(tiles), boxes_within(tiles)
            levels = [np.ndarray(shape, np.uint8, mapped, start) for start, shape in layout]
            corners = geometry.shifted(corners_of(boxes), -whole.x, -whole.y)
            corners = corners.clip(0, [whole.width, whole.height] * 2)
            labels = np.array([numbers[box["label"]] for box in boxes], int)
            self._photos.append(_Photo(levels, corners, labels))
        self._parts = [(photo, n) for photo in self._photos for n in range(len(photo.boxes))]
        # Rare classes and sizes, and the parts of sparse boards, would otherwise hardly be seen.
        kinds = [
            (p.labels[n], int(level_for(geometry.sizes(p.boxes[n]).max()))) for p, n in self._parts
        ]
        counts = Counter(kinds)
        weights = [
            (counts[kind] * len(photo.boxes)) ** -0.4
            for kind, (photo, _) in zip(kinds, self._parts)
        ]
        self._part_cdf = np.cumsum(weights) / np.sum(weights)
        areas = [photo.levels[0].size for photo in self._photos]
        self._photo_cdf = np.cumsum(areas) / np.sum(areas)

    def draw(self, size: int, rng: np.random.Generator) -> list[Batch]:
        """One batch of `size` crops, at full size with their rim and at half size without."""
        pixels, levels, contents, seen = zip(*(self._crop(rng) for _ in range(size)))
        everything = batches.stack_boxes(contents)
        batch = {
            "pixels": np.stack(pixels),
            "crops": np.stack([halve(crop[RIM:-RIM, RIM:-RIM]) for crop in pixels]),
            "levels": np.array(levels),
            "seed": rng.integers(2**31, size=1),
            "all_boxes": everything["boxes"],
            "all_labels": everything["labels"],
        }
        return [batch | batches.stack_boxes(seen)]

    def _crop(self, rng: np.random.Generator) -> tuple[np.ndarray, int, _Labels, _Labels]:
        """Pixels, their level, all boxes on them, and those that the proposal network learns."""
        zoom = np.exp(rng.uniform(-0.55, 0.3) + rng.normal(0, 0.05, 2))
        photo, level, centre = (
            self._at_a_part(zoom.mean(), rng) if rng.random() < _AIMED else self._anywhere(rng)
        )
        linear = _SYMMETRIES[rng.integers(8)] * zoom
        offset = _SIDE / 2 - linear @ centre / 2**level
        matrix = np.column_stack([linear, offset + linear.sum(1) / 2 - 0.5])
        pixels = cv2.warpAffine(photo.levels[level], matrix, (_SIDE, _SIDE), borderValue=(128,) * 3)
        corners = (photo.boxes.reshape(-1, 2) @ linear.T / 2**level + offset).reshape(-1, 2, 2)
        boxes = np.sort(corners, 1).reshape(-1, 4)
        near = geometry.areas(np.clip(boxes, 0, _SIDE)) > 0
        boxes, labels = boxes[near], photo.labels[near]

        # A part that is a little too large or small for this level counts neither way.
        length = geometry.sizes(boxes).max(1) / LONGEST
        for_proposals = np.where((length > 1.25) | (length < 0.4 * bool(level)), MASKED, labels)
        known = (length < 2) & (length > 0.15 * bool(level))
        sample = AugmentedImage(
            pixels, boxes[known], for_proposals[known], np.ones(known.sum()), known
        )
        in_crop = batches.boxes_in_crop(sample, RIM, RIM, CROP)
        return _tint(pixels, rng), level, (boxes, labels), in_crop

    def _at_a_part(self, zoom: float, rng: np.random.Generator) -> tuple[_Photo, int, np.ndarray]:
        photo, number = self._parts[np.searchsorted(self._part_cdf[:-1], rng.random())]
        length = geometry.sizes(photo.boxes[number]).max() * zoom * rng.uniform(0.85, 1.15)
        level = min(int(level_for(length)), len(photo.levels) - 1)
        aside = rng.uniform(-0.3, 0.3, 2) * CROP * 2**level / zoom
        return photo, level, geometry.centres(photo.boxes[number]) + aside

    def _anywhere(self, rng: np.random.Generator) -> tuple[_Photo, int, np.ndarray]:
        """A random photo, level and centre, but seldom on the blank backdrop."""
        for _ in range(5):
            photo = self._photos[np.searchsorted(self._photo_cdf[:-1], rng.random())]
            level = min(int(rng.geometric(0.42)) - 1, len(photo.levels) - 2)
            centre = rng.random(2) * photo.levels[0].shape[1::-1]
            x, y = (centre / 2**level).astype(int)
            near = np.s_[max(y - 60, 0) : y + 60 : 8, max(x - 60, 0) : x + 60 : 8, 1]
            if photo.levels[level][near].std() > 8:
                break
        return photo, level, centre


def _repaint(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Give the solder mask another colour. Only green and blue change, which parts seldom are."""
    blue, green, red = cv2.split(pixels)
    cool = cv2.max(blue, green)
    weight = cv2.min(cv2.subtract(cool, red), 16).astype(np.float32) / 16
    colour = rng.permutation([rng.uniform(0.05, 0.4), rng.uniform(0.1, 0.8), 1])
    colour = colour if rng.random() < 0.85 else np.ones(3) * rng.uniform(0.2, 1)  # black or grey
    gain = rng.uniform(0.7, max(min(230 / (cv2.mean(cool)[0] + 1), 3.5), 1))
    # What the mask lets through takes the new colour; the grey that it reflects stays.
    reflected = np.maximum(1 - colour * gain, 0) * rng.uniform(0.3, 1)
    tinted = cv2.transform(cv2.merge([cool, red]), np.column_stack([colour * gain, reflected]))
    return cv2.blendLinear(tinted, pixels, weight, 1 - weight)


def _tint(pixels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Another exposure, white balance and saturation, and now and then a little blur."""
    pixels = _repaint(pixels, rng) if rng.random() < 0.45 else pixels
    saturation = rng.uniform(0.65, 1.35)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.035, (3, 3))
    gain = np.exp(rng.uniform(-0.3, 0.3))
    pixels = cv2.transform(pixels, np.column_stack([mixing * gain, np.full(3, rng.normal(0, 8))]))
    curve = np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.35, 0.3)) * 255
    pixels = cv2.LUT(pixels, curve.astype(np.uint8))
    return cv2.GaussianBlur(pixels, (3, 3), rng.uniform(0.4, 1)) if rng.random() < 0.2 else pixels


def unpadded(boxes: np.ndarray, labels: np.ndarray, pixels: np.ndarray) -> AugmentedImage:
    """One crop of a batch, without its padding."""
    real = labels != PADDING
    visible = geometry.areas(np.clip(boxes[real], 0, _SIDE)) / geometry.areas(boxes[real])
    return AugmentedImage(pixels, boxes[real], labels[real], visible, np.ones(real.sum(), bool))

"""A seeded, endless stream of training batches, and the augmented tiles that it draws on."""

import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import albumentations
import cv2
import numpy as np

from pipeline import boxes as geometry
from pipeline.boxes import XYXY
from pipeline.models.inputs import pad_to
from pipeline.models.job import Job

PADDING, MASKED = -1, -2  # labels of an empty slot, and of a cut piece too small to judge
VISIBLE = 0.5  # share of a cut box from which it is labelled and not masked
_CLEAN_SHARE = 0.25

Batch = dict[str, np.ndarray]


@dataclass(frozen=True)
class Sample:
    """An augmented tile. `visible` is the share of each box's defect that lies within it."""

    pair: np.ndarray  # (height, width, 2): scan and template
    boxes: np.ndarray
    labels: np.ndarray
    visible: np.ndarray
    exemplary: np.ndarray  # whether to learn from a box exactly where edges belong


class Tiles:
    """Draws training tiles from disk at random, and augments scan and template as one."""

    def __init__(self, job: Job) -> None:
        rows, self._store = job.rows, job.store
        self._numbers = {name: number for number, name in enumerate(job.card.classes)}
        self._defective = [row for row in rows if len(row["boxes"])]
        # A line's tiles are nearly all clean; drawn evenly, defects would hardly be seen.
        self._clean = [row for row in rows if not len(row["boxes"])]
        # People draw boxes in their own way. Painted boxes would blur that.
        self._has_real = any(not box.get("painted") for row in rows for box in row["boxes"])
        self._clean_share = min(len(self._clean) / len(rows), _CLEAN_SHARE)

    def draw(
        self,
        rng: np.random.Generator,
        augment: albumentations.Compose,
        min_side: int,
        change_template: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = None,
    ) -> Sample:
        rows = self._clean if rng.random() < self._clean_share else self._defective
        row = rows[rng.integers(len(rows))]
        scan, template = (pad_to(pixels, min_side) for pixels in self._store.read_window(row))
        template = change_template(template, rng) if change_template else template
        whole = np.array([[box[key] for key in XYXY] for box in row["boxes"]]).reshape(-1, 4)
        labels = np.array([self._numbers[box["label"]] for box in row["boxes"]], int)
        boxes = geometry.intersection(whole, np.array([0, 0, row["width"], row["height"]]))
        visible = geometry.areas(boxes) / geometry.areas(whole)
        exemplary = np.array(
            [not (self._has_real and box.get("painted")) for box in row["boxes"]], bool
        )
        tagged = np.column_stack([boxes, range(len(boxes))])[geometry.sizes(boxes).min(1) >= 1]
        moved = augment(image=scan, template=template, bboxes=tagged)
        tagged = np.reshape(moved["bboxes"], (-1, 5))
        kept = tagged[:, 4].astype(int)
        pair = cv2.merge([moved["image"], moved["template"]])
        return Sample(pair, tagged[:, :4], labels[kept], visible[kept], exemplary[kept])


def paired(*transforms: albumentations.BasicTransform) -> albumentations.Compose:
    return albumentations.Compose(
        transforms,
        bbox_params=albumentations.BboxParams("pascal_voc"),
        additional_targets={"template": "image"},
    )


def seed(augment: albumentations.Compose, rng: np.random.Generator) -> None:
    """`set_random_seed` would give every step the same seed, and so the same throw of its dice."""
    augment.set_random_state(rng, random.Random(int(rng.integers(2**31))))


def stream(
    draw_pool: Callable[[np.random.Generator], list[Batch]], pool_size: int, seed: int, step: int
) -> Iterator[Batch]:
    """Batches from `step` on. Each pool has its own seed, so a resumed run sees the same ones."""
    pool, skip = divmod(step, pool_size)
    while True:
        yield from draw_pool(np.random.default_rng([seed, pool]))[skip:]
        pool, skip = pool + 1, 0


def crop(sample: Sample, x: int, y: int, side: int) -> tuple[np.ndarray, np.ndarray]:
    """The boxes within a square window, and their labels, with small cut pieces MASKED."""
    pieces = np.clip(geometry.shifted(sample.boxes, -x, -y), 0, side)
    area = geometry.areas(pieces)
    visible = area / geometry.areas(sample.boxes) * sample.visible
    # However large a defect is, a piece that fills much of the window is worth learning from.
    labelled = (visible >= VISIBLE) | (area > side**2 / 4)
    return pieces[area > 0], np.where(labelled, sample.labels, MASKED)[area > 0]


def stack_boxes(crops: Sequence[tuple[np.ndarray, np.ndarray]]) -> Batch:
    """`boxes` (n, slots, 4) and `labels` (n, slots), filled up with PADDING."""
    slots = max(1, *(len(labels) for _, labels in crops))
    boxes = np.zeros((len(crops), slots, 4), np.float32)
    labels = np.full((len(crops), slots), PADDING)
    for index, (own_boxes, own_labels) in enumerate(crops):
        boxes[index, : len(own_labels)], labels[index, : len(own_labels)] = own_boxes, own_labels
    return {"boxes": boxes, "labels": labels}

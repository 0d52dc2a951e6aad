"""Board tiles drawn at random, with scan and template augmented as one."""

import random
from collections.abc import Callable

import albumentations
import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.models.batches import Sample
from aoi.pipeline.models.inputs import pad_to
from aoi.pipeline.models.job import Job

_CLEAN_SHARE = 0.25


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
        whole = geometry.corners_of(row["boxes"])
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

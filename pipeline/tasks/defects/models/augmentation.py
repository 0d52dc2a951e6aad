"""Samples training tiles at random, and augments scan and template with the same transform."""

from collections.abc import Callable

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.inputs import pad_to
from aoi.pipeline.tasks.defects.params import DefectParams
from aoi.pipeline.tasks.defects.pixels.colour_difference import in_grey
from aoi.pipeline.training.augmentation import albumentations
from aoi.pipeline.training.batches import AugmentedImage
from aoi.pipeline.training.context import TrainingContext

# A line's tiles are nearly all clean. If they were drawn evenly, defects would hardly be seen.
_MOST_CLEAN = 0.25  # the largest share of the draws that may be clean tiles


class TileSource:
    """Reads training tiles from disk as they are drawn."""

    def __init__(self, context: TrainingContext[DefectParams]) -> None:
        samples, self._store = context.samples, context.store
        self._numbers = {name: number for number, name in enumerate(context.manifest.classes)}
        self._defective = [sample for sample in samples if sample.boxes]
        self._clean = [sample for sample in samples if not sample.boxes]
        self._has_real = any(not box["painted"] for sample in samples for box in sample.boxes)
        self._clean_share = min(len(self._clean) / len(samples), _MOST_CLEAN)

    def draw(
        self,
        rng: np.random.Generator,
        augment: albumentations.Compose,
        min_side: int,
        change_template: Callable[[np.ndarray, np.random.Generator], np.ndarray] | None = None,
    ) -> AugmentedImage:
        """One tile, padded to `min_side` px. Its two channels are the scan and the template."""
        samples = self._clean if rng.random() < self._clean_share else self._defective
        sample = samples[rng.integers(len(samples))]
        window = sample.window
        planes = in_grey(self._store.read_window(window))
        scan, template = (pad_to(pixels, min_side) for pixels in planes)
        template = change_template(template, rng) if change_template else template
        whole = geometry.corners_of(sample.boxes)
        labels = np.array([self._numbers[box["label"]] for box in sample.boxes], int)
        boxes = geometry.intersection(whole, np.array([0, 0, window.width, window.height]))
        visible = geometry.areas(boxes) / geometry.areas(whole)
        # If there are real labels, synthetic boxes must not teach another style of box edges.
        trusted = np.array([not (self._has_real and box["painted"]) for box in sample.boxes], bool)
        numbered = np.column_stack([boxes, range(len(boxes))])[geometry.sizes(boxes).min(1) >= 1]
        moved = augment(image=scan, template=template, bboxes=numbered)
        numbered = np.reshape(moved["bboxes"], (-1, 5))
        kept = numbered[:, 4].astype(int)
        pair = cv2.merge([moved["image"], moved["template"]])
        return AugmentedImage(pair, numbered[:, :4], labels[kept], visible[kept], trusted[kept])


def paired(*transforms: albumentations.BasicTransform) -> albumentations.Compose:
    """`transforms`, applied alike to a scan, its template and its boxes."""
    return albumentations.Compose(
        transforms,
        bbox_params=albumentations.BboxParams("pascal_voc"),
        additional_targets={"template": "image"},
    )

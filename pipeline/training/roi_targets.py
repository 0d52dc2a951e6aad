"""The RoI head's training data: crops around proposed boxes, with their targets."""

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.two_stage import roi_crops
from aoi.pipeline.training.batches import MASKED, VISIBLE, AugmentedImage, Batch

# These were set on DeepPCB's val split. The objectness target rises from 0 to 1 between an IoU of
# _BACKGROUND_IOU and that plus _OBJECTNESS_RAMP.
_BACKGROUND_IOU, _OBJECTNESS_RAMP = 0.15, 0.25
_CLASS_IOU = 0.25  # above this IoU, a proposal gets class and box targets
_JITTER_SPREADS, _JITTER_CHANCES = [0.07, 0.14, 0.3], [0.45, 0.4, 0.15]  # shares of a box's size


def jitter(boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Move and resize boxes, (n, 4), about as much as the proposal network errs."""
    spread = rng.choice(_JITTER_SPREADS, (len(boxes), 1), p=_JITTER_CHANCES)
    size = geometry.sizes(boxes)
    centre = geometry.centres(boxes) + rng.normal(0, spread, size.shape) * size * 0.7
    return geometry.around(centre, size * np.exp(rng.normal(0, spread, size.shape) * 1.2))


def roi_targets(image: AugmentedImage, proposals: np.ndarray) -> Batch:
    """The inputs and targets of `RoIHead.loss`, with a row for each of `proposals`, (n, 4)."""
    proposals = proposals[geometry.sizes(proposals).min(1) > 0]
    crops, windows = roi_crops(image.pixels, proposals)
    truth = np.concatenate([image.boxes, [[0, 0, 1, 1]]])  # a dummy box, in case the image has none
    labels = np.append(np.where(image.visible >= VISIBLE, image.labels, MASKED), MASKED)
    iou = geometry.iou(proposals[:, None], truth[None])
    nearest, iou = iou.argmax(1), iou.max(1)
    return {
        "roi_crops": crops,
        "extents": geometry.sizes(windows).astype(np.float32),
        "targets": (truth[nearest] - np.tile(geometry.centres(windows), 2)).astype(np.float32),
        "classes": np.where(iou > _CLASS_IOU, labels[nearest], MASKED),
        "objectness": np.clip((iou - _BACKGROUND_IOU) / _OBJECTNESS_RAMP, 0, 1).astype(np.float32),
        "trusted_edges": np.append(image.trusted_edges, False)[nearest],
        "objectness_known": (labels[nearest] != MASKED) | (iou < 0.01),
    }

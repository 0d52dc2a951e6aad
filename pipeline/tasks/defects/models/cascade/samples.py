"""Training batches: small crops of tiles for the proposal network, and RoIs for the RoI head.

The constants were set on DeepPCB's val split.
"""

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.images.raster import halve
from aoi.pipeline.tasks.defects.models.augmentation import TileSource, paired
from aoi.pipeline.training import batches
from aoi.pipeline.training.augmentation import albumentations, seed
from aoi.pipeline.training.batches import Batch
from aoi.pipeline.training.roi_targets import jitter, roi_targets

POOL = 24  # batches that are drawn and shuffled together
_CROP = 128  # px of the tile
_ROIS_PER_CROP = 2
_MOST_DEFECTS_PER_TILE = 12
_LARGE_DEFECT = 45  # px; longer ones are rare and the hardest to classify, so they are repeated
_BACKGROUND_SIDES = 22, 45  # px; the range of sides of a background RoI
_SHIFT_CHANCE, _ETCH_CHANCE = 0.4, 0.25  # for the template


def draw_pool(tiles: TileSource, size: int, rng: np.random.Generator) -> list[Batch]:
    """POOL batches, each with `size` crops at half resolution, their boxes, and `roi_targets`."""
    augment = paired(albumentations.D4(), albumentations.RandomScale((-0.2, 0.25), p=0.3))
    seed(augment, rng)
    crops: list[np.ndarray] = []
    contents: list[tuple[np.ndarray, np.ndarray]] = []
    rois: list[Batch] = []
    while len(crops) < POOL * size:
        tile = tiles.draw(rng, augment, 2 * _CROP, _perturb_template)
        small = cv2.merge([halve(plane) for plane in cv2.split(tile.pixels)])
        frame = np.array(small.shape[1::-1]) * 2
        repeats = np.clip(geometry.sizes(tile.boxes).max(1) / _LARGE_DEFECT, 1, 3) ** 1.5
        counts = (repeats + rng.random(len(repeats))).astype(int)
        chosen = np.repeat(np.arange(len(counts)), counts)
        defects = tile.boxes[rng.permutation(chosen)[:_MOST_DEFECTS_PER_TILE]]
        spots = np.concatenate([_differing_spots(small, rng, 3), rng.random((1, 2)) * frame])

        centres = np.concatenate([geometry.centres(defects)[::2], spots[1:]])
        centres += rng.uniform(-0.35, 0.35, centres.shape) * _CROP
        for x, y in (np.clip(centres - _CROP / 2, 0, frame - _CROP).astype(int) // 2).tolist():
            crops.append(small[y : y + _CROP // 2, x : x + _CROP // 2])
            contents.append(batches.boxes_in_crop(tile, 2 * x, 2 * y, _CROP))
        background = geometry.around(spots[:3], rng.uniform(*_BACKGROUND_SIDES, (3, 2)))
        proposals = np.concatenate([jitter(np.repeat(defects, 2, 0), rng), background])
        rois.append(roi_targets(tile, np.clip(proposals, 0, np.tile(frame, 2))))

    every = batches.concatenate(rois)
    picks = np.resize(rng.permutation(len(every["roi_crops"])), (POOL, size * _ROIS_PER_CROP))
    order = rng.permutation(len(crops))[: POOL * size].reshape(POOL, size)
    return [
        {"crops": np.stack([crops[n] for n in indices])}
        | batches.stack_boxes([contents[n] for n in indices])
        | {key: values[picked] for key, values in every.items()}
        for indices, picked in zip(order, picks)
    ]


def _perturb_template(template: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shift it by up to 2 px, or erode or dilate it: neither makes a defect."""
    if rng.random() < _SHIFT_CHANCE:
        dx, dy = rng.integers(0, 5, 2)
        padded = cv2.copyMakeBorder(template, 2, 2, 2, 2, cv2.BORDER_REPLICATE)
        template = padded[dy : dy + template.shape[0], dx : dx + template.shape[1]]
    if rng.random() < _ETCH_CHANCE:
        etch = cv2.erode if rng.random() < 0.5 else cv2.dilate
        template = etch(template, np.ones(rng.integers(1, 4, 2), np.uint8))
    return template


def _differing_spots(small: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    """Hard negatives: points, (count, 2), drawn by the squared difference of scan and template."""
    differs = halve(halve(cv2.absdiff(*cv2.split(small))))
    total = np.cumsum(differs.ravel().astype(float) ** 2 + 0.01)
    y, x = np.divmod(np.searchsorted(total, rng.random(count) * total[-1]), differs.shape[1])
    return np.column_stack([x, y]) * 8.0 + 4

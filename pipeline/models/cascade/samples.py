"""Training batches for both looks: small crops of a tile, and close-ups of likely candidates."""

import albumentations
import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.models import batches
from aoi.pipeline.models.augmented import Tiles, paired, seed
from aoi.pipeline.models.batches import Batch
from aoi.pipeline.models.inputs import halve
from aoi.pipeline.models.two_looks.guesses import candidates, jitter

POOL = 24  # batches that are drawn and shuffled together
_CROP = 128  # px of the tile
_CLOSE_UPS_PER_CROP = 2
_MOST_PER_TILE = 12


def draw_pool(tiles: Tiles, size: int, rng: np.random.Generator) -> list[Batch]:
    augment = paired(albumentations.D4(), albumentations.RandomScale((-0.2, 0.25), p=0.3))
    seed(augment, rng)
    crops: list[np.ndarray] = []
    contents: list[tuple[np.ndarray, np.ndarray]] = []
    guessed: list[Batch] = []
    while len(crops) < POOL * size:
        sample = tiles.draw(rng, augment, 2 * _CROP, _unsettle)
        small = cv2.merge([halve(plane) for plane in cv2.split(sample.pair)])
        frame = np.array(small.shape[1::-1]) * 2
        # Large defects are rare, and the hardest to name.
        rarity = np.clip(geometry.sizes(sample.boxes).max(1) / 45, 1, 3) ** 1.5
        chosen = np.repeat(np.arange(len(rarity)), (rarity + rng.random(len(rarity))).astype(int))
        defects = sample.boxes[rng.permutation(chosen)[:_MOST_PER_TILE]]
        suspects = np.concatenate([_differing_spots(small, rng, 3), rng.random((1, 2)) * frame])

        centres = np.concatenate([geometry.centres(defects)[::2], suspects[1:]])
        centres += rng.uniform(-0.35, 0.35, centres.shape) * _CROP
        for x, y in (np.clip(centres - _CROP / 2, 0, frame - _CROP).astype(int) // 2).tolist():
            crops.append(small[y : y + _CROP // 2, x : x + _CROP // 2])
            contents.append(batches.crop(sample, 2 * x, 2 * y, _CROP))
        empty = geometry.around(suspects[:3], rng.uniform(22, 45, (3, 2)))
        guesses = np.concatenate([jitter(np.repeat(defects, 2, 0), rng), empty])
        guessed.append(candidates(sample, np.clip(guesses, 0, np.tile(frame, 2))))

    every = {key: np.concatenate([part[key] for part in guessed]) for key in guessed[0]}
    picks = np.resize(rng.permutation(len(every["close_ups"])), (POOL, size * _CLOSE_UPS_PER_CROP))
    order = rng.permutation(len(crops))[: POOL * size].reshape(POOL, size)
    return [
        {"crops": np.stack([crops[n] for n in own])}
        | batches.stack_boxes([contents[n] for n in own])
        | {key: values[picked] for key, values in every.items()}
        for own, picked in zip(order, picks)
    ]


def _unsettle(template: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Hard clean pairs: a slight shift, or over- or under-etching, is no defect."""
    if rng.random() < 0.4:
        dx, dy = rng.integers(0, 5, 2)
        padded = cv2.copyMakeBorder(template, 2, 2, 2, 2, cv2.BORDER_REPLICATE)
        template = padded[dy : dy + template.shape[0], dx : dx + template.shape[1]]
    if rng.random() < 0.25:
        etch = cv2.erode if rng.random() < 0.5 else cv2.dilate
        template = etch(template, np.ones(rng.integers(1, 4, 2), np.uint8))
    return template


def _differing_spots(small: np.ndarray, rng: np.random.Generator, count: int) -> np.ndarray:
    """Random places, in proportion to how much the two differ: there the false calls arise."""
    differs = halve(halve(cv2.absdiff(*cv2.split(small))))
    total = np.cumsum(differs.ravel().astype(float) ** 2 + 0.01)
    y, x = np.divmod(np.searchsorted(total, rng.random(count) * total[-1]), differs.shape[1])
    return np.column_stack([x, y]) * 8.0 + 4

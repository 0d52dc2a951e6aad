"""What the judge learns from: close-ups of guessed boxes, each with the truth about it."""

import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.models.batches import MASKED, VISIBLE, Batch, Sample
from aoi.pipeline.models.two_looks.closeups import close_ups

_NOTHING = 0.15  # IoU below which a candidate shows no defect


def jitter(boxes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Boxes as wrong as the first look's: mostly a little, now and then a mere fragment."""
    spread = rng.choice([0.07, 0.14, 0.3], (len(boxes), 1), p=[0.45, 0.4, 0.15])
    size = geometry.sizes(boxes)
    centre = geometry.centres(boxes) + rng.normal(0, spread, size.shape) * size * 0.7
    return geometry.around(centre, size * np.exp(rng.normal(0, spread, size.shape) * 1.2))


def candidates(sample: Sample, guesses: np.ndarray) -> Batch:
    guesses = guesses[geometry.sizes(guesses).min(1) > 0]
    pixels, windows = close_ups(sample.pair, guesses)
    truth = np.concatenate([sample.boxes, [[0, 0, 1, 1]]])
    labels = np.append(np.where(sample.visible >= VISIBLE, sample.labels, MASKED), MASKED)
    overlap = geometry.iou(guesses[:, None], truth[None])
    nearest, overlap = overlap.argmax(1), overlap.max(1)
    return {
        "close_ups": pixels,
        "extents": geometry.sizes(windows).astype(np.float32),
        "targets": (truth[nearest] - np.tile(geometry.centres(windows), 2)).astype(np.float32),
        "classes": np.where(overlap > 0.25, labels[nearest], MASKED),
        "presence": np.clip((overlap - _NOTHING) / 0.25, 0, 1).astype(np.float32),
        "exemplary": np.append(sample.exemplary, False)[nearest],
        "judged": (labels[nearest] != MASKED) | (overlap < 0.01),
    }

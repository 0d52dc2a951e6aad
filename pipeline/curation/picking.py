"""Active learning: picks the unlabelled images that are most worth labelling."""

from collections.abc import Mapping
from typing import Literal

import numpy as np
import pandas as pd

from aoi.pipeline.curation.contents import Contents
from aoi.pipeline.evaluation.thresholds import uncertainty
from aoi.pipeline.schema import tables
from aoi.pipeline.system import files

Method = Literal["flagged", "uncertain", "random"]
# Set by hand.
_FLAGGED = 0.5  # an image is flagged if a score reaches this share of the threshold
_CANDIDATES_PER_PICK = 20  # only so many of the most uncertain images are compared with each other
# Added to each weight, so images with no uncertainty are picked for diversity.
_LEAST_UNCERTAINTY = 0.01


def pick_at_random(contents: Contents, count: int, seed: int = 0) -> pd.DataFrame:
    """`count` rows of `contents.images`. The draw depends on each image's content and `seed`."""
    images = contents.images.drop_duplicates("hash")
    draws = [files.hash_values(seed, image_hash) for image_hash in images["hash"]]
    return images.iloc[np.argsort(draws)[:count]]


def pick_flagged(contents: Contents, count: int, seed: int = 0) -> pd.DataFrame:
    """As `pick_at_random`, but images with no score of half the threshold or more come last."""
    images, scores = pick_at_random(contents, len(contents.images), seed), contents.predictions
    flagged = scores.loc[scores["score"] >= _FLAGGED * (contents.threshold or 0), "image"]
    is_blank = images["predicted"] & ~tables.is_in(images["image"], flagged)
    return images.iloc[np.argsort(is_blank, kind="stable")[:count]]


def pick_uncertain(contents: Contents, count: int, thumbnails: Mapping[str, bytes]) -> pd.DataFrame:
    """`count` rows of `contents.images` that are uncertain and unlike each other, best first.

    This is greedy k-centre selection (farthest-first traversal), with each distance weighted by
    the image's uncertainty: the sum over its predicted boxes. `thumbnails` has each image's
    column `look` of the table `alignments`.
    """
    images = contents.images.drop_duplicates("hash")
    if images.empty:
        return images
    boxes = contents.best_predictions
    boxes = boxes.assign(
        uncertainty=uncertainty(boxes["score"].to_numpy(), contents.threshold or 0)
    )
    by_class = boxes.groupby(["image", "label"])["uncertainty"].sum().unstack(fill_value=0)
    uncertainties = by_class.reindex(images["image"], fill_value=0).to_numpy(np.float32)
    weights = uncertainties.sum(1) + _LEAST_UNCERTAINTY
    # Ties are broken by hash; otherwise a confident model would get only the first days' images.
    candidates = np.lexsort((images["hash"], -weights))[: count * _CANDIDATES_PER_PICK]
    images, weights = images.iloc[candidates], weights[candidates]
    pixels = np.array([np.frombuffer(thumbnails[i], np.float16) for i in images["image"]], "f4")
    features = np.hstack(
        [_unit_rows(pixels - pixels.mean(0)), _unit_rows(uncertainties[candidates])]
    )
    return images.iloc[_farthest_first(features, weights, count)]


def _unit_rows(rows: np.ndarray) -> np.ndarray:
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-6)


def _farthest_first(features: np.ndarray, weights: np.ndarray, count: int) -> list[int]:
    """Row indices of `features`, (n, d): 0, then always the greatest weight x distance to picks."""
    squares, nearest = (features**2).sum(1), np.full(len(features), np.inf)
    picked = [0]
    while len(picked) < min(count, len(features)):
        last = picked[-1]
        distances = np.sqrt(np.maximum(squares + squares[last] - 2 * features @ features[last], 0))
        nearest = np.minimum(nearest, distances)
        nearest[last] = -1
        picked.append(int(np.argmax(weights * nearest)))
    return picked

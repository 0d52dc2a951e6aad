"""A spatial bag of visual words for each candidate."""

from collections.abc import Callable

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry

WORDS = 128
_SIDE, _GRID, _CELLS = 56, 6, 3  # px of a candidate's picture; points and cells along its side
_CONTEXT = 1.35
_BATCH = 256


def pictures_of(photo: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Grey, with some surroundings, all at one size."""
    grey = cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)
    pictures = np.empty((len(boxes), _SIDE, _SIDE), np.uint8)
    for picture, centre, size in zip(pictures, geometry.centres(boxes), geometry.sizes(boxes)):
        window = cv2.getRectSubPix(
            grey, (size * _CONTEXT + 1).astype(int).tolist(), centre.tolist()
        )
        cv2.resize(window, (_SIDE, _SIDE), picture, interpolation=cv2.INTER_AREA)
    return pictures


def descriptors_of(pictures: np.ndarray, kind: str) -> np.ndarray:
    """A row for each point of a grid on each picture. KAZE's descriptor is a form of SURF's."""
    spots = np.linspace(8, _SIDE - 8, _GRID).tolist()
    describer = (
        cv2.SIFT_create()
        if kind == "sift"
        else cv2.KAZE_create(upright=True, nOctaves=1, nOctaveLayers=2)
    )
    points = [
        cv2.KeyPoint(x, y + _SIDE * number, 2.6, 0, class_id=1)
        for number in range(len(pictures))
        for y in spots
        for x in spots
    ]
    found = np.nan_to_num(describer.compute(np.vstack(list(pictures)), points)[1])
    return np.sign(found) * np.sqrt(np.abs(found))  # so that a few strong edges do not decide


def bags_of(
    pictures: np.ndarray, kind: str, distances_to_words: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """How much of each word is in each cell. A descriptor is shared among the words near it."""
    bags, per_cell = [], _GRID // _CELLS
    for start in range(0, len(pictures), _BATCH):
        distances = distances_to_words(descriptors_of(pictures[start : start + _BATCH], kind))
        beyond = distances - distances.min(1, keepdims=True)
        shares = np.exp(-2 * beyond / (distances.std(1, keepdims=True) + 1e-6))
        shares /= shares.sum(1, keepdims=True)
        cells = shares.reshape(-1, _CELLS, per_cell, _CELLS, per_cell, WORDS).mean((2, 4))
        bags.append(np.sqrt(cells.reshape(len(cells), -1)))
    return np.concatenate(bags)

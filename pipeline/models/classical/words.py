"""A spatial bag of visual words for each candidate."""

from collections.abc import Callable

import cv2
import numpy as np

from pipeline import boxes as geometry

WORDS = 96
_SIDE, _GRID, _CELLS = 56, 6, 3  # px of a candidate's picture; points and cells along its side
_CONTEXT = 1.35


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
    """(pictures, points, length), upright and on a grid. KAZE's descriptor is a form of SURF's."""
    spots = np.linspace(8, _SIDE - 8, _GRID).tolist()
    describer = (
        cv2.SIFT_create()
        if kind == "sift"
        else cv2.KAZE_create(upright=True, nOctaves=1, nOctaveLayers=2)
    )
    found = []
    for start in range(0, len(pictures), 256):  # one tall image at a time is far quicker
        batch = pictures[start : start + 256]
        points = [
            cv2.KeyPoint(x, y + _SIDE * number, 2.6, 0, class_id=1)
            for number in range(len(batch))
            for y in spots
            for x in spots
        ]
        found.append(np.nan_to_num(describer.compute(np.vstack(list(batch)), points)[1]))
    return np.concatenate(found).reshape(len(pictures), _GRID**2, -1)


def bags_of(descriptors: np.ndarray, word_of: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """How often each word occurs in each cell, and in the whole."""
    words = word_of(descriptors.reshape(-1, descriptors.shape[2])).reshape(len(descriptors), -1)
    row, column = np.divmod(np.arange(_GRID**2), _GRID)
    cell = row * _CELLS // _GRID * _CELLS + column * _CELLS // _GRID
    counts = np.zeros((len(words), _CELLS**2, WORDS), np.float32)
    np.add.at(counts, (np.arange(len(words))[:, None], cell, words), 1)
    return np.sqrt(np.hstack([counts.reshape(len(words), -1), counts.sum(1)]))

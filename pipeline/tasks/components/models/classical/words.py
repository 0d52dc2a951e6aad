"""Describes each candidate box by a spatial bag of visual words."""

from collections.abc import Callable

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry

_BATCH = 256  # crops

# Set by hand.
WORDS = 128  # in the vocabulary
_CROP_SIDE = 56  # px of a crop
_GRID, _CELLS = 6, 3  # keypoints, and histogram cells, along its side
_CONTEXT = 1.35  # a crop's size over its box's
_KEYPOINT_MARGIN, _KEYPOINT_SIZE = 8, 2.6  # px
_SHARPNESS = 2  # of the soft assignment, per standard deviation of the distances


def crops_of(photo: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Crop (n, 4) xyxy boxes from a BGR photo, with some context, as uint8 grey (n, 56, 56)."""
    grey = cv2.cvtColor(photo, cv2.COLOR_BGR2GRAY)
    crops = np.empty((len(boxes), _CROP_SIDE, _CROP_SIDE), np.uint8)
    for crop, centre, size in zip(crops, geometry.centres(boxes), geometry.sizes(boxes)):
        extent = (size * _CONTEXT + 1).astype(int).tolist()
        window = cv2.getRectSubPix(grey, extent, centre.tolist())
        cv2.resize(window, (_CROP_SIDE, _CROP_SIDE), crop, interpolation=cv2.INTER_AREA)
    return crops


def descriptors_of(crops: np.ndarray, kind: str) -> np.ndarray:
    """Compute dense descriptors on a 6 x 6 grid in each crop, as (n * 36, length).

    `kind` is "sift", or else KAZE's descriptor is used, which is a form of SURF's. A signed square
    root keeps a few strong edges from dominating.
    """
    coordinates = np.linspace(_KEYPOINT_MARGIN, _CROP_SIDE - _KEYPOINT_MARGIN, _GRID).tolist()
    extractor = (
        cv2.SIFT_create()
        if kind == "sift"
        else cv2.KAZE_create(upright=True, nOctaves=1, nOctaveLayers=2)
    )
    keypoints = [
        cv2.KeyPoint(x, y + _CROP_SIDE * number, _KEYPOINT_SIZE, 0, class_id=1)
        for number in range(len(crops))
        for y in coordinates
        for x in coordinates
    ]
    descriptors = np.nan_to_num(extractor.compute(np.vstack(list(crops)), keypoints)[1])
    return np.sign(descriptors) * np.sqrt(np.abs(descriptors))


def bags_of(
    crops: np.ndarray, kind: str, distances_to_words: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Return soft-assignment histograms of words in 3 x 3 cells of each crop, as (n, 9 * WORDS).

    `distances_to_words` maps (m, length) descriptors to their (m, WORDS) distances. The result is
    square-rooted, as for the Hellinger kernel.
    """
    bags, per_cell = [], _GRID // _CELLS
    for start in range(0, len(crops), _BATCH):
        distances = distances_to_words(descriptors_of(crops[start : start + _BATCH], kind))
        excess = distances - distances.min(1, keepdims=True)
        assignments = np.exp(-_SHARPNESS * excess / (distances.std(1, keepdims=True) + 1e-6))
        assignments /= assignments.sum(1, keepdims=True)
        cells = assignments.reshape(-1, _CELLS, per_cell, _CELLS, per_cell, WORDS).mean((2, 4))
        bags.append(np.sqrt(cells.reshape(len(cells), -1)))
    return np.concatenate(bags)

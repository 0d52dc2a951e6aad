"""Boxes that may be parts, from every combination of scale, feature, segmenter and setting."""

from itertools import product

import numpy as np
from scipy import ndimage
from skimage import measure

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.detections import nms
from aoi.pipeline.tasks.components.models.classical.preparation import (
    SHRINK,
    feature_image,
    scale_space,
)
from aoi.pipeline.tasks.components.models.classical.segmenters import SEGMENTERS, merged_boxes
from aoi.pipeline.tasks.components.params import LARGE_PART, PartTraining

_NARROWEST = 0.7 * LARGE_PART  # a part's body is narrower than its box
_LONGEST, _MOST_SLENDER = 1200, 6  # px, and length over width
_FILLS_ITS_BOX = 0.5
_SAME = 0.8  # IoU above which two candidates are duplicates


def propose(image: np.ndarray, substrate: np.ndarray | None, params: PartTraining) -> np.ndarray:
    """Candidate boxes, (n, 4), in the photo's pixels.

    `image` is the prepared photo, and `substrate` a mask of the bare board in it.
    """
    scales, found = scale_space(image, max(params.scales)), []
    for scale, feature, name, coarseness in product(
        params.scales, params.features, params.segmenters, params.coarseness
    ):
        features = feature_image(scales[scale], feature)
        regions = SEGMENTERS[name](features, coarseness)
        if substrate is not None:
            regions = remove_substrate(regions, substrate)
        found.append(boxes_of(regions))
        if name == "selective-search":
            found.append(merged_boxes(features, regions) * SHRINK)
    if substrate is not None:  # also each connected region that is not substrate
        found.append(boxes_of(measure.label(ndimage.binary_opening(~substrate, iterations=2))))
    return distinct(np.concatenate(found))


def remove_substrate(regions: np.ndarray, substrate: np.ndarray) -> np.ndarray:
    """Set the regions that are mostly substrate to 0, and relabel the rest.

    A region that fills half of its box stays: a black chip often has the colours of a dark board.
    """
    area = np.bincount(regions.ravel())
    mostly = np.bincount(regions.ravel(), substrate.ravel()) > 0.6 * area
    for number, place in enumerate(ndimage.find_objects(regions), 1):
        mostly[number] &= place is None or area[number] < _FILLS_ITS_BOX * regions[place].size
    rest = ndimage.binary_opening(~substrate, iterations=2)
    return measure.label(np.where(mostly[regions] & ~rest, 0, regions), connectivity=1)


def boxes_of(regions: np.ndarray) -> np.ndarray:
    """The bounding box of each numbered region, in the photo's pixels."""
    places = filter(None, ndimage.find_objects(regions))
    return np.reshape([(x.start, y.start, x.stop, y.stop) for y, x in places], (-1, 4)) * SHRINK


def distinct(boxes: np.ndarray) -> np.ndarray:
    """The boxes with a plausible size and aspect ratio for a part, without near-duplicates."""
    narrow, long = np.sort(geometry.sizes(boxes), 1).T
    plausible = (narrow >= _NARROWEST) & (long <= np.minimum(_LONGEST, _MOST_SLENDER * narrow))
    boxes = boxes[plausible].astype(float)
    return boxes[nms(boxes, geometry.areas(boxes), _SAME)]

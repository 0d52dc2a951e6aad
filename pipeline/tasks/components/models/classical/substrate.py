"""Finds regions of one colour, and features for classifying each as substrate or part."""

import cv2
import numpy as np
from scipy import ndimage
from skimage import measure

from aoi.pipeline.tasks.components.models.classical.preparation import feature_image

# Set by hand.
_BINS = 64  # along each axis of the Lab histogram
_BANDWIDTH = 0.8  # bins
_MIN_CLUSTER_FRACTION = 0.002  # fraction of the pixels, below which a cluster joins its nearest
_MEAN_SHIFT_ITERATIONS = 30


def colour_clusters(image: np.ndarray) -> np.ndarray:
    """Cluster the colours of a uint8 BGR image by mean shift on its Lab histogram.

    Returns the (height, width) cluster of each pixel, numbered from 0.
    """
    bins = (feature_image(image, "lab") // (256 // _BINS)).reshape(-1, 3)
    shape = (_BINS,) * 3
    occupied_bins, pixel_bins, counts = np.unique(
        np.ravel_multi_index(bins.T, shape), return_inverse=True, return_counts=True
    )
    histogram = np.bincount(occupied_bins, counts, _BINS**3).reshape(shape)

    # Mean shift, for all bins at once: each moves to the mean of the colours around it.
    density, *moments = (
        ndimage.gaussian_filter(histogram * w, _BANDWIDTH) for w in (1, *np.indices(shape))
    )
    positions = np.array(np.unravel_index(occupied_bins, shape), float)
    for _ in range(_MEAN_SHIFT_ITERATIONS):
        weight = ndimage.map_coordinates(density, positions, order=1, mode="nearest")
        sums = [ndimage.map_coordinates(m, positions, order=1, mode="nearest") for m in moments]
        positions = np.array(sums) / weight

    modes, mode_bins = np.zeros(shape, bool), tuple(positions.round().astype(int))
    modes[mode_bins] = True
    clusters = ndimage.label(modes, np.ones((3, 3, 3)))[0][mode_bins] - 1  # touching modes are one
    sizes = np.bincount(clusters, counts)
    colours = np.array([np.bincount(clusters, axis * counts) / sizes for axis in positions]).T
    large = np.flatnonzero(sizes >= min(_MIN_CLUSTER_FRACTION * len(bins), sizes.max()))
    nearest = np.linalg.norm(colours[:, None] - colours[large], axis=2).argmin(1)
    return nearest[clusters][pixel_bins].reshape(image.shape[:2])


def describe_regions(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Split a uint8 BGR image into connected regions of one colour cluster, and describe them.

    Returns the (height, width) label image, numbered from 0, and float32 (regions, 10) features:
    the fractions of the image that the cluster and the region cover; the perimeter over the root of
    the area and over the area; the extent, long side and short side of the bounding box; and the
    gradient's 4-fold and 8-fold symmetry and mean magnitude.
    """
    clusters = colour_clusters(image)
    regions = measure.label(clusters + 1, connectivity=1) - 1
    flat = regions.ravel()

    def region_sums(values: np.ndarray) -> np.ndarray:
        return np.bincount(flat, values.ravel())

    area = np.bincount(flat)
    dominance = region_sums(np.bincount(clusters.ravel())[clusters]) / area / flat.size
    is_border = ndimage.maximum_filter(regions, 3) != ndimage.minimum_filter(regions, 3)
    perimeter, boxes = region_sums(is_border), ndimage.find_objects(regions + 1)
    box_sizes = np.array([[s.stop - s.start for s in box] for box in boxes])
    # Parts have edges along the axes; traces also run at 45 degrees.
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32)
    magnitude, angle = cv2.cartToPolar(cv2.Scharr(grey, -1, 1, 0), cv2.Scharr(grey, -1, 0, 1))
    energy = region_sums(magnitude) + 1
    features = [
        *(dominance, area / flat.size),
        *(perimeter / np.sqrt(area), perimeter / area),
        *(area / box_sizes.prod(1), box_sizes.max(1), box_sizes.min(1)),
        *(region_sums(magnitude * np.cos(fold * angle)) / energy for fold in (4, 8)),
        energy / area,
    ]
    return regions, np.column_stack(features).astype(np.float32)

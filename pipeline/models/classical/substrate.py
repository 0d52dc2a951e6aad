"""Background removal: regions of one colour, and what tells the board's own from a part's."""

import cv2
import numpy as np
from scipy import ndimage
from skimage import measure

from aoi.pipeline.models.classical.preparation import feature_image

_BINS = 64
_BANDWIDTH = 0.8  # bins
_SMALL_CLUSTER = 0.002  # share of the pixels


def colour_clusters(image: np.ndarray) -> np.ndarray:
    """For each pixel, the number of the mode in the colour histogram that it climbs to."""
    bins = (feature_image(image, "lab") // (256 // _BINS)).reshape(-1, 3)
    shape = (_BINS,) * 3
    used, of_pixel, counts = np.unique(
        np.ravel_multi_index(bins.T, shape), return_inverse=True, return_counts=True
    )
    histogram = np.bincount(used, counts, _BINS**3).reshape(shape)

    # Mean shift, for all bins at once: each moves to the mean of the colours around it.
    density, *moments = (
        ndimage.gaussian_filter(histogram * w, _BANDWIDTH) for w in (1, *np.indices(shape))
    )
    places = np.array(np.unravel_index(used, shape), float)
    for _ in range(30):
        weight = ndimage.map_coordinates(density, places, order=1, mode="nearest")
        places = (
            np.array([ndimage.map_coordinates(m, places, order=1, mode="nearest") for m in moments])
            / weight
        )

    modes, ends = np.zeros(shape, bool), tuple(places.round().astype(int))
    modes[ends] = True
    clusters = ndimage.label(modes, np.ones((3, 3, 3)))[0][ends] - 1  # touching modes are one
    sizes = np.bincount(clusters, counts)
    colours = (
        np.column_stack([np.bincount(clusters, axis * counts) for axis in places]) / sizes[:, None]
    )
    large = np.flatnonzero(sizes >= min(_SMALL_CLUSTER * len(bins), sizes.max()))
    nearest = np.linalg.norm(colours[:, None] - colours[large], axis=2).argmin(1)
    return nearest[clusters][of_pixel].reshape(image.shape[:2])


def describe_regions(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A map of regions, numbered from 0, and for each the paper's four kinds of feature."""
    clusters = colour_clusters(image)
    regions = measure.label(clusters + 1, connectivity=1) - 1
    flat = regions.ravel()

    def total(values: np.ndarray) -> np.ndarray:
        return np.bincount(flat, values.ravel())

    area = np.bincount(flat)
    dominance = total(np.bincount(clusters.ravel())[clusters]) / area / flat.size
    outline = total(ndimage.maximum_filter(regions, 3) != ndimage.minimum_filter(regions, 3))
    spans = np.array(
        [[s.stop - s.start for s in place] for place in ndimage.find_objects(regions + 1)]
    )
    # Parts have edges along the axes; traces also run at 45 degrees.
    grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY).astype(np.float32)
    slope, angle = cv2.cartToPolar(cv2.Scharr(grey, -1, 1, 0), cv2.Scharr(grey, -1, 0, 1))
    energy = total(slope) + 1
    features = [
        *(dominance, area / flat.size),
        *(outline / np.sqrt(area), outline / area),
        *(area / spans.prod(1), spans.max(1), spans.min(1)),
        *(
            total(slope * np.cos(4 * angle)) / energy,
            total(slope * np.cos(8 * angle)) / energy,
            energy / area,
        ),
    ]
    return regions, np.column_stack(features).astype(np.float32)

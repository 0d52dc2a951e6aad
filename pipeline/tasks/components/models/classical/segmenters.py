"""Segments a uint8 (height, width, 3) feature image into regions.

Each segmenter returns a (height, width) label image, numbered from 1. `coarseness` scales its main
parameter, and is normally 1.
"""

from collections.abc import Callable
from typing import TypedDict

import cv2
import numpy as np
from skimage import graph, measure, segmentation

# Set by hand.
_MIN_REGION_AREA = 40  # px
_FELZENSZWALB_SCALE = 90
_SPATIAL_RADIUS, _COLOUR_RADIUS = 5, 16  # of mean shift, in px and in grey levels
_MODE_SCALE = 30  # of the segmentation that groups the result of mean shift
_DISTINCT_FRACTION, _DARK_FRACTION = 0.3, 0.15  # of the pixels, which start as foreground
_MAX_FOREGROUND = 0.8
_MIN_MODEL_PIXELS = 100  # GrabCut needs this many foreground and background pixels
_COLOUR_BINS, _ORIENTATION_BINS = 16, 8
_BOX_SIZE_WEIGHT = 8  # the weight of the joint box's area, relative to histogram intersection
_OVERSEGMENTATION = 3  # selective search starts from regions this many times finer


class _RegionNode(TypedDict):
    """A node of the region adjacency graph. `box` is xyxy, and `area` is in px."""

    area: float
    box: np.ndarray
    counts: np.ndarray  # histograms of the three channels, then of the gradient's orientation


def felzenszwalb(image: np.ndarray, coarseness: float) -> np.ndarray:
    """Segment by Felzenszwalb and Huttenlocher's graph-based method."""
    scale = _FELZENSZWALB_SCALE * coarseness
    return segmentation.felzenszwalb(image, scale, sigma=0.5, min_size=_MIN_REGION_AREA) + 1


def mean_shift(image: np.ndarray, coarseness: float) -> np.ndarray:
    """Segment by mean-shift filtering in position and colour, then group equal neighbours."""
    colour_radius = _COLOUR_RADIUS * coarseness
    modes = cv2.pyrMeanShiftFiltering(image, _SPATIAL_RADIUS, colour_radius, maxLevel=0)
    # Pixels that climbed to one mode differ by a little rounding, which a small scale joins.
    return segmentation.felzenszwalb(modes, _MODE_SCALE, sigma=0, min_size=_MIN_REGION_AREA) + 1


def graph_cut(image: np.ndarray, coarseness: float) -> np.ndarray:
    """Segment by two runs of GrabCut, and label the connected parts of their overlay.

    One starts from the pixels farthest from the median colour, and one from those that are lowest
    in the first channel.
    """
    colours = image.reshape(-1, 3).astype(np.float32)
    distinctness = np.linalg.norm(colours - np.median(colours, 0), axis=1).reshape(image.shape[:2])
    darkness = -image[..., 0].astype(float)
    regions = np.zeros(image.shape[:2], int)
    cv2.setRNGSeed(0)
    cues = (distinctness, _DISTINCT_FRACTION), (darkness, _DARK_FRACTION)
    for bit, (cue, fraction) in enumerate(cues):
        foreground = cue > np.quantile(cue, 1 - min(fraction * coarseness, _MAX_FOREGROUND))
        if min(foreground.sum(), (~foreground).sum()) > _MIN_MODEL_PIXELS:
            grabcut_mask = np.where(foreground, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
            cv2.grabCut(image, grabcut_mask, None, None, None, 1, cv2.GC_INIT_WITH_MASK)
            regions |= (grabcut_mask == cv2.GC_PR_FGD) << bit
    return measure.label(regions + 1, connectivity=1)


def merged_boxes(image: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Propose (n, 4) xyxy boxes by selective search, one for each merge of two regions.

    The most similar neighbours merge first: those whose histograms of colour and of gradient
    orientation intersect most, and whose joint box is smallest.
    """
    grey = image[..., 0].astype(np.float32)
    angle = cv2.phase(cv2.Scharr(grey, -1, 1, 0), cv2.Scharr(grey, -1, 0, 1))
    orientation = (angle * (_ORIENTATION_BINS / (2 * np.pi))).astype(int) % _ORIENTATION_BINS
    bins = np.dstack([image // (256 // _COLOUR_BINS), orientation]) + np.arange(4) * _COLOUR_BINS
    histograms = np.zeros((regions.max() + 1, 3 * _COLOUR_BINS + _ORIENTATION_BINS))
    np.add.at(histograms, (regions[..., None], bins), 1)
    adjacency, boxes = graph.RAG(), []
    for region in measure.regionprops(regions):
        box = np.array(region.bbox)[[1, 0, 3, 2]]
        adjacency.add_node(
            region.label, labels=[], area=region.area, box=box, counts=histograms[region.label]
        )

    def joint_box(a: _RegionNode, b: _RegionNode) -> np.ndarray:
        return np.append(np.minimum(a["box"], b["box"])[:2], np.maximum(a["box"], b["box"])[2:])

    def dissimilarity(rag: graph.RAG, _: int, first: int, second: int) -> dict[str, float]:
        a, b = rag.nodes[first], rag.nodes[second]
        intersection = np.minimum(a["counts"] / a["area"], b["counts"] / b["area"]).sum() / 2
        x1, y1, x2, y2 = joint_box(a, b).tolist()
        return {"weight": (x2 - x1) * (y2 - y1) / regions.size * _BOX_SIZE_WEIGHT - intersection}

    def join(rag: graph.RAG, source: int, target: int) -> None:
        a, b = rag.nodes[source], rag.nodes[target]
        b.update(box=joint_box(a, b), area=a["area"] + b["area"], counts=a["counts"] + b["counts"])
        boxes.append(b["box"])

    pairs = np.vstack([np.stack([r[:-1].ravel(), r[1:].ravel()], 1) for r in (regions, regions.T)])
    touching = pairs[(pairs[:, 0] != pairs[:, 1]) & pairs.all(1)]
    for first, second in np.unique(touching, axis=0).tolist():
        adjacency.add_edge(first, second, dissimilarity(adjacency, 0, first, second))
    graph.merge_hierarchical(regions, adjacency, np.inf, False, True, join, dissimilarity)
    return np.reshape(boxes, (-1, 4))


SEGMENTERS: dict[str, Callable[[np.ndarray, float], np.ndarray]] = {
    "fh": felzenszwalb,
    "graph-cut": graph_cut,
    "mean-shift": mean_shift,
    "selective-search": lambda image, coarseness: felzenszwalb(
        image, coarseness / _OVERSEGMENTATION
    ),
}

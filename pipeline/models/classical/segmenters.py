"""Ways to group pixels. Each gives a map of region numbers; a coarseness of 1 is its usual one."""

import cv2
import numpy as np
from skimage import graph, measure, segmentation


def felzenszwalb(image: np.ndarray, coarseness: float) -> np.ndarray:
    return segmentation.felzenszwalb(image, scale=90 * coarseness, sigma=0.5, min_size=40) + 1


def mean_shift(image: np.ndarray, coarseness: float) -> np.ndarray:
    modes = cv2.pyrMeanShiftFiltering(image, 5, 16 * coarseness, maxLevel=0)
    # Pixels that climbed to one mode differ by a little rounding, which the least scale joins.
    return segmentation.felzenszwalb(modes, scale=30, sigma=0, min_size=40) + 1


def graph_cut(image: np.ndarray, coarseness: float) -> np.ndarray:
    """Two cuts, each between colour models of what stands out and of the rest."""
    colours = image.reshape(-1, 3).astype(np.float32)
    oddness = np.linalg.norm(colours - np.median(colours, 0), axis=1).reshape(image.shape[:2])
    darkness = -image[..., 0].astype(float)
    regions = np.zeros(image.shape[:2], int)
    cv2.setRNGSeed(0)
    for bit, (cue, share) in enumerate(((oddness, 0.3), (darkness, 0.15))):
        odd = cue > np.quantile(cue, 1 - min(share * coarseness, 0.8))
        if min(odd.sum(), (~odd).sum()) > 100:  # fewer cannot make a colour model
            sides = np.where(odd, cv2.GC_PR_FGD, cv2.GC_PR_BGD).astype(np.uint8)
            cv2.grabCut(image, sides, None, None, None, 1, cv2.GC_INIT_WITH_MASK)
            regions |= (sides == cv2.GC_PR_FGD) << bit
    return measure.label(regions + 1, connectivity=1)


def merged_boxes(image: np.ndarray, regions: np.ndarray) -> np.ndarray:
    """Selective search: the box of each union, as the most alike neighbours keep joining.

    Alike is in colour and texture, and in being small and in filling their common box.
    """
    grey = image[..., 0].astype(np.float32)
    angle = cv2.phase(cv2.Scharr(grey, -1, 1, 0), cv2.Scharr(grey, -1, 0, 1)) * (8 / (2 * np.pi))
    bins = np.dstack([image // 16 + np.arange(3) * 16, angle.astype(int) % 8 + 48])
    histograms = np.zeros((regions.max() + 1, 56))
    np.add.at(histograms, (regions[..., None], bins), 1)
    neighbours, boxes = graph.RAG(), []
    for part in measure.regionprops(regions):
        box = np.array(part.bbox)[[1, 0, 3, 2]]
        neighbours.add_node(
            part.label, labels=[], area=part.area, box=box, counts=histograms[part.label]
        )

    def union(a: dict, b: dict) -> np.ndarray:
        return np.append(np.minimum(a["box"], b["box"])[:2], np.maximum(a["box"], b["box"])[2:])

    def unlikeness(rag: graph.RAG, _: int, ours: int, theirs: int) -> dict:
        a, b = rag.nodes[ours], rag.nodes[theirs]
        shared = np.minimum(a["counts"] / a["area"], b["counts"] / b["area"]).sum() / 2
        x1, y1, x2, y2 = union(a, b).tolist()
        return {"weight": (x2 - x1) * (y2 - y1) / regions.size * 8 - shared}

    def join(rag: graph.RAG, source: int, target: int) -> None:
        a, b = rag.nodes[source], rag.nodes[target]
        b.update(box=union(a, b), area=a["area"] + b["area"], counts=a["counts"] + b["counts"])
        boxes.append(b["box"])

    pairs = np.concatenate(
        [np.stack([r[:-1].ravel(), r[1:].ravel()], 1) for r in (regions, regions.T)]
    )
    for ours, theirs in np.unique(
        pairs[(pairs[:, 0] != pairs[:, 1]) & pairs.all(1)], axis=0
    ).tolist():
        neighbours.add_edge(ours, theirs, unlikeness(neighbours, 0, ours, theirs))
    graph.merge_hierarchical(regions, neighbours, np.inf, False, True, join, unlikeness)
    return np.reshape(boxes, (-1, 4))


SEGMENTERS = {
    "fh": felzenszwalb,
    "graph-cut": graph_cut,
    "mean-shift": mean_shift,
    "selective-search": lambda image, coarseness: felzenszwalb(image, coarseness / 3),
}

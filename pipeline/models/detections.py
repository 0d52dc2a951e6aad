"""What a model finds in a tile, and how detections that several tiles share become one."""

from dataclasses import dataclass

import numpy as np

from aoi.pipeline import boxes as geometry

_SAME_THING = 0.45  # IoU
_CUT_MARGIN = 4  # px from a seam within which a box counts as cut by it


@dataclass(frozen=True)
class Detections:
    """Parallel arrays: `boxes` (n, 4), `scores` (n,), and `shares` (n, classes), summing to 1."""

    boxes: np.ndarray
    scores: np.ndarray
    shares: np.ndarray

    @classmethod
    def none(cls, classes: int) -> "Detections":
        return cls(np.empty((0, 4)), np.empty(0), np.empty((0, classes)))

    @classmethod
    def verdict(cls, box: np.ndarray, score: float) -> "Detections":
        """How likely a frame is to be defective, with the place that was judged."""
        return cls(np.array([box], float), np.array([score], float), np.ones((1, 1)))

    def only(self, chosen: np.ndarray) -> "Detections":
        return Detections(self.boxes[chosen], self.scores[chosen], self.shares[chosen])


def suppress(boxes: np.ndarray, scores: np.ndarray, iou: float, inside: float = 1) -> np.ndarray:
    """Indices of the boxes that no better one overlaps by `iou` or covers by `inside`."""
    order = np.argsort(-scores, kind="stable")
    boxes = boxes[order]
    i, j = geometry.overlapping(boxes, boxes)
    covered = geometry.areas(geometry.intersection(boxes[i], boxes[j])) / geometry.areas(boxes[j])
    beats = (i < j) & ((geometry.iou(boxes[i], boxes[j]) > iou) | (covered > inside))
    kept = [True] * len(boxes)
    for better, worse in zip(i[beats].tolist(), j[beats].tolist()):
        kept[worse] &= not kept[better]
    return order[np.array(kept, bool)]


def merge_tiles(grid: np.ndarray, found: list[Detections]) -> Detections:
    """One detection per thing, in the frame of `grid`, from each tile's own detections.

    Two detections are one thing if they agree within the area that both of their tiles see.
    The best whole one gives the box; if seams cut them all, the box spans the pieces.
    """
    tiles = np.repeat(grid, [len(tile.scores) for tile in found], axis=0)
    boxes = np.concatenate([tile.boxes for tile in found]) + np.tile(tiles[:, :2], 2)
    scores = np.concatenate([tile.scores for tile in found])
    shares = np.concatenate([tile.shares for tile in found])
    order = np.argsort(-scores, kind="stable")
    tiles, boxes, scores, shares = tiles[order], boxes[order], scores[order], shares[order]

    i, j = geometry.overlapping(boxes, boxes)
    if (i == j).all():  # each overlaps only itself
        return Detections(boxes, scores, shares)
    is_seam = tiles != np.concatenate([grid[:, :2].min(0), grid[:, 2:].max(0)])
    cut = (is_seam & (np.abs(boxes - tiles) < _CUT_MARGIN)).any(1)
    shared = geometry.intersection(tiles[i], tiles[j])
    seen = [geometry.intersection(boxes[k], shared) for k in (i, j)]
    same = (i != j) & (geometry.iou(*seen) > _SAME_THING)
    twins: dict[int, list[int]] = {}
    for a, b in zip(i[same].tolist(), j[same].tolist()):
        twins.setdefault(a, []).append(b)

    keep, taken = np.ones(len(boxes), bool), set()
    for leader in sorted(twins):
        if leader in taken:
            continue
        members = [leader]
        taken.add(leader)
        for member in members:
            # A piece leads on to the next piece, but not through a far weaker guess.
            if member == leader or (cut[member] and scores[member] > scores[leader] / 4):
                joining = [twin for twin in twins[member] if twin not in taken]
                taken.update(joining)
                members += joining
        keep[members[1:]] = False
        credible = [member for member in sorted(members) if scores[member] > scores[leader] / 4]
        if whole := [member for member in credible if not cut[member]]:
            boxes[leader], shares[leader] = boxes[whole[0]], shares[whole[0]]
        elif credible:
            boxes[leader] = *boxes[credible, :2].min(0), *boxes[credible, 2:].max(0)
    return Detections(boxes[keep], scores[keep], shares[keep])

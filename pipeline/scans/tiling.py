"""Where tiles lie, and how detections that several tiles share become one."""

import math
from dataclasses import dataclass

import numpy as np

from pipeline import boxes as geometry

_SAME_THING = 0.35  # IoU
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


def tile_grid(size: tuple[int, int], side: int, overlap: int) -> np.ndarray:
    """Boxes of the fewest full-size tiles, evenly spread, that cover `size` with `overlap`."""

    def starts(length: int) -> np.ndarray:
        count = max(1, math.ceil((length - overlap) / (side - overlap)))
        return np.linspace(0, max(length - side, 0), count).round().astype(int)

    x, y = (axis.ravel() for axis in np.meshgrid(starts(size[0]), starts(size[1])))
    return np.column_stack([x, y, x + min(side, size[0]), y + min(side, size[1])])


def extra_windows(grid: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Tile-size windows that hold whole each box which fits a tile but is cut in all of `grid`."""
    side, frame = geometry.sizes(grid[0]), grid[:, 2:].max(0)
    boxes = np.clip(boxes, 0, np.tile(frame, 2))
    box, tile = geometry.overlapping(boxes, grid)
    whole = np.zeros(len(boxes), bool)
    whole[box[geometry.contains(grid[tile], boxes[box])]] = True
    windows = np.empty((0, 4), int)
    for cut in boxes[~whole & (geometry.areas(boxes) > 0)]:
        corner = np.clip((geometry.centres(cut) - side / 2).round(), 0, frame - side).astype(int)
        window = np.concatenate([corner, corner + side])
        if geometry.contains(window, cut) and not geometry.contains(windows, cut).any():
            windows = np.vstack([windows, window])
    return windows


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
    is_seam = tiles != np.concatenate([grid[:, :2].min(0), grid[:, 2:].max(0)])
    cut = (is_seam & (np.abs(boxes - tiles) < _CUT_MARGIN)).any(1)

    i, j = geometry.overlapping(boxes, boxes)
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

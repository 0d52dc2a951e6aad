"""What a model finds in a tile, and how detections that several tiles share become one."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.result import Detection
from aoi.pipeline.system.errors import InputError

MIN_SCORE = 0.005  # predictions with a lower score are dropped

_SAME_OBJECT = 0.45  # IoU from which two tiles' detections are of one object
_CUT_MARGIN = 4  # px from an inner tile edge within which a box counts as cut by that edge
_CREDIBLE = 0.25  # share of an object's best score that a detection needs to set its box


def refuse_nan(*outputs: np.ndarray) -> None:
    """Raise InputError if an output has a NaN: it reaches no threshold, so the part would pass."""
    if any(math.isnan(output.min(initial=0)) for output in outputs):
        raise InputError("the model gave NaN in place of a number; train it again")


@dataclass(frozen=True)
class Detections:
    """Parallel arrays: `boxes` (n, 4) in px, `scores` (n,), and `class_probs` (n, classes).

    `names`, (n,) of objects, has a text for each detection that is of none of the model's classes,
    and None for the others.
    """

    boxes: np.ndarray
    scores: np.ndarray
    class_probs: np.ndarray
    names: np.ndarray | None = None

    def __post_init__(self) -> None:
        refuse_nan(self.boxes, self.scores, self.class_probs)

    @classmethod
    def none(cls, classes: int) -> "Detections":
        """An empty set of detections, for a model with this number of `classes`."""
        return cls(np.empty((0, 4)), np.empty(0), np.empty((0, classes)))

    @classmethod
    def single(cls, box: np.ndarray, score: float) -> "Detections":
        """One detection of a model that has one class."""
        return cls(np.array([box], float), np.array([score], float), np.ones((1, 1)))

    def only(self, chosen: np.ndarray) -> "Detections":
        """The detections that an index array or a boolean mask selects."""
        names = None if self.names is None else self.names[chosen]
        return Detections(self.boxes[chosen], self.scores[chosen], self.class_probs[chosen], names)

    @property
    def own_names(self) -> np.ndarray:
        """`names`, or an array of None if there are no names."""
        return np.full(len(self.scores), None) if self.names is None else self.names

    @property
    def class_confidence(self) -> np.ndarray:
        """The square root of each detection's highest class probability; 1 if it has a name."""
        return np.where(self.own_names.astype(bool), 1, np.sqrt(self.class_probs.max(1)))

    @property
    def best_scores(self) -> np.ndarray:
        """`scores * class_confidence`, rounded: the scores that a threshold applies to."""
        return (self.scores * self.class_confidence).round(6)

    def without_overlaps(self, iou: float, inside: float = 1) -> "Detections":
        """The detections that `nms` keeps when it ranks them by `best_scores`."""
        return self.only(nms(self.boxes, self.best_scores, iou, inside))

    def ranked(self, classes: Sequence[str]) -> list[Detection]:
        """Up to two `Detection`s for each box, the highest score first.

        The likeliest class gets `best_scores`, and the second class half of score x its
        probability. A box in `names` appears once, under that name. Empty boxes and scores below
        MIN_SCORE are dropped.
        """
        order = np.argsort(-self.class_probs, axis=1, kind="stable")[:, :2]
        probs = np.take_along_axis(self.class_probs, order, 1)
        labels, named = np.array(classes, object)[order], self.own_names.astype(bool)
        labels[named, 0] = self.own_names[named]
        runner_up = np.where(named[:, None], 0, self.scores[:, None] * probs[:, 1:] / 2).round(6)
        scores = np.column_stack([self.best_scores, runner_up])
        found = [
            Detection(label, score, tuple(box))
            for box, box_labels, box_scores in zip(self.boxes.tolist(), labels, scores.tolist())
            for label, score in zip(box_labels, box_scores)
            if score >= MIN_SCORE and box[0] < box[2] and box[1] < box[3]
        ]
        return sorted(found, key=lambda each: -each.score)

    @classmethod
    def joined(cls, parts: Sequence["Detections"]) -> "Detections":
        """The concatenation of `parts`."""
        columns = ((p.boxes, p.scores, p.class_probs, p.own_names) for p in parts)
        return cls(*map(np.concatenate, zip(*columns)))


def nms(boxes: np.ndarray, scores: np.ndarray, iou: float, inside: float = 1) -> np.ndarray:
    """Greedy non-maximum suppression: the indices of the boxes to keep, best first.

    A box goes if a better one overlaps it by more than `iou`, or covers more than the share
    `inside` of it.
    """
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
    """Join each tile's detections into one for each object, in the pixels of the whole image.

    `grid` holds the tiles' corners, (n, 4). Two detections are one object if they agree within the
    area that both of their tiles see. The best uncut one gives the box. If seams cut them all, the
    box spans the pieces.
    """
    if not any(len(tile.scores) for tile in found):
        return found[0]
    tiles = np.repeat(grid, [len(tile.scores) for tile in found], axis=0)
    every = Detections.joined(found)
    order = np.argsort(-every.best_scores, kind="stable")
    every, tiles = every.only(order), tiles[order]
    boxes, scores = every.boxes + np.tile(tiles[:, :2], 2), every.best_scores
    class_probs, names = every.class_probs, every.own_names

    i, j = geometry.overlapping(boxes, boxes)
    if (i == j).all():  # each overlaps only itself
        return replace(every, boxes=boxes)
    is_seam = tiles != np.concatenate([grid[:, :2].min(0), grid[:, 2:].max(0)])
    cut = (is_seam & (np.abs(boxes - tiles) < _CUT_MARGIN)).any(1)
    shared = geometry.intersection(tiles[i], tiles[j])
    seen = [geometry.intersection(boxes[k], shared) for k in (i, j)]
    same = (i != j) & (geometry.iou(*seen) > _SAME_OBJECT)
    same_object: dict[int, list[int]] = {}
    for a, b in zip(i[same].tolist(), j[same].tolist()):
        same_object.setdefault(a, []).append(b)

    keep, taken = np.ones(len(boxes), bool), set()
    for leader in sorted(same_object):
        if leader in taken:
            continue
        members = [leader]
        taken.add(leader)
        for member in members:
            # Follow the object across seams, but not through a box far weaker than the leader.
            if member == leader or scores[member] > _CREDIBLE * scores[leader]:
                joining = [
                    other
                    for other in same_object[member]
                    if other not in taken and (member == leader or cut[member] or cut[other])
                ]
                taken.update(joining)
                members += joining
        keep[members[1:]] = False
        credible = [
            member for member in sorted(members) if scores[member] > _CREDIBLE * scores[leader]
        ]
        if whole := [member for member in credible if not cut[member]]:
            boxes[leader], class_probs[leader] = boxes[whole[0]], class_probs[whole[0]]
            names[leader] = names[whole[0]]
        elif credible:
            boxes[leader] = *boxes[credible, :2].min(0), *boxes[credible, 2:].max(0)
    # An object keeps the score of its best detection, whichever of them gave its class.
    merged = Detections(boxes, scores, class_probs, names)
    return replace(merged, scores=scores / merged.class_confidence).only(keep)

"""Says what is wrong with each part that differs from the good board, and what is there besides."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.images.kernels import square
from aoi.pipeline.inference.result import Detection
from aoi.pipeline.tasks.components.comparison.difference import BoardDifference
from aoi.pipeline.tasks.components.comparison.part_pose import PartPose, candidate_poses
from aoi.pipeline.tasks.components.comparison.polarity import is_half_turned
from aoi.pipeline.tasks.components.comparison.registration import window_of
from aoi.pipeline.tasks.components.comparison.variation import most_shift

# Set on the train and val designs of FICS-PCB.
_MOST_ANGLE = 8  # degrees
_MOST_MISFIT, _MOST_NOVELTY = 0.35, 0.3  # for a part to be recognised in another pose
_LEAST_PATCH = 0.7  # squares of a small part's width, for a difference outside all parts
_SAME_PLACE = 0.3  # IoU
_UNNAMED = Detection("part", 0, (0, 0, 0, 0))


@dataclass(frozen=True)
class Change:
    """A place at which the photo is not like the good board. Boxes are in the working picture."""

    part: Detection  # of the good board, or one of its guesses
    box: np.ndarray
    excess: float  # the difference, over its limit
    label: str | None = None  # None while it is unknown whether a part is there
    is_known: bool = True  # whether the good board surely has a part there


def find_changes(difference: BoardDifference) -> list[Change]:
    """The parts that differ from the good board's, and then all other places that do."""
    return [*_changed_parts(difference), *_changes_elsewhere(difference)]


def _changed_parts(difference: BoardDifference) -> Iterator[Change]:
    good, moved, unlike, sound = difference.good, set(), [], []
    suspects = [n for n, box in enumerate(good.boxes) if difference.excess(box) > 1]
    # The most changed part goes first, since it may be the cause of what its neighbours show.
    suspects.sort(key=lambda n: -difference.scores[window_of(good.boxes[n])].mean())
    for number in suspects:
        box = good.boxes[number]
        if (excess := difference.excess(box)) <= 1:
            continue
        if (change := _as_moved(difference, Change(good.parts[number], box, excess))) is None:
            sound.append(box)
        elif change.label:
            moved.add(number)
            yield change
        else:
            unlike.append(change)
    for number, (part, box) in enumerate(zip(good.parts, good.boxes)):
        if number not in moved and is_half_turned(difference, box):
            yield Change(part, box, 1 + difference.excess(box), "turned")
            difference.explain(box)
    for change in unlike:
        if difference.excess(change.box) > 1:
            yield change
            difference.explain(change.box)
    for box in sound:  # only now, since a large part's box may hold a faulty small one
        difference.explain(box)


def _changes_elsewhere(difference: BoardDifference) -> Iterator[Change]:
    good = difference.good
    for box in _patches(difference):
        if (excess := difference.excess(box)) <= 1:
            continue
        overlaps = geometry.iou(good.guessed_boxes, box)
        change = Change(_UNNAMED, box, excess, is_known=False)
        if overlaps.max(initial=0) > _SAME_PLACE:
            nth = int(overlaps.argmax())
            change = replace(change, part=good.guesses[nth], box=good.guessed_boxes[nth])
        if moved := _as_moved(difference, change):
            yield moved
            difference.explain(box)


def _as_moved(difference: BoardDifference, change: Change) -> Change | None:
    """None if the part is sound. It has a label if it is found in another pose."""
    reach = most_shift(change.box, difference.good.small_part)
    moved: list[tuple[PartPose, str]] = []
    in_place = math.inf
    for pose in candidate_poses(difference, change.box):
        is_straight = abs(pose.angle) < _MOST_ANGLE
        if is_straight and math.hypot(*pose.shift) <= reach:
            if pose.peak <= difference.limit:
                return None
            in_place = min(in_place, pose.misfit)
        elif pose.misfit < min(_MOST_MISFIT, in_place / 2) and pose.novelty < _MOST_NOVELTY:
            moved.append((pose, "shifted" if is_straight else "turned"))
            if pose.peak <= difference.limit:
                break
    if not moved:
        return change
    pose, label = min(moved, key=lambda each: each[0].misfit)
    difference.explain(change.box)
    difference.explain(pose.box)
    return replace(change, label=label)


def _patches(difference: BoardDifference) -> list[np.ndarray]:
    """The boxes of the differences that are left and are as large as a part, the largest first."""
    width = difference.good.small_part
    differs = cv2.compare(difference.scores, difference.limit, cv2.CMP_GT)
    differs = cv2.morphologyEx(differs, cv2.MORPH_CLOSE, square(round(width / 2) * 2 + 1))
    outlines = cv2.findContours(differs, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    large = [each for each in outlines if cv2.contourArea(each) >= _LEAST_PATCH * width**2]
    rectangles = map(cv2.boundingRect, sorted(large, key=cv2.contourArea, reverse=True))
    return [np.array([x, y, x + across, y + down], float) for x, y, across, down in rectangles]

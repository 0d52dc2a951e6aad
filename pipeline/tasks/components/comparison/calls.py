"""Turns the places that differ from the good board into calls on the photo."""

from dataclasses import replace

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.result import Detection
from aoi.pipeline.tasks.components.comparison.changes import Change, find_changes
from aoi.pipeline.tasks.components.comparison.difference import BoardDifference
from aoi.pipeline.tasks.components.comparison.reference import FindParts, Reference
from aoi.pipeline.tasks.components.comparison.registration import window_of
from aoi.pipeline.tasks.components.presence import model_scores

_CONTEXT = 0.5, 16  # what the model sees around a place: a share of its length, and px


def fault_calls(
    reference: Reference, photo: np.ndarray, find: FindParts, threshold: float
) -> tuple[tuple[Detection, ...], float]:
    """The faults in a BGR photo, the gravest first, and its score. Raises InputError.

    A difference at its limit scores `threshold`, and one of twice that is halfway from there to 1.
    """
    difference = BoardDifference(reference.board, photo)
    if not (changes := find_changes(difference)):
        difference.check_focus()
        nearest = max(map(difference.excess, reference.board.boxes))
        return (), round(0.999 * threshold * min(nearest, 1), 6)
    boxes = difference.pose.boxes_to_photo(np.array([change.box for change in changes]))
    boxes = boxes.clip(0, np.tile(photo.shape[1::-1], 2)).round()
    is_open = np.array([change.label is None for change in changes])
    seen = model_scores(find(_only_around(boxes[is_open], photo)) if is_open.any() else (), boxes)
    calls = [
        replace(
            change.part,
            label=change.label or _label(change, score, difference, reference),
            score=max(round(1 - (1 - threshold) / change.excess, 6), threshold),
            box=tuple(box),
        )
        for change, box, score in zip(changes, boxes.tolist(), seen)
    ]
    calls.sort(key=lambda call: -call.score)
    return tuple(calls), calls[0].score


def _label(change: Change, score: float, difference: BoardDifference, reference: Reference) -> str:
    """`score` is the model's for a part at that place in the photo."""
    good = reference.board
    before = float(model_scores(reference.found, good.boxes_in_photo(change.box[None]))[0])
    now = good.looks.odds(difference.picture, change.box, score, before)
    # The good board may also have a part that is neither labelled nor found.
    if change.is_known or good.looks.odds(difference.expected, change.box, before, score) > 0:
        return "wrong" if now > 0 else "missing"
    return "extra"


def _only_around(boxes: np.ndarray, photo: np.ndarray) -> np.ndarray:
    """The photo, black but for the surroundings of `boxes`. A model skips what is blank."""
    shown = np.zeros_like(photo)
    for box in boxes:
        window = window_of(
            geometry.grown(box, _CONTEXT[0] * geometry.sizes(box).max() + _CONTEXT[1])
        )
        shown[window] = photo[window]
    return shown

"""The boxes of each layer of the review: labels, predictions and proposals, with their outcomes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from aoi.pipeline.evaluation.matching import UNMATCHED, match, outcomes
from aoi.pipeline.evaluation.results import Results
from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import XYXY, Box, corners_of
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.review import documents
from aoi.pipeline.review.review_tables import ReviewTables
from aoi.pipeline.samples.selection import project
from aoi.pipeline.schema import tables
from aoi.pipeline.schema.rows import BoxColumns
from aoi.pipeline.splits.assignment import SCORED_STATES

_WEAKEST_SHOWN = 0.1  # predictions with a lower score are hidden, unless they are calls


@dataclass(frozen=True, slots=True)
class LayerBox:
    """A box in raw-image pixels, with the values of its layer's attributes."""

    box: Box
    attributes: dict[str, Any]
    subject: str | None = None  # a label's box id, or the subject that a proposal is about
    counts: bool = True  # false for a photo's further boxes, where only its verdict is scored


@dataclass(slots=True)
class Piece:
    """The part of a box that one tile shows. Only the largest piece of each box is `counted`."""

    whole: LayerBox
    corners: list[float]  # in the tile's pixels
    counted: bool = False


class _Numbered(BoxColumns):
    number: int


def layers_of(inputs: ReviewTables) -> dict[str, dict[str, list[LayerBox]]]:
    """The boxes by layer and image."""
    keys = zip(inputs.boxes["image"], inputs.boxes["box_id"])
    changes = [inputs.changes.get(key) for key in keys]
    frames = {documents.LABELS: inputs.boxes.assign(change=changes, outcome=documents.LABEL)}
    if inputs.results:
        frames = _with_outcomes(inputs, frames[documents.LABELS], inputs.results)
    layers: dict[str, dict[str, list[LayerBox]]] = {
        layer: defaultdict(list) for layer in documents.LAYERS
    }
    for layer, frame in frames.items():
        frame = frame.rename(columns={"score": "confidence"})
        names = [name for name in ("confidence", *documents.LAYERS[layer]) if name in frame]
        for image, label, x1, y1, x2, y2, *values in _rows(
            frame, ["image", "label", *XYXY, *names]
        ):
            attributes = {name: value for name, value in zip(names, values) if value is not None}
            box = LayerBox(Box(label, x1, y1, x2, y2), attributes, attributes.get("box_id"))
            layers[layer][image].append(box)
    for image, labels in layers[documents.LABELS].items():
        labels[:] = _unmerged(inputs, image, labels[0]) or labels
    for image, corrected in inputs.corrected.items():
        layers[documents.PROPOSALS][image] = [
            LayerBox(
                correction.now,
                {"who": correction.who, "outcome": documents.DISPUTED},
                conflict.subject,
            )
            for conflict in corrected.conflicts
            for correction in conflict.rivals
            if isinstance(correction.now, tuple)
        ]
    return layers


def cut_into_pieces(boxes: Sequence[LayerBox], warp: Warp, grid: np.ndarray) -> list[list[Piece]]:
    """For each window of `grid` (n, 4), the pieces of `boxes` that it shows."""
    pieces: list[list[Piece]] = [[] for _ in grid]
    if not boxes:
        return pieces
    rows: list[_Numbered] = [{**each.box.columns, "number": n} for n, each in enumerate(boxes)]
    largest: dict[int, tuple[float, Piece]] = {}
    for window, visible, tile_pieces in zip(grid, project(rows, warp, grid), pieces):
        clipped = np.clip(corners_of(visible), 0, np.tile(geometry.sizes(window), 2))
        for row, corners, area in zip(visible, clipped.tolist(), geometry.areas(clipped).tolist()):
            tile_pieces.append(Piece(boxes[row["number"]], corners))
            if area > largest.get(row["number"], (0,))[0]:
                largest[row["number"]] = area, tile_pieces[-1]
    for _, piece in largest.values():
        piece.counted = piece.whole.counts
    return pieces


def _unmerged(inputs: ReviewTables, image: str, scored: LayerBox) -> list[LayerBox]:
    """The labels that the task merged into the one box `scored`; empty if it merges none."""
    corrected = inputs.corrected.get(image)
    boxes = corrected.boxes if corrected else inputs.raw_boxes.get(image)
    merged = inputs.task.reviewing.merged_boxes(boxes or {})
    return [
        replace(
            scored,
            box=box._replace(label=scored.box.label),
            attributes=scored.attributes | {"box_id": subject},
            subject=subject,
            counts=number == 0,
        )
        for number, (subject, box) in enumerate(merged.items())
    ]


def _with_outcomes(
    inputs: ReviewTables, labels: pd.DataFrame, results: Results
) -> dict[str, pd.DataFrame]:
    """Labels, calls and weak predictions, marked by the matching behind metrics.json."""
    predictions, threshold = results.scored_predictions, results.threshold
    scored = inputs.images.loc[inputs.images["state"].isin(SCORED_STATES), "image"]
    scored = scored[scored.isin(results.images["image"])]
    calls, labels = outcomes(predictions, labels, threshold, inputs.task.scoring.match)
    for table, right, wrong in ((calls, "correct", "fp"), (labels, "found", "fn")):
        marks = np.where(table[right], "tp", wrong)
        table["eval"] = np.where(tables.is_in(table["image"], scored), marks, "unscored")
    calls["outcome"] = np.where(calls["eval"] == "fp", documents.FALSE_CALL, documents.CALL)
    classed = calls[calls["label"].isin(inputs.classes)]  # a call such as `no part` names none
    labels["outcome"] = np.select(
        [_has_wrong_class(labels, classed, inputs.task.scoring.match.iou), labels["eval"] == "fn"],
        [documents.WRONG_CLASS, documents.MISSED],
        documents.LABEL,
    )
    is_weak = predictions["score"].between(min(_WEAKEST_SHOWN, threshold), threshold, "left")
    return {
        documents.LABELS: labels,
        documents.PREDICTIONS: calls,
        documents.WEAK_PREDICTIONS: predictions[is_weak].assign(outcome=documents.WEAK),
    }


def _has_wrong_class(labels: pd.DataFrame, calls: pd.DataFrame, iou: float) -> np.ndarray:
    """For each label, whether the model finds it, but only under another class."""
    same_class = match(calls, labels, [iou])[0]
    left = np.setdiff1d(np.arange(len(labels)), same_class)
    any_class = match(calls[same_class == UNMATCHED], labels.iloc[left], [iou], by=["image"])[0]
    return np.isin(np.arange(len(labels)), left[any_class[any_class != UNMATCHED]])


def _rows(frame: pd.DataFrame, columns: list[str]) -> list[list[Any]]:
    return frame[columns].to_numpy(object, na_value=None).tolist()

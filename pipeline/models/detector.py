"""A model at work, in `predict` and `inspect` alike: tiles in, a verdict and boxes out."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
import onnxruntime

from aoi.pipeline.boxes import XYXY
from aoi.pipeline.card import Card, read_card, read_graphs
from aoi.pipeline.errors import InputError
from aoi.pipeline.models.detections import Detections, merge_tiles
from aoi.pipeline.models.gross import with_gross_differences
from aoi.pipeline.registry import MODELS
from aoi.pipeline.scans.warp import Warp

MIN_SCORE = 0.005

# A tile's box, and its scan and template; None where they do not differ, which needs no model.
Tile = tuple[np.ndarray, Sequence[np.ndarray] | None]


@dataclass(frozen=True)
class Inspection:
    """`detections` keeps low scores too. `uncovered` lists template areas that were not seen."""

    verdict: str
    score: float | None
    detections: list[dict]
    reason: str | None = None
    uncovered: Sequence[list[int]] = ()


class Detector:
    def __init__(self, card: Card, graphs: Mapping[str, bytes]) -> None:
        if card.model not in MODELS:
            raise InputError(f"the model {card.model!r} is unknown; upgrade aoi-pipeline")
        self.card = card
        sessions = {name: session(graph) for name, graph in graphs.items()}
        self.run = MODELS[card.model].load().Runner(sessions, card)

    def detect(self, tiles: Iterable[Tile]) -> Detections:
        """One detection per defect, in template pixels."""
        nothing = Detections.none(len(self.card.classes))
        grid, found = zip(
            *(
                (box, nothing if p is None else with_gross_differences(self.run(*p), p))
                for box, p in tiles
            )
        )
        return merge_tiles(np.array(grid), list(found))

    def name(self, found: Detections, boxes: np.ndarray) -> list[dict]:
        """Rows of label, score and corners, best first. A runner-up class scores far lower."""
        ranked = np.argsort(-found.shares, axis=1, kind="stable")[:, :2]
        shares = np.take_along_axis(found.shares, ranked, 1)
        weights = np.column_stack([np.sqrt(shares[:, :1]), shares[:, 1:] / 2])
        scores = (found.scores[:, None] * weights).round(6)
        rows = [
            {"label": self.card.classes[number], "score": score, **dict(zip(XYXY, box))}
            for box, numbers, own in zip(boxes.tolist(), ranked.tolist(), scores.tolist())
            for number, score in zip(numbers, own)
            if score >= MIN_SCORE and box[0] < box[2] and box[1] < box[3]
        ]
        return sorted(rows, key=lambda row: -row["score"])

    def judge(
        self, found: Detections, warp: Warp, size: Sequence[int], uncovered: list[list[int]]
    ) -> Inspection:
        """The verdict on an image of `size`, with boxes in its own whole pixels."""
        boxes = np.clip(warp.boxes_to_scan(found.boxes), 0, np.tile(size, 2)).round()
        detections = self.name(found, boxes)
        score = detections[0]["score"] if detections else 0.0
        failed = self.card.task.finds_faults and detections and score >= self.card.threshold
        verdict, reason = "fail" if failed else "pass", None
        if uncovered:
            verdict = "error" if verdict == "pass" else verdict
            reason = f"the scan does not cover {len(uncovered)} of the template's tiles in full"
        return Inspection(verdict, score, detections, reason, uncovered)


def load_detector(folder: Path) -> Detector:
    card = read_card(folder)
    return _load(folder.resolve(), card.model_dump_json())


@lru_cache(maxsize=1)
def _load(folder: Path, card_json: str) -> Detector:
    card = Card.model_validate_json(card_json)
    return Detector(card, read_graphs(folder, card))


def session(graph: bytes) -> Callable[..., list[np.ndarray]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # scans run side by side; and sums keep their order
    session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
    return lambda **inputs: session.run(None, inputs)

"""A model folder at work, for `predict` and `inspect` alike: views in, a verdict and boxes out."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from aoi.pipeline.boxes import Box
from aoi.pipeline.errors import InputError
from aoi.pipeline.inference.detections import MIN_SCORE, Detections
from aoi.pipeline.inference.runner import open_session
from aoi.pipeline.inference.verdicts import NOTHING_EXPECTED, Expected
from aoi.pipeline.model_manifest import ModelManifest, read_graphs, read_model_manifest
from aoi.pipeline.rows import ScoredBox, Verdict
from aoi.pipeline.scans.windows import PreparedImage, View


@dataclass(frozen=True)
class Inspection:
    """The answer for one image."""

    verdict: Verdict
    score: float | None  # the highest; None if the image could not be inspected
    predictions: Sequence[ScoredBox]  # best first, with those below the threshold
    reason: str | None = None
    uncovered: Sequence[list[int]] = ()  # corners of the views that the image does not fill
    text: Sequence[str] | None = None  # the lines that were read; None if the model reads nothing


class Detector:
    """A model's runner, with its classes, its threshold and its task's verdict rule."""

    def __init__(self, manifest: ModelManifest, graphs: Mapping[str, bytes]) -> None:
        if manifest.model not in manifest.task.models:
            raise InputError(f"the model {manifest.model!r} is unknown; upgrade aoi-pipeline")
        self.manifest, self.rule = manifest, manifest.task.verdicts
        sessions = {name: open_session(graph) for name, graph in graphs.items()}
        self.runner = manifest.task.load_model(manifest.model).runner(sessions, manifest)

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read and check a model folder."""
        manifest = read_model_manifest(folder).without_learnt()
        return cls(manifest, read_graphs(folder, manifest))

    def predict(self, views: Iterable[View]) -> list[ScoredBox]:
        """The model's own predictions for one image, in the pixels of the prepared image."""
        found = self.rule.detect(self.runner, views, len(self.manifest.classes))
        return self._as_rows(found, found.boxes)

    def inspect(self, image: PreparedImage, expected: Expected = NOTHING_EXPECTED) -> Inspection:
        """The verdict on one image, with boxes in whole pixels of the raw image."""
        uncovered = []

        def noting_gaps() -> Iterator[View]:
            for view in image.views:
                if view.uncovered:
                    uncovered.append(view.xyxy.tolist())
                yield view

        watched = replace(image, views=noting_gaps())
        found, remark, text, flaw = self.rule.judge(self.runner, watched, self.manifest, expected)
        boxes = np.clip(image.warp.boxes_to_scan(found.boxes), 0, np.tile(image.size, 2)).round()
        predictions = self._as_rows(found, boxes)
        calls = self.rule.calls(predictions, self.manifest.threshold)
        verdict, reason = ("error", flaw) if flaw else self.rule.decide(calls, uncovered)
        score = predictions[0]["score"] if predictions else 0.0
        return Inspection(verdict, score, predictions, reason or remark, uncovered, text)

    def _as_rows(self, found: Detections, boxes: np.ndarray) -> list[ScoredBox]:
        """A row for each box's best class, and one with a far lower score for its runner-up.

        A detection with a name of its own has one row.
        """
        ranked = np.argsort(-found.class_probs, axis=1, kind="stable")[:, :2]
        probs = np.take_along_axis(found.class_probs, ranked, 1)
        labels, named = (
            np.array(self.manifest.classes, object)[ranked],
            found.own_names.astype(bool),
        )
        labels[named, 0] = found.own_names[named]
        runner_up = np.where(named[:, None], 0, found.scores[:, None] * probs[:, 1:] / 2).round(6)
        scores = np.column_stack([found.best_scores, runner_up])
        rows = [
            Box(label, *box).scored(score)
            for box, names, own in zip(boxes.tolist(), labels.tolist(), scores.tolist())
            for label, score in zip(names, own)
            if score >= MIN_SCORE and box[0] < box[2] and box[1] < box[3]
        ]
        return sorted(rows, key=lambda row: -row["score"])

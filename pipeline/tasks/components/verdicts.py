"""Parts are counted, and are no faults: a photo passes if it shows a board clearly."""

from collections.abc import Sequence
from itertools import compress
from typing import TypedDict

import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.inference.runner import Runner
from aoi.pipeline.inference.verdicts import Expected, Judgement, VerdictRule
from aoi.pipeline.model_manifest import ModelManifest
from aoi.pipeline.rows import JsonObject, ScoredBox, Verdict
from aoi.pipeline.scans.windows import PreparedImage
from aoi.pipeline.tasks.components.fitness import find_flaw


class ClassTotal(TypedDict):
    """How many parts of a class a photo has, and the area of their boxes in square pixels."""

    count: int
    area: int


class PartVerdicts(VerdictRule):
    """The answer is an inventory, in which each part stands once, under its best class."""

    def calls(self, predictions: Sequence[ScoredBox], threshold: float) -> list[ScoredBox]:
        calls = super().calls(predictions, threshold)
        scores = np.array([call["score"] for call in calls])
        return list(compress(calls, geometry.is_top_class(geometry.corners_of(calls), scores)))

    def judge(
        self, runner: Runner, image: PreparedImage, manifest: ModelManifest, expected: Expected
    ) -> Judgement:
        (view,) = image.views
        assert view.planes is not None
        found = self.examine(runner, [view], manifest)
        parts = int((found.best_scores >= manifest.threshold).sum())
        return Judgement(found, flaw=find_flaw(view.planes[0], parts, manifest.settings))

    def decide(
        self, calls: Sequence[ScoredBox], uncovered: Sequence[list[int]]
    ) -> tuple[Verdict, str | None]:
        return "pass", None

    def extras(self, calls: Sequence[ScoredBox], classes: Sequence[str]) -> JsonObject:
        return {"components": _inventory(calls, classes)}

    def describe(self, calls: Sequence[ScoredBox], classes: Sequence[str]) -> list[str]:
        return [
            f"{name}: {total['count']:,}, covering {total['area']:,} square px"
            for name, total in _inventory(calls, classes).items()
        ]


def _inventory(calls: Sequence[ScoredBox], classes: Sequence[str]) -> dict[str, ClassTotal]:
    totals = {name: ClassTotal(count=0, area=0) for name in classes}
    for call, area in zip(calls, geometry.areas(geometry.corners_of(calls)).tolist()):
        totals[call["label"]]["count"] += 1
        totals[call["label"]]["area"] += round(area)
    return totals


PLUGIN = PartVerdicts()

"""Inkjet codes on bottles and cans. Each camera frame is good or defective as a whole."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aoi.pipeline.schema.task import Task
from aoi.pipeline.tasks.codes.params import CodeParams, RegionParams

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from pathlib import Path

    from aoi.pipeline.annotations.labelling import Labelling
    from aoi.pipeline.annotations.onboarding import Onboarding
    from aoi.pipeline.catalog.cataloguing import Cataloguing
    from aoi.pipeline.evaluation.metrics import Scoring
    from aoi.pipeline.inference.inspector import Inspector
    from aoi.pipeline.report.reporting import Evaluation, ReportSections
    from aoi.pipeline.review.reviewing import Reviewing
    from aoi.pipeline.samples.sample import Sample
    from aoi.pipeline.samples.synthesis import SyntheticSample
    from aoi.pipeline.tiles.preparation import Preparation
    from aoi.pipeline.tiles.shards import TileStore
    from aoi.pipeline.training.context import ModelCode


class Codes(Task[CodeParams]):
    """A defective frame is scored as one box over the whole frame."""

    name, image_noun, object_noun = "codes", "frame", "defect"
    params = CodeParams
    sample_name, sample_settings = "sample-codes", ("train.preset=quick",)
    no_examples_advice = "label some, or move the split, or let synthesize make them"

    @property
    def cataloguing(self) -> Cataloguing:
        from aoi.pipeline.tasks.codes.cataloguing import FrameCataloguing

        return FrameCataloguing()

    @property
    def labelling(self) -> Labelling:
        from aoi.pipeline.tasks.codes.labelling import FrameLabelling

        return FrameLabelling()

    @property
    def onboarding(self) -> Onboarding[CodeParams]:
        from aoi.pipeline.tasks.codes.onboarding import CodeOnboarding

        return CodeOnboarding()

    @property
    def preparation(self) -> Preparation[RegionParams]:
        from aoi.pipeline.tasks.codes.preparation import FramePreparation

        return FramePreparation()

    @property
    def inspector(self) -> type[Inspector]:
        from aoi.pipeline.tasks.codes.inspector import CodeInspector

        return CodeInspector

    @property
    def scoring(self) -> Scoring:
        from aoi.pipeline.tasks.codes.scoring import SCORING

        return SCORING

    @property
    def reviewing(self) -> Reviewing:
        from aoi.pipeline.tasks.codes.reviewing import FrameReviewing

        return FrameReviewing()

    def load_model(self, model: str) -> ModelCode[CodeParams]:
        match model:
            case "spotter":
                from aoi.pipeline.tasks.codes.models.spotter import MODEL
            case "shufflenet":
                from aoi.pipeline.tasks.codes.models.shufflenet import MODEL
            case "ink-count":
                from aoi.pipeline.tasks.codes.models.ink_count import MODEL
            case _:
                raise KeyError(model)
        return MODEL

    def simulate(self, folder: Path) -> None:
        from aoi.pipeline.tasks.codes.simulation import BottleLine

        BottleLine().write(folder)

    def synthetic_samples(
        self, trainset: Sequence[Sample], store: TileStore, params: CodeParams, cores: int
    ) -> Iterator[SyntheticSample]:
        from aoi.pipeline.tasks.codes.synthesis import synthesize

        return synthesize(trainset, store, params, cores)

    def report_sections(self, evaluation: Evaluation[CodeParams]) -> ReportSections:
        from aoi.pipeline.tasks.codes.reporting import report_sections

        return report_sections(evaluation)


TASK = Codes()

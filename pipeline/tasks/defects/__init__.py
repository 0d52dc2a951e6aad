"""Defects on bare circuit boards, found by comparing each scan with its golden template."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aoi.pipeline.schema.task import Task
from aoi.pipeline.tasks.defects.kinds import FINDING_NAMES
from aoi.pipeline.tasks.defects.params import DefectParams, ScanTiling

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


class Defects(Task[DefectParams]):
    """Each defect is a box of one of the dataset's classes."""

    name, image_noun, object_noun = "defects", "scan", "defect"
    params = DefectParams
    sample_name, sample_settings = "sample-boards", ("train.preset=quick", "synthesize.tiles=200")
    finding_names = FINDING_NAMES
    no_examples_advice = (
        "label some, or move the split, or let synthesize make them (it needs "
        "synthesize.tiles above 0, and the six usual classes)"
    )

    @property
    def cataloguing(self) -> Cataloguing:
        from aoi.pipeline.tasks.defects.cataloguing import ScanCataloguing

        return ScanCataloguing()

    @property
    def labelling(self) -> Labelling:
        from aoi.pipeline.tasks.defects.labelling import ScanLabelling

        return ScanLabelling()

    @property
    def onboarding(self) -> Onboarding[DefectParams]:
        from aoi.pipeline.tasks.defects.onboarding import ScanOnboarding

        return ScanOnboarding()

    @property
    def preparation(self) -> Preparation[ScanTiling]:
        from aoi.pipeline.tasks.defects.preparation import ScanPreparation

        return ScanPreparation()

    @property
    def inspector(self) -> type[Inspector]:
        from aoi.pipeline.tasks.defects.inspector import ScanInspector

        return ScanInspector

    @property
    def scoring(self) -> Scoring:
        from aoi.pipeline.tasks.defects.scoring import SCORING

        return SCORING

    @property
    def reviewing(self) -> Reviewing:
        from aoi.pipeline.tasks.defects.reviewing import ScanReviewing

        return ScanReviewing()

    def load_model(self, model: str) -> ModelCode[DefectParams]:
        match model:
            case "cascade":
                from aoi.pipeline.tasks.defects.models.cascade import MODEL
            case "difference":
                from aoi.pipeline.tasks.defects.models.difference import MODEL
            case "gpp" | "gpp-ungrouped" | "ssd-fpn":
                from aoi.pipeline.tasks.defects.models.gpp import MODEL
            case "image-processing":
                from aoi.pipeline.tasks.defects.models.image_processing import MODEL
            case "onnx":
                from aoi.pipeline.imported.model import MODEL
            case _:
                raise KeyError(model)
        return MODEL

    def simulate(self, folder: Path) -> None:
        from aoi.pipeline.tasks.defects.simulation import BoardLine

        BoardLine().write(folder)

    def synthetic_samples(
        self, trainset: Sequence[Sample], store: TileStore, params: DefectParams, cores: int
    ) -> Iterator[SyntheticSample]:
        from aoi.pipeline.tasks.defects.synthesis import synthesize

        return synthesize(trainset, store, params, cores)

    def report_sections(self, evaluation: Evaluation[DefectParams]) -> ReportSections:
        from aoi.pipeline.tasks.defects.reporting import report_sections

        return report_sections(evaluation)


TASK = Defects()

"""Assembled boards and other parts: a model learns good ones, and shows where another differs."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aoi.pipeline.schema.task import Task
from aoi.pipeline.tasks.anomalies.params import MISPLACED, NO_PART, AnomalyParams, PhotoSize

if TYPE_CHECKING:
    from pathlib import Path

    from aoi.pipeline.annotations.labelling import Labelling
    from aoi.pipeline.annotations.onboarding import Onboarding
    from aoi.pipeline.catalog.cataloguing import Cataloguing
    from aoi.pipeline.evaluation.metrics import Scoring
    from aoi.pipeline.inference.inspector import Inspector
    from aoi.pipeline.report.reporting import Evaluation, ReportSections
    from aoi.pipeline.review.reviewing import Reviewing
    from aoi.pipeline.tiles.preparation import Preparation
    from aoi.pipeline.training.context import ModelCode


class Anomalies(Task[AnomalyParams]):
    """A photo is good or defective as a whole, and only good ones are learnt."""

    name, image_noun, object_noun = "anomalies", "photo", "defect"
    params = AnomalyParams
    sample_name, sample_settings = "sample-anomalies", ("train.side=320",)
    finding_names = NO_PART, MISPLACED

    @property
    def cataloguing(self) -> Cataloguing:
        from aoi.pipeline.tasks.anomalies.cataloguing import FolderCataloguing

        return FolderCataloguing()

    @property
    def labelling(self) -> Labelling:
        from aoi.pipeline.tasks.anomalies.labelling import PhotoLabelling

        return PhotoLabelling()

    @property
    def onboarding(self) -> Onboarding[AnomalyParams]:
        from aoi.pipeline.tasks.anomalies.onboarding import AnomalyOnboarding

        return AnomalyOnboarding()

    @property
    def preparation(self) -> Preparation[PhotoSize]:
        from aoi.pipeline.tasks.anomalies.preparation import WholePhoto

        return WholePhoto()

    @property
    def inspector(self) -> type[Inspector]:
        from aoi.pipeline.tasks.anomalies.inspector import AnomalyInspector

        return AnomalyInspector

    @property
    def scoring(self) -> Scoring:
        from aoi.pipeline.tasks.anomalies.scoring import SCORING

        return SCORING

    @property
    def reviewing(self) -> Reviewing:
        from aoi.pipeline.tasks.anomalies.reviewing import HeatReviewing

        return HeatReviewing()

    def load_model(self, model: str) -> ModelCode[AnomalyParams]:
        match model:
            case "places":
                from aoi.pipeline.tasks.anomalies.models.patch_knn import MODEL
            case "onnx":
                from aoi.pipeline.tasks.anomalies.models.imported import MODEL
            case _:
                raise KeyError(model)
        return MODEL

    def simulate(self, folder: Path) -> None:
        from aoi.pipeline.tasks.anomalies.simulation import ModuleLine

        ModuleLine().write(folder)

    def report_sections(self, evaluation: Evaluation[AnomalyParams]) -> ReportSections:
        from aoi.pipeline.tasks.anomalies.reporting import report_sections

        return report_sections(evaluation)


TASK = Anomalies()

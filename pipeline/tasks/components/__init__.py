"""Components on populated boards: parts are found, and judged against a good board."""

from __future__ import annotations

from typing import TYPE_CHECKING

from aoi.pipeline.schema.params import GridParams
from aoi.pipeline.schema.task import Task
from aoi.pipeline.tasks.components.params import FAULTS, PartParams

if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from pathlib import Path

    from aoi.pipeline.annotations.labelling import Labelling
    from aoi.pipeline.catalog.cataloguing import Cataloguing
    from aoi.pipeline.evaluation.metrics import Scoring
    from aoi.pipeline.inference.inspector import Inspector
    from aoi.pipeline.report.reporting import Evaluation, ReportSections
    from aoi.pipeline.samples.sample import Sample
    from aoi.pipeline.samples.synthesis import SyntheticSample
    from aoi.pipeline.tiles.preparation import Preparation
    from aoi.pipeline.tiles.shards import TileStore
    from aoi.pipeline.training.context import ModelCode


class Components(Task[PartParams]):
    """A box marks a part, or a fault on a photo that is compared with a good board."""

    name, image_noun, object_noun = "components", "photo", "part"
    params, finding_names = PartParams, FAULTS
    sample_name, sample_settings = "sample-components", ("train.preset=quick",)

    @property
    def cataloguing(self) -> Cataloguing:
        from aoi.pipeline.tasks.components.cataloguing import PhotoCataloguing

        return PhotoCataloguing()

    @property
    def labelling(self) -> Labelling:
        from aoi.pipeline.tasks.components.labelling import PartLabelling

        return PartLabelling()

    @property
    def preparation(self) -> Preparation[GridParams]:
        from aoi.pipeline.tasks.components.preparation import PhotoPreparation

        return PhotoPreparation()

    @property
    def inspector(self) -> type[Inspector]:
        from aoi.pipeline.tasks.components.inspector import PartInspector

        return PartInspector

    @property
    def scoring(self) -> Scoring:
        from aoi.pipeline.tasks.components.scoring import SCORING

        return SCORING

    def scored_with_templates(self) -> Task[PartParams]:
        return ComparedComponents()

    def load_model(self, model: str) -> ModelCode[PartParams]:
        from aoi.pipeline.tasks.components.comparison.known_parts import keeping_labels

        match model:
            case "pyramid":
                from aoi.pipeline.tasks.components.models.pyramid import MODEL
            case "classical":
                from aoi.pipeline.tasks.components.models.classical import MODEL
            case "onnx":
                from aoi.pipeline.imported.model import MODEL
            case _:
                raise KeyError(model)
        return keeping_labels(MODEL)

    def simulate(self, folder: Path) -> None:
        from aoi.pipeline.tasks.components.simulation import AssemblyLine

        AssemblyLine().write(folder)

    def synthetic_samples(
        self, trainset: Sequence[Sample], store: TileStore, params: PartParams, cores: int
    ) -> Iterator[SyntheticSample]:
        from aoi.pipeline.tasks.components.synthesis import synthesize

        return synthesize(trainset, store, params, cores)

    def report_sections(self, evaluation: Evaluation[PartParams]) -> ReportSections:
        from aoi.pipeline.tasks.components.reporting import report_sections

        return report_sections(evaluation)


class ComparedComponents(Components):
    """A dataset whose photos have good boards is scored by their faults, and not by their parts."""

    name, object_noun = "components.compared", "fault"

    @property
    def scoring(self) -> Scoring:
        from aoi.pipeline.tasks.components.scoring import FAULT_SCORING

        return FAULT_SCORING


TASK = Components()

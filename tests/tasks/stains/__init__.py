"""The least that a task can be: dark stains on a bright sheet."""

from typing import ClassVar, Literal

from pydantic import Field

from aoi.pipeline.schema import params
from aoi.pipeline.schema.task import ModelSpec, Task


class StainTraining(params.TrainParams):
    models: ClassVar = {"darkness": ModelSpec(is_network=False)}
    model: str = "darkness"


class StainParams(params.DatasetParams):
    task: Literal["stains"] = "stains"
    tile: params.TileParams = Field(default_factory=params.TileParams)
    annotate: params.AnnotateParams = params.AnnotateParams(classes=["stain"])
    synthesize: params.Section = Field(default_factory=params.Section)
    train: StainTraining = Field(default_factory=StainTraining)
    limits: params.Limits = Field(default_factory=params.Limits)


class Stains(Task):
    name, image_noun, object_noun = "stains", "sheet", "stain"
    params, sample_name = StainParams, "sample-stains"

    @property
    def preparation(self):
        from .preparation import SheetPreparation

        return SheetPreparation()

    @property
    def scoring(self):
        from .scoring import SCORING

        return SCORING

    def load_model(self, model):
        from .models.darkness import MODEL

        return MODEL

    def simulate(self, folder):
        from .simulation import SheetLine

        SheetLine().write(folder)


TASK = Stains()

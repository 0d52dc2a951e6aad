"""The least that a task can be: dark stains on a bright sheet."""

from typing import ClassVar, Literal

from pydantic import Field

from aoi.pipeline import params
from aoi.pipeline.task import ModelSpec, Task


class StainTraining(params.TrainParams):
    models: ClassVar = {"darkness": ModelSpec("darkness", is_network=False)}
    model: str = "darkness"


class StainParams(params.DatasetParams):
    task: Literal["stains"] = "stains"
    tile: params.TileParams = Field(default_factory=params.TileParams)
    annotate: params.AnnotateParams = params.AnnotateParams(classes=["stain"])
    synthesize: params.Section = Field(default_factory=params.Section)
    train: StainTraining = Field(default_factory=StainTraining)
    limits: params.Limits = Field(default_factory=params.Limits)


TASK = Task("stains", "sheet", "stain", StainParams, StainTraining.models, "sample-stains", ())

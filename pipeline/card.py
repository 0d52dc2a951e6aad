"""model.json: all that inspection needs to know of a model, beside its ONNX files."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import (
    BaseModel,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from aoi.pipeline import files
from aoi.pipeline.errors import InputError
from aoi.pipeline.params import PARAMS, GridParams, RegionParams
from aoi.pipeline.tasks import DEFECTS, TASKS, Task

CARD = "model.json"
WEIGHTS = "weights.npz"

Graphs = Mapping[str, Callable[..., list[np.ndarray]]]


def _task_named(name: object) -> Task:
    if not isinstance(name, str) or name not in TASKS:
        raise ValueError(f"should be one of {', '.join(TASKS)}")
    return TASKS[name]


class Card(BaseModel):
    format: int = Field(1, ge=1, le=1)
    task: Annotated[Task, PlainValidator(_task_named), PlainSerializer(lambda task: task.name)]
    model: str
    classes: list[str]
    tile: SerializeAsAny[GridParams | RegionParams]
    threshold: float = Field(ge=0, le=1)
    settings: dict[str, Any] = {}  # whatever else this model's runner needs
    graphs: dict[str, str] = {}  # file name without .onnx, and its hash
    trained_on: Literal["labelled", "synthetic", "nothing"] = "labelled"
    threshold_from: Literal["labelled", "synthetic"] = "labelled"
    provenance: dict = {}
    # Hashes of the images that this model learnt from, and those that its ancestors did.
    learnt: list[str] = []
    inherited: list[str] = []

    @field_validator("tile", mode="before")
    @classmethod
    def _as_the_task_has_it(cls, value: object, info: ValidationInfo) -> object:
        schema: Any = PARAMS[info.data.get("task", DEFECTS).name].model_fields["tile"].annotation
        return schema.model_validate(value)

    @property
    def grid(self) -> GridParams:
        assert isinstance(self.tile, GridParams)
        return self.tile

    @property
    def behaviour(self) -> str:
        """A hash of all that decides this model's answers."""
        return files.hash_values(self.model_dump(exclude={"provenance", "learnt", "inherited"}))


def read_card(folder: Path) -> Card:
    path = folder / CARD
    if not path.is_file():
        raise InputError(
            f"{folder} is no model folder: it has no {CARD}; run `dvc repro` or `dvc pull`"
        )
    try:
        return Card.model_validate_json(path.read_bytes())
    except ValidationError as error:
        if any(each["loc"] == ("format",) for each in error.errors()):
            raise InputError(f"{path} was written by a newer aoi; upgrade aoi-pipeline") from None
        first = error.errors()[0]
        raise InputError(f"{path} is damaged: {first['loc']} {first['msg']}") from None


def read_graphs(folder: Path, card: Card) -> dict[str, bytes]:
    graphs = {}
    for name, expected in card.graphs.items():
        path = folder / f"{name}.onnx"
        if not path.is_file() or files.hash_file(path) != expected:
            raise InputError(f"{path} is missing or damaged; restore it with `dvc checkout`")
        graphs[name] = path.read_bytes()
    return graphs

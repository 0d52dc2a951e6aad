"""model.json: the settings that inspection needs besides a model's ONNX files."""

import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    InstanceOf,
    PlainSerializer,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from aoi.pipeline.schema.params import GridParams, TileParams
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.schema.task import Task, get_task
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError

MANIFEST_FILE = "model.json"
WEIGHTS_FILE = "weights.npz"
# Image hashes, one to a line: of this model's train and val, and of its `start_from` models'.
LEARNT_FILE, INHERITED_FILE = "learnt.txt", "inherited.txt"
MODEL_FILES = MANIFEST_FILE, WEIGHTS_FILE, LEARNT_FILE, INHERITED_FILE  # beside the ONNX files
_NAME_DIGITS = 12


class ModelManifest(BaseModel):
    """The content of model.json. docs/tables.md describes it."""

    format: int = Field(1, ge=1, le=1)
    task: Annotated[InstanceOf[Task], BeforeValidator(get_task), PlainSerializer(lambda t: t.name)]
    model: str
    classes: list[str]
    tile: SerializeAsAny[TileParams]
    threshold: float = Field(ge=0, le=1)
    settings: JsonObject = {}  # whatever else this model's runner needs
    graphs: dict[str, str] = {}  # file name without .onnx, and its hash
    trained_on: Literal["labelled", "synthetic", "nothing", "unknown"] = "labelled"
    threshold_from: Literal["labelled", "synthetic", "good", "given"] = "labelled"
    provenance: JsonObject = {}

    @field_validator("tile", mode="before")
    @classmethod
    def _with_the_keys_of_its_task(cls, value: object, info: ValidationInfo) -> object:
        if "task" not in info.data:
            raise ValueError("cannot be read without a task")
        section: Any = info.data["task"].params.model_fields["tile"].annotation
        return section.model_validate(value)

    @property
    def grid(self) -> GridParams:
        """`tile` as `GridParams`. Only valid for a model that works on a grid of tiles."""
        return GridParams.model_validate(self.tile)

    @property
    def name(self) -> str:
        """The name in verdicts, DATASET@HASH, where HASH is the first 12 digits of `behaviour`."""
        return f"{self.provenance.get('dataset', self.task.name)}@{self.behaviour[:_NAME_DIGITS]}"

    @property
    def behaviour(self) -> str:
        """A hash of every field but `provenance`. It covers the ONNX files through `graphs`."""
        fields = self.model_dump(exclude={"provenance"})
        return files.hash_values(fields | {"tile": self.tile.identity})


def read_model_manifest(folder: Path) -> ModelManifest:
    """Read and check a model folder's model.json."""
    path = folder / MANIFEST_FILE
    if not path.is_file():
        raise InputError(
            f"{folder} is no model folder: it has no {MANIFEST_FILE}; run `dvc repro` or `dvc pull`"
        )
    try:
        return ModelManifest.model_validate_json(path.read_bytes())
    except ValidationError as error:
        if any(each["loc"] == ("format",) for each in error.errors()):
            raise InputError(f"{path} was written by a newer aoi; upgrade aoi-pipeline") from None
        first = error.errors()[0]
        raise InputError(f"{path} is damaged: {first['loc']} {first['msg']}") from None


def read_graphs(folder: Path, manifest: ModelManifest) -> dict[str, bytes]:
    """The folder's ONNX files by name, each checked against its hash."""
    graphs = {}
    for name, expected in manifest.graphs.items():
        path = folder / f"{name}.onnx"
        graphs[name] = path.read_bytes() if path.is_file() else b""
        if files.hash_bytes(graphs[name]) != expected:
            raise InputError(f"{path} is missing or damaged; restore it with `dvc checkout`")
    return graphs


def read_image_hashes(folder: Path, name: str) -> frozenset[str]:
    """The image hashes in the file `name`, which is LEARNT_FILE or INHERITED_FILE.

    If it is absent they come from model.json, where earlier releases kept them.
    """
    if (folder / name).is_file():
        return frozenset((folder / name).read_text().split())
    return frozenset(json.loads((folder / MANIFEST_FILE).read_bytes()).get(Path(name).stem, ()))

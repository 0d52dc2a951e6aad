"""The sections of a dataset's entry in params.yaml that all tasks share.

A task extends them in its own `params.py`. docs/parameters.md describes every key.
"""

import datetime
import re
import unicodedata
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from aoi.pipeline.schema.classes import class_key
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.schema.task import ModelSpec, get_task

DEFECTIVE = "defective"  # the only class of a task that has no kinds of defect
FROM_SCRATCH = "models/FROM_SCRATCH"  # a placeholder: a dependency in DVC must always exist
ONNX = "onnx"  # the model that is another tool's file, named by train.weights
IMPORTED = ModelSpec(is_network=False, settings=("weights",))  # its parameters
_NETWORK_SETTINGS = {"steps", "batch_size", "learning_rate", "width", "start_from"}


def check_day(text: str) -> str:
    """Return the date `text` in ISO form. Raises ValueError if it is not a date."""
    try:
        return datetime.date.fromisoformat(text).isoformat()
    except ValueError:
        raise ValueError(f"{text!r} is not a day written as '2026-03-27'") from None


def _check_path_pattern(text: str) -> str:
    try:
        groups = re.compile(text).groups
    except re.error as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    if groups != 1:
        raise ValueError("needs exactly one (group), around the part of the path to read")
    return text


def folder_parts(path: str) -> tuple[str, ...]:
    """The parts of a path, normalised so that case and the kind of slash do not matter."""
    names = unicodedata.normalize("NFC", path).casefold().replace("\\", "/").split("/")
    return tuple(name for name in names if name not in ("", "."))


TileEncoding = Literal["exact", "bilevel", "jpeg"]
Day = Annotated[str, AfterValidator(check_day)]
PathPattern = Annotated[str, AfterValidator(_check_path_pattern)]


class Section(BaseModel):
    """The base of each section of the parameters. It is frozen, and refuses unknown keys."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )


class IngestParams(Section):
    """The section `ingest`."""

    exclude: list[str] = []
    exclude_days: list[Day] = []
    template: str | None = None
    date_pattern: Literal["auto"] | PathPattern | None = "auto"
    date_format: str | None = None
    day_starts_at: float = Field(0, ge=0, lt=24)
    group_pattern: PathPattern | None = None
    good_folders: list[str] = []
    defective_folders: list[str] = []

    @property
    def folder_verdicts(self) -> dict[tuple[str, ...], str]:
        """The verdict of each listed folder, by its `folder_parts`."""
        lists = {"good": self.good_folders, "defective": self.defective_folders}
        return {folder_parts(name): verdict for verdict, names in lists.items() for name in names}

    @model_validator(mode="after")
    def _a_folder_has_one_verdict(self) -> Self:
        for name in self.good_folders:
            if self.folder_verdicts[folder_parts(name)] != "good":
                raise ValueError(f"{name} is in both good_folders and defective_folders")
        return self


class TileParams(Section):
    """The section `tile`, whose keys depend on the task."""

    @property
    def bilevel(self) -> bool:
        """Whether tiles have only black and white."""
        return False

    @property
    def takes_scans(self) -> bool:
        """Whether images are read in grey by windows, and so may exceed MAX_PHOTO_PIXELS."""
        return False

    @property
    def encoding(self) -> TileEncoding:
        """How the tiles of images are stored."""
        return "bilevel" if self.bilevel else "exact"

    @property
    def identity(self) -> JsonObject:
        """The settings that go into the cache keys of tiles and predictions."""
        return self.model_dump()

    @property
    def region(self) -> list[int] | None:
        """The x, y, width and height of the part of an image that is inspected; None for all."""
        return None


class GridParams(TileParams):
    """The section `tile` for a grid of overlapping square tiles. Both lengths are in px."""

    size: int = Field(640, ge=128, le=4096, multiple_of=32)
    overlap: int = Field(64, ge=32)

    @model_validator(mode="after")
    def _overlap_leaves_room(self) -> Self:
        if self.overlap > self.size // 2:
            raise ValueError("overlap may be at most half of size")
        return self


class AnnotateParams(Section):
    """The section `annotate`."""

    classes: list[str] = Field(min_length=1)
    aliases: dict[str, str] = {}
    ignore: list[str] = []
    text_format: Literal["auto", "deeppcb", "yolo", "yolo-pixels"] = "auto"
    voc_origin: Literal[0, 1] = 1
    rescale: bool = False
    finished: list[str] = []  # label files or folders in which an image with no box is clean

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        keys = {class_key(name) for name in self.classes}
        if len(keys) < len(self.classes):
            raise ValueError("two classes differ only in case or spacing")
        for alias, name in self.aliases.items():
            if class_key(name) not in keys:
                raise ValueError(f"alias {alias!r} points to {name!r}, which is not in classes")
        return self


class OneClass(AnnotateParams):
    """The section `annotate` of a task whose parts are just good or defective."""

    classes: list[str] = Field([DEFECTIVE])

    @model_validator(mode="after")
    def _has_one_class(self) -> Self:
        if self.classes != [DEFECTIVE]:
            raise ValueError(f"a part is good or defective, so classes must be [{DEFECTIVE}]")
        return self


class SplitParams(Section):
    """The section `split`."""

    trains_on_good_only: ClassVar[bool] = False  # if so, defective images are moved out of train

    method: Literal["date", "hash", "given"] = "hash"
    val_from: Day | None = None
    test_from: Day | None = None
    train_days: list[Day] = []
    val_days: list[Day] = []
    test_days: list[Day] = []
    val_share: float = Field(0.15, gt=0, lt=1)
    test_share: float = Field(0.2, gt=0, lt=1)
    val_from_train: bool = False
    val_is_test: bool = False
    rest_is_train: bool = False
    carve_by: Literal["group", "image"] = "group"
    seed: int = 0
    keep_together: Literal["nothing", "copies", "designs"] = "nothing"
    design_photos: list[str] = []

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.val_from and self.test_from and self.val_from >= self.test_from:
            raise ValueError("val_from must be earlier than test_from")
        listed = [*set(self.train_days), *set(self.val_days), *set(self.test_days)]
        if twice := sorted({day for day in listed if listed.count(day) > 1}):
            raise ValueError(f"{twice[0]} is listed for two splits")
        if self.method == "hash" and self.val_share + self.test_share >= 1:
            raise ValueError("val_share and test_share leave nothing to train on")
        if self.method != "date" and (listed or self.val_from or self.test_from):
            raise ValueError(f"days are set, but method is {self.method}; use method: date")
        return self


class TrainParams(Section):
    """The section `train`. A setting left at None takes the preset's value."""

    models: ClassVar[Mapping[str, ModelSpec]]
    after_training: ClassVar[set[str]] = {"required_recall"}  # keys that do not affect weights

    model: str
    preset: str = "default"
    steps: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=2)
    learning_rate: float | None = Field(None, gt=0)
    width: int | None = Field(None, ge=4, le=128)
    start_from: str = FROM_SCRATCH
    weights: str | None = None
    seed: int = Field(0, ge=0)
    required_recall: float | None = Field(None, gt=0, le=1)

    @model_validator(mode="after")
    def _settings_suit_the_model(self) -> Self:
        if self.model not in self.models:
            raise ValueError(f"model must be one of {', '.join(self.models)}")
        spec = self.models[self.model]
        if self.preset not in (presets := ("default", "quick", *spec.presets)):
            raise ValueError(f"the model {self.model} has the presets {', '.join(presets)}")
        in_use = TrainParams.model_fields.keys() - {"weights"} | set(spec.settings)
        unused = self.model_dump(exclude_defaults=True, exclude=in_use)
        if not spec.is_network:
            unused |= self.model_dump(exclude_defaults=True, include=_NETWORK_SETTINGS)
        if unused:
            raise ValueError(f"the model {self.model} has no use for {' or '.join(unused)}")
        if self.model == ONNX and not self.weights:
            raise ValueError(f"the model {ONNX} needs weights, the path of the exported file")
        if self.preset == "transfer" and self.start_from == FROM_SCRATCH:
            raise ValueError("the preset transfer needs a model to start_from")
        return self


Share = Annotated[float, Field(ge=0, le=1)] | None


class Limits(Section):
    """The section `limits`. Each key is `max_` or `min_`, and then a key of metrics.json."""

    max_escapes: int | None = Field(None, ge=0)


class EvaluateParams(Section):
    """The section `evaluate`."""

    pictures: int = Field(12, ge=0, le=200)


class DatasetParams(Section):
    """A dataset's entry, with a section for each stage."""

    task: str
    ingest: IngestParams = Field(default_factory=IngestParams)
    tile: TileParams
    annotate: AnnotateParams
    split: SplitParams = Field(default_factory=SplitParams)
    synthesize: Section
    train: TrainParams
    evaluate: EvaluateParams = Field(default_factory=EvaluateParams)
    limits: Limits


class _NamesATask(BaseModel):
    task: Annotated[str, AfterValidator(lambda name: get_task(name).name)]


def params_class(entry: object) -> type[DatasetParams]:
    """The parameter class of an entry's task. Raises ValidationError if it names no known task."""
    return get_task(_NamesATask.model_validate(entry).task).params


def imported_files(path: Path) -> list[Path]:
    """Another tool's ONNX file and, if it exists, the file in which PyTorch put its weights."""
    return [each for each in (path, Path(f"{path}.data")) if each.is_file()]

"""One dataset's entry in params.yaml: a section for each stage, with no unknown key allowed."""

import datetime
import re
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from aoi.pipeline.classes import DEFECT_CLASSES, class_key
from aoi.pipeline.registry import MODELS
from aoi.pipeline.tasks import DEFECTIVE, TASKS

FROM_SCRATCH = "models/FROM_SCRATCH"  # a placeholder: a dependency in DVC must always exist
_OF_NETWORKS = {"steps", "batch_size", "learning_rate", "width", "start_from"}
TaskName = Literal["defects", "codes", "components"]


def _check_day(text: str) -> str:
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


Day = Annotated[str, AfterValidator(_check_day)]
PathPattern = Annotated[str, AfterValidator(_check_path_pattern)]


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )


class IngestParams(Section):
    exclude: list[str] = []
    template: str | None = None
    date_pattern: Literal["auto"] | PathPattern | None = "auto"
    date_format: str | None = None
    day_starts_at: float = Field(0, ge=0, lt=24)
    group_pattern: PathPattern | None = None


class CuttingParams(Section):
    """The section `tile`, whose keys depend on the task."""

    @property
    def bilevel(self) -> bool:
        """Whether tiles have only black and white."""
        return False

    @property
    def region(self) -> list[int] | None:
        """The part of an image that is judged; None for all of it."""
        return None


class GridParams(CuttingParams):
    size: int = Field(640, ge=128, le=4096, multiple_of=32)
    overlap: int = Field(64, ge=32)

    @model_validator(mode="after")
    def _overlap_leaves_room(self) -> Self:
        if self.overlap > self.size // 2:
            raise ValueError("overlap may be at most half of size")
        return self


class TileParams(GridParams):
    binarise: bool = True

    @property
    def bilevel(self) -> bool:
        return self.binarise


class RegionParams(CuttingParams):
    roi: list[Annotated[int, Field(ge=0)]] | None = None

    @property
    def region(self) -> list[int] | None:
        return self.roi

    @model_validator(mode="after")
    def _is_a_rectangle(self) -> Self:
        if self.roi is not None and (len(self.roi) != 4 or min(self.roi[2:]) < 32):
            raise ValueError("roi is [x, y, width, height], and at least 32 px a side")
        return self


class AnnotateParams(Section):
    classes: list[str] = Field(list(DEFECT_CLASSES), min_length=1)
    aliases: dict[str, str] = {}
    ignore: list[str] = []
    text_format: Literal["auto", "deeppcb", "yolo", "yolo-pixels"] = "auto"
    voc_origin: Literal[0, 1] = 1
    rescale: bool = False

    @model_validator(mode="after")
    def _names_are_distinct(self) -> Self:
        keys = {class_key(name) for name in self.classes}
        if len(keys) < len(self.classes):
            raise ValueError("two classes differ only in case or spacing")
        for alias, name in self.aliases.items():
            if class_key(name) not in keys:
                raise ValueError(f"alias {alias!r} points to {name!r}, which is not in classes")
        return self


class SplitParams(Section):
    method: Literal["date", "hash", "given"] = "hash"
    val_from: Day | None = None
    test_from: Day | None = None
    train_days: list[Day] = []
    val_days: list[Day] = []
    test_days: list[Day] = []
    val_share: float = Field(0.15, gt=0, lt=1)
    test_share: float = Field(0.2, gt=0, lt=1)
    val_from_train: bool = False
    carve_by: Literal["group", "image"] = "group"
    seed: int = 0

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


class DefectSynthesis(Section):
    tiles: int = Field(500, ge=0)
    defects_per_tile: int = Field(8, ge=1, le=50)
    copper: Literal["auto", "dark", "bright"] = "auto"
    seed: int = Field(0, ge=0)


class CodeSynthesis(Section):
    frames: Literal["balanced"] | Annotated[int, Field(ge=0)] = "balanced"
    locator: Literal["strokes", "sift"] = "strokes"
    ink: Literal["auto", "dark", "light"] = "auto"
    seed: int = Field(0, ge=0)


class PartSynthesis(Section):
    tiles: int = Field(100, ge=0)
    parts_per_tile: int = Field(20, ge=1, le=200)
    seed: int = Field(0, ge=0)


class TrainParams(Section):
    """A setting left at None takes the preset's value."""

    task: ClassVar[str]
    own_settings_of: ClassVar[tuple[str, ...]]  # the models that a subclass's settings apply to

    model: str
    preset: str = "default"
    steps: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=2)
    learning_rate: float | None = Field(None, gt=0)
    width: int | None = Field(None, ge=4, le=128)
    start_from: str = FROM_SCRATCH
    seed: int = Field(0, ge=0)
    required_recall: float | None = Field(None, gt=0, le=1)

    @model_validator(mode="after")
    def _settings_suit_the_model(self) -> Self:
        models = [name for name, model in MODELS.items() if model.task == self.task]
        if self.model not in models:
            raise ValueError(f"model must be one of {', '.join(models)}")
        if self.preset not in (presets := ("default", "quick", *MODELS[self.model].presets)):
            raise ValueError(f"the model {self.model} has the presets {', '.join(presets)}")
        own = self.model_dump(exclude_defaults=True, exclude=set(TrainParams.model_fields))
        idle = {} if self.model in self.own_settings_of else own
        if not MODELS[self.model].is_network:
            idle |= self.model_dump(exclude_defaults=True, include=_OF_NETWORKS)
        if idle:
            raise ValueError(f"the model {self.model} has no use for {' or '.join(idle)}")
        if self.preset == "transfer" and self.start_from == FROM_SCRATCH:
            raise ValueError("the preset transfer needs a model to start_from")
        return self


class DefectTraining(TrainParams):
    task = "defects"
    own_settings_of = ("gpp", "gpp-ungrouped", "ssd-fpn")

    model: str = "cascade"
    backbone: Literal["vgg-tiny", "resnet18"] = "vgg-tiny"
    pooling: Literal["max", "average"] = "max"


class CodeTraining(TrainParams):
    task = "codes"
    own_settings_of = ("shufflenet",)

    model: str = "spotter"
    scale: float = 1.0

    @model_validator(mode="after")
    def _is_one_of_the_papers(self) -> Self:
        if self.scale not in (0.33, 0.5, 1.0):
            raise ValueError("scale is 0.33, 0.5 or 1.0")
        return self


class PartTraining(TrainParams):
    task = "components"
    own_settings_of = ("classical",)

    model: str = "pyramid"
    denoise: Literal["median", "gaussian", "none"] = "median"
    normalise_colour: bool = False
    scales: list[Literal[0, 1, 2, 3]] = Field([0, 2], min_length=1)
    features: list[Literal["intensity", "rgb", "hsv", "lab", "luv", "edges", "texture"]] = Field(
        ["lab", "hsv"], min_length=1
    )
    segmenters: list[Literal["fh", "graph-cut", "mean-shift", "selective-search"]] = Field(
        ["fh"], min_length=1
    )
    coarseness: list[Annotated[float, Field(ge=0.1, le=10)]] = Field([1.0], min_length=1)
    remove_background: bool = True
    descriptor: Literal["sift", "kaze"] = "sift"
    validator: Literal["forest", "svm", "none"] = "svm"


Share = Annotated[float, Field(ge=0, le=1)] | None


class Limits(Section):
    max_escapes: int | None = Field(None, ge=0)


class DefectLimits(Limits):
    max_false_calls_per_scan: float | None = Field(None, ge=0)
    min_recall: Share = None
    min_precision: Share = None
    min_map33: Share = None


class CodeLimits(Limits):
    max_omission_rate: Share = None
    max_false_reject_rate: Share = None


class PartLimits(Limits):
    min_recall: Share = None
    min_precision: Share = None
    min_map50: Share = None


class EvaluateParams(Section):
    pictures: int = Field(12, ge=0, le=200)


class DatasetParams(Section):
    task: TaskName
    ingest: IngestParams = Field(default_factory=IngestParams)
    tile: GridParams | RegionParams
    annotate: AnnotateParams = Field(default_factory=AnnotateParams)
    split: SplitParams = Field(default_factory=SplitParams)
    synthesize: Section
    train: TrainParams
    evaluate: EvaluateParams = Field(default_factory=EvaluateParams)
    limits: Limits


class DefectParams(DatasetParams):
    task: Literal["defects"] = "defects"
    tile: TileParams = Field(default_factory=TileParams)
    synthesize: DefectSynthesis = Field(default_factory=DefectSynthesis)
    train: DefectTraining = Field(default_factory=DefectTraining)
    limits: DefectLimits = Field(default_factory=DefectLimits)


class VerdictsOnly(AnnotateParams):
    classes: list[str] = [DEFECTIVE]

    @model_validator(mode="after")
    def _has_one_class(self) -> Self:
        if self.classes != [DEFECTIVE]:
            raise ValueError(f"codes are good or defective, so classes must be [{DEFECTIVE}]")
        return self


class CodeParams(DatasetParams):
    task: Literal["codes"] = "codes"
    tile: RegionParams = Field(default_factory=RegionParams)
    annotate: VerdictsOnly = Field(default_factory=VerdictsOnly)
    synthesize: CodeSynthesis = Field(default_factory=CodeSynthesis)
    train: CodeTraining = Field(default_factory=CodeTraining)
    limits: CodeLimits = Field(default_factory=CodeLimits)


class PartParams(DatasetParams):
    task: Literal["components"] = "components"
    tile: GridParams = Field(default_factory=GridParams)
    annotate: AnnotateParams = Field(default_factory=lambda: AnnotateParams(classes=["part"]))
    synthesize: PartSynthesis = Field(default_factory=PartSynthesis)
    train: PartTraining = Field(default_factory=PartTraining)
    limits: PartLimits = Field(default_factory=PartLimits)


PARAMS: dict[str, type[DatasetParams]] = dict(zip(TASKS, (DefectParams, CodeParams, PartParams)))


class _NamesATask(BaseModel):
    task: TaskName


def params_class(entry: object) -> type[DatasetParams]:
    """The schema that an entry of params.yaml asks for. Raises ValidationError if it names none."""
    return PARAMS[_NamesATask.model_validate(entry).task]

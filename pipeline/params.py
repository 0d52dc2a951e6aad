"""One dataset's entry in params.yaml: a section for each stage, with no unknown key allowed."""

import datetime
import re
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

DEFECT_CLASSES = ("open", "short", "mousebite", "spur", "copper", "pin-hole")
FROM_SCRATCH = "models/FROM_SCRATCH"  # a placeholder: a dependency in DVC must always exist
Task = Literal["defects"]


def _check_day(text: str) -> str:
    return datetime.date.fromisoformat(text).isoformat()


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


def class_key(name: str) -> str:
    """What two spellings of one class share: `Pin Hole`, `pin_hole` and `pin-hole`."""
    return re.sub(r"[\s_-]+", "", name.casefold())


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


class TileParams(Section):
    size: int = Field(640, ge=128, le=4096, multiple_of=32)
    overlap: int = Field(64, ge=32)
    binarise: bool = True

    @model_validator(mode="after")
    def _overlap_leaves_room(self) -> Self:
        if self.overlap > self.size // 2:
            raise ValueError("overlap may be at most half of size")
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


class SynthesizeParams(Section):
    tiles: int = Field(500, ge=0)
    defects_per_tile: int = Field(8, ge=1, le=50)
    copper: Literal["auto", "dark", "bright"] = "auto"
    seed: int = Field(0, ge=0)


class TrainParams(Section):
    """A setting left at None takes the preset's value."""

    model: Literal["cascade", "gpp", "gpp-ungrouped", "ssd-fpn", "image-processing"] = "cascade"
    preset: Literal["default", "quick", "accurate", "paper"] = "default"
    steps: int | None = Field(None, ge=1)
    batch_size: int | None = Field(None, ge=2)
    learning_rate: float | None = Field(None, gt=0)
    width: int | None = Field(None, ge=4, le=128)
    backbone: Literal["vgg-tiny", "resnet18"] = "vgg-tiny"
    pooling: Literal["max", "average"] = "max"
    start_from: str = FROM_SCRATCH
    seed: int = Field(0, ge=0)
    required_recall: float | None = Field(None, gt=0, le=1)

    @model_validator(mode="after")
    def _settings_suit_the_model(self) -> Self:
        from_paper = self.model in ("gpp", "gpp-ungrouped", "ssd-fpn")
        if not from_paper and (self.backbone, self.pooling) != ("vgg-tiny", "max"):
            raise ValueError(f"backbone and pooling do not apply to the model {self.model}")
        if self.preset == ("accurate" if from_paper else "paper"):
            raise ValueError(f"the model {self.model} has no preset {self.preset}")
        return self


class Limits(Section):
    max_escapes: int | None = Field(None, ge=0)
    max_false_calls_per_scan: float | None = Field(None, ge=0)
    min_recall: float | None = Field(None, ge=0, le=1)
    min_precision: float | None = Field(None, ge=0, le=1)
    min_map33: float | None = Field(None, ge=0, le=1)


class EvaluateParams(Section):
    pictures: int = Field(12, ge=0, le=200)


class DatasetParams(Section):
    task: Task
    ingest: IngestParams = Field(default_factory=IngestParams)
    tile: TileParams = Field(default_factory=TileParams)
    annotate: AnnotateParams = Field(default_factory=AnnotateParams)
    split: SplitParams = Field(default_factory=SplitParams)
    synthesize: SynthesizeParams = Field(default_factory=SynthesizeParams)
    train: TrainParams = Field(default_factory=TrainParams)
    evaluate: EvaluateParams = Field(default_factory=EvaluateParams)
    limits: Limits = Field(default_factory=Limits)

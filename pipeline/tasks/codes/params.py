"""The parameters of `codes`. docs/parameters.md describes each."""

from collections.abc import Mapping
from datetime import date
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from aoi.pipeline.schema.params import (
    DatasetParams,
    Limits,
    OneClass,
    Section,
    Share,
    TileParams,
    TrainParams,
)
from aoi.pipeline.schema.task import ModelSpec
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.codes.pattern import barcodes_at, texts_at


class RegionParams(TileParams):
    """The section `tile`: the region of interest, as x, y, width and height in pixels."""

    roi: list[Annotated[int, Field(ge=0)]] | None = None

    @property
    def region(self) -> list[int] | None:
        return self.roi

    @model_validator(mode="after")
    def _is_a_rectangle(self) -> Self:
        if self.roi is not None and (len(self.roi) != 4 or min(self.roi[2:]) < 32):
            raise ValueError("roi is [x, y, width, height], and at least 32 px a side")
        return self


class CodeSynthesis(Section):
    """The section `synthesize`."""

    frames: Literal["balanced"] | Annotated[int, Field(ge=0)] = "balanced"
    locator: Literal["strokes", "sift"] = "strokes"
    ink: Literal["auto", "dark", "light"] = "auto"
    seed: int = Field(0, ge=0)


def _check_pattern(pattern: str) -> str:
    try:
        for moment in date.today(), None:
            texts_at(pattern, moment, 0)
            barcodes_at(pattern, moment, 0)
    except InputError as error:
        raise ValueError(str(error)) from None
    return pattern


class CodeTraining(TrainParams):
    """The section `train`."""

    models: ClassVar[Mapping[str, ModelSpec]] = {
        "spotter": ModelSpec(
            presets=("transfer",), settings=("read_text", "expect", "clock_tolerance", "barcodes")
        ),
        "shufflenet": ModelSpec(presets=("paper", "transfer"), settings=("scale", "barcodes")),
        "ink-count": ModelSpec(is_network=False, settings=("barcodes",)),
    }

    after_training: ClassVar[set[str]] = TrainParams.after_training | {"expect", "clock_tolerance"}

    model: str = "spotter"
    scale: float = 1.0
    read_text: bool = True
    expect: Annotated[str, AfterValidator(_check_pattern)] | None = None
    clock_tolerance: int = Field(10, ge=0, le=720)  # minutes
    barcodes: bool = True

    @model_validator(mode="after")
    def _is_one_of_the_papers(self) -> Self:
        if self.scale not in (0.33, 0.5, 1.0):
            raise ValueError("scale is 0.33, 0.5 or 1.0")
        return self

    @model_validator(mode="after")
    def _reads_what_it_expects(self) -> Self:
        if self.expect and not self.read_text:
            raise ValueError("expect needs read_text: true")
        return self


class CodeLimits(Limits):
    """The section `limits`."""

    max_omission_rate: Share = None
    max_false_reject_rate: Share = None


class CodeParams(DatasetParams):
    """A dataset's entry in params.yaml."""

    task: Literal["codes"] = "codes"
    tile: RegionParams = Field(default_factory=RegionParams)
    annotate: OneClass = Field(default_factory=OneClass)
    synthesize: CodeSynthesis = Field(default_factory=CodeSynthesis)
    train: CodeTraining = Field(default_factory=CodeTraining)
    limits: CodeLimits = Field(default_factory=CodeLimits)

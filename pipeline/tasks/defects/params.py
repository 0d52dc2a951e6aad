"""The parameters of `defects`. docs/parameters.md describes each."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from aoi.pipeline.schema import deeppcb
from aoi.pipeline.schema.params import (
    IMPORTED,
    ONNX,
    AnnotateParams,
    DatasetParams,
    GridParams,
    Limits,
    Section,
    Share,
    TileEncoding,
    TrainParams,
)
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.schema.task import ModelSpec

MIN_SCALE, MAX_SCALE = 0.25, 16
_FROM_THE_PAPER = ModelSpec(presets=("paper",), settings=("backbone", "pooling"))
Tone = Literal["dark", "bright"]
# x, y, width and height
Region = tuple[NonNegativeInt, NonNegativeInt, PositiveInt, PositiveInt]


class ScanTiling(GridParams):
    """The section `tile`."""

    binarise: bool = True
    colour: bool = False
    ignore: dict[str, list[Region]] = Field(default_factory=dict)  # by the template's name
    partial_template: bool = False
    copper: Literal["dark", "bright", "mostly-dark", "mostly-bright"] | None = None
    scale: Literal["auto"] | Annotated[float, Field(ge=MIN_SCALE, le=MAX_SCALE)] | None = None

    @property
    def identity(self) -> JsonObject:
        # The first format had only these, and what it stored stays valid while no other is set.
        first = self.model_dump(include={"size", "overlap", "binarise"})
        return first | self.model_dump(exclude_defaults=True)

    @property
    def tone(self) -> Tone | None:
        """Copper's tone in every stored tile. None for photos, and if `copper` is not set."""
        if self.colour or not self.copper:
            return None
        return "dark" if self.copper.endswith("dark") else "bright"

    @property
    def bilevel(self) -> bool:
        return self.binarise and not self.colour

    @property
    def takes_scans(self) -> bool:
        return not self.colour

    @property
    def encoding(self) -> TileEncoding:
        return "jpeg" if self.colour else super().encoding


class DefectClasses(AnnotateParams):
    """The section `annotate`. The usual classes are DeepPCB's."""

    classes: list[str] = Field(list(deeppcb.CLASSES), min_length=1)


class DefectSynthesis(Section):
    """The section `synthesize`."""

    tiles: int = Field(500, ge=0)
    defects_per_tile: int = Field(8, ge=1, le=50)
    copper: Literal["auto", "dark", "bright"] = "auto"
    seed: int = Field(0, ge=0)


class DefectTraining(TrainParams):
    """The section `train`."""

    models: ClassVar[Mapping[str, ModelSpec]] = {
        "cascade": ModelSpec(presets=("accurate",)),
        "difference": ModelSpec(),
        "gpp": _FROM_THE_PAPER,
        "gpp-ungrouped": _FROM_THE_PAPER,
        "ssd-fpn": _FROM_THE_PAPER,
        "image-processing": ModelSpec(is_network=False),
        ONNX: IMPORTED,
    }

    model: str = "cascade"
    backbone: Literal["vgg-tiny", "resnet18"] = "vgg-tiny"
    pooling: Literal["max", "average"] = "max"


class DefectLimits(Limits):
    """The section `limits`."""

    max_false_calls_per_scan: float | None = Field(None, ge=0)
    min_recall: Share = None
    min_precision: Share = None
    min_map33: Share = None


class DefectParams(DatasetParams):
    """A dataset's entry in params.yaml."""

    task: Literal["defects"] = "defects"
    tile: ScanTiling = Field(default_factory=ScanTiling)
    annotate: DefectClasses = Field(default_factory=DefectClasses)
    synthesize: DefectSynthesis = Field(default_factory=DefectSynthesis)
    train: DefectTraining = Field(default_factory=DefectTraining)
    limits: DefectLimits = Field(default_factory=DefectLimits)

"""The parameters of `anomalies`. docs/parameters.md describes each."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import Field

from aoi.pipeline.schema.params import (
    IMPORTED,
    ONNX,
    DatasetParams,
    Limits,
    OneClass,
    Section,
    Share,
    SplitParams,
    TileParams,
    TrainParams,
)
from aoi.pipeline.schema.task import ModelSpec

NO_PART, MISPLACED = "no part", "misplaced"  # what else a call can be
FEWEST_PHOTOS = 5  # good ones in train
LARGEST_SIDE, LONGEST_PHOTO = 2240, 8192  # px


class PhotoSize(TileParams):
    """The section `tile`: a photo is halved until no side is longer than `longest_side` px."""

    longest_side: int = Field(2560, ge=128, le=LONGEST_PHOTO)


class GoodTrainSplit(SplitParams):
    """The section `split`."""

    trains_on_good_only: ClassVar[bool] = True


class FaultSynthesis(Section):
    """The section `synthesize`: the faults that are painted to help set the threshold."""

    faults: int = Field(32, ge=0, le=1000)
    seed: int = Field(0, ge=0)


class AnomalyTraining(TrainParams):
    """The section `train`."""

    models: ClassVar[Mapping[str, ModelSpec]] = {
        "places": ModelSpec(is_network=False, settings=("side", "false_reject_rate", "weights")),
        ONNX: ModelSpec(is_network=False, settings=(*IMPORTED.settings, "false_reject_rate")),
    }

    model: str = "places"
    side: int = Field(392, ge=96, le=LARGEST_SIDE)
    false_reject_rate: float = Field(0.05, gt=0, le=0.2)
    weights: str | None = None


class AnomalyLimits(Limits):
    """The section `limits`."""

    max_bad_pass_rate: Share = None
    max_good_reject_rate: Share = None
    min_auroc: Share = None


class AnomalyParams(DatasetParams):
    """A dataset's entry in params.yaml."""

    task: Literal["anomalies"] = "anomalies"
    tile: PhotoSize = Field(default_factory=PhotoSize)
    annotate: OneClass = Field(default_factory=OneClass)
    split: GoodTrainSplit = Field(default_factory=GoodTrainSplit)
    synthesize: FaultSynthesis = Field(default_factory=FaultSynthesis)
    train: AnomalyTraining = Field(default_factory=AnomalyTraining)
    limits: AnomalyLimits = Field(default_factory=AnomalyLimits)

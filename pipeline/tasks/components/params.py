"""The parameters of `components`. docs/parameters.md describes each."""

from collections.abc import Mapping
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from aoi.pipeline.schema.params import (
    IMPORTED,
    ONNX,
    AnnotateParams,
    DatasetParams,
    GridParams,
    Limits,
    Section,
    Share,
    TrainParams,
)
from aoi.pipeline.schema.task import ModelSpec

LARGE_PART = 48  # px of the shorter side, from which the components paper's method applies
FAULTS = "missing", "shifted", "turned", "wrong", "extra"  # the calls against a good board
_SWITCHES = (
    *("denoise", "normalise_colour", "scales", "features", "segmenters", "coarseness"),
    *("remove_background", "descriptor", "validator"),
)


class PartClasses(AnnotateParams):
    """The section `annotate`. `aoi add` replaces the default with the classes that it finds."""

    classes: list[str] = Field(["part"], min_length=1)


class PartSynthesis(Section):
    """The section `synthesize`."""

    tiles: int = Field(100, ge=0)
    parts_per_tile: int = Field(20, ge=1, le=200)
    seed: int = Field(0, ge=0)


class PartTraining(TrainParams):
    """The section `train`. Most of its own keys switch the steps of the paper's pipeline."""

    models: ClassVar[Mapping[str, ModelSpec]] = {
        "pyramid": ModelSpec(settings=("weights",)),
        "classical": ModelSpec(is_network=False, settings=_SWITCHES),
        ONNX: IMPORTED,
    }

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


class PartLimits(Limits):
    """The section `limits`."""

    min_recall: Share = None
    min_precision: Share = None
    min_map50: Share = None


class PartParams(DatasetParams):
    """A dataset's entry in params.yaml."""

    task: Literal["components"] = "components"
    tile: GridParams = Field(default_factory=GridParams)
    annotate: PartClasses = Field(default_factory=PartClasses)
    synthesize: PartSynthesis = Field(default_factory=PartSynthesis)
    train: PartTraining = Field(default_factory=PartTraining)
    limits: PartLimits = Field(default_factory=PartLimits)

"""The interface to a model: the input of its training, the output, and its entry points."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NamedTuple, TypeVar

from aoi.pipeline.inference.runner import Runner, Sessions
from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.params import DatasetParams
from aoi.pipeline.schema.rows import JsonObject

if TYPE_CHECKING:  # inspection does without Arrow
    from aoi.pipeline.tiles.shards import TileStore

Params = TypeVar("Params", bound=DatasetParams)


@dataclass(frozen=True)
class TrainingContext(Generic[Params]):
    """All that a model may learn from. It holds nothing of test, and of val only `faulty`."""

    manifest: ModelManifest  # with what is known before training
    params: Params
    samples: Sequence[Sample]  # real and synthetic
    store: "TileStore"
    checkpoint: Path
    start_from: Path | None  # an earlier model's folder
    cores: int = 1  # for the processes that draw batches; the result does not depend on it
    faulty: Sequence[Sample] = ()  # val's defective images, if train holds only good ones

    @property
    def real_samples(self) -> list[Sample]:
        """The samples that synthesis did not make."""
        return [sample for sample in self.samples if not sample.is_synthetic]


class Calibration(NamedTuple):
    """A threshold, facts on how it was chosen, and the held-out scores of the good images."""

    threshold: float
    evidence: JsonObject
    good_scores: list[float]


@dataclass(frozen=True)
class TrainedModel:
    """What goes into the model folder."""

    settings: JsonObject = field(default_factory=dict)  # for the runner
    graphs: dict[str, bytes] = field(default_factory=dict)  # ONNX, by name
    weights: bytes | None = None  # to start another training from
    provenance: JsonObject = field(default_factory=dict)
    smallest_box: int = 0  # px; narrower objects are left out when the threshold is chosen
    least_threshold: float = 0  # a floor for the threshold; ignored if train.required_recall is set
    learnt_from_val: Collection[str] = ()  # images of `faulty`, which then no longer count as val
    # If the model sets its own threshold: from the scores of val's good and defective images.
    # A bare number is a threshold that was given, and rests on nothing in val.
    calibrate: Callable[[Sequence[float], Sequence[float]], Calibration | float] | None = None
    # Whether a real sample's image fails by what lies outside the sample, whatever its score.
    fails: Callable[[Sample], bool] | None = None


@dataclass(frozen=True)
class ModelCode(Generic[Params]):
    """How one value of `train.model` is trained and run. Only `train` may import torch."""

    train: Callable[[TrainingContext[Params]], TrainedModel]
    runner: Callable[[Sessions, ModelManifest], Runner]

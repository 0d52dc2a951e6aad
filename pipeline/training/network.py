"""What the training loop and the ONNX exporter need of a network."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor, nn

from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.training.batches import Sampler
from aoi.pipeline.training.context import TrainingContext

TensorBatch = Mapping[str, Tensor]


@dataclass(frozen=True)
class Graph:
    """One ONNX file to export: `method` of the network, on inputs shaped like `examples`."""

    method: str
    examples: dict[str, Tensor]
    outputs: list[str]
    batched: bool = False  # whether the first axis may have any length


class Network(nn.Module, ABC):
    """A trainable network, with its batches, its loss and its graphs."""

    class_layers: ClassVar[tuple[str, ...]] = ()  # prefixes of the weights that depend on classes
    stored_names: ClassVar[Mapping[str, str]] = {}  # submodule name -> its name in weights.npz
    # Prefixes of weights that `start_from` may lack.
    optional_layers: ClassVar[tuple[str, ...]] = ()
    pretrained_layers: ClassVar[tuple[str, ...]] = ()  # prefixes of the weights that learn slowly

    @abstractmethod
    def sampler(self, context: TrainingContext[Any], batch_size: int) -> Sampler:
        """The source of training batches."""

    @abstractmethod
    def loss(self, batch: TensorBatch) -> Tensor:
        """The scalar to minimise, for one of the sampler's batches.

        A GPU stands idle whenever a value is read back, so weight by a mask and do not index by it.
        """

    @abstractmethod
    def graphs(self, manifest: ModelManifest) -> dict[str, Graph]:
        """What to export, by file name without .onnx."""

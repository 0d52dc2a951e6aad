"""The model's presets, and the settings that they hold."""

import math
from dataclasses import dataclass, replace

from aoi.pipeline.tasks.codes.params import CodeTraining
from aoi.pipeline.training.config import TrainConfig


@dataclass(frozen=True)
class ShuffleNetConfig(TrainConfig):
    """`scale` is ShuffleNet's width multiplier."""

    scale: float = 1


SIDE = 224  # px of the input
_EPOCHS = 60  # the paper gives them only for transfer
_SGD = ShuffleNetConfig(
    0, 128, 0.0625, width=24, optimiser="sgd", weight_decay=0.00005, schedule="linear"
)
_PRESETS = {
    "quick": ShuffleNetConfig(steps=150, batch_size=16, learning_rate=0.003, width=24),
    "default": ShuffleNetConfig(steps=2000, batch_size=24, learning_rate=0.003, width=24),
    "paper": _SGD,
    "transfer": replace(_SGD, learning_rate=0.00625),
}


def config_for(params: CodeTraining, frames: int) -> ShuffleNetConfig:
    """The configuration for a training set of so many `frames`."""
    config = _PRESETS[params.preset].changed_by(params)
    return replace(config, steps=config.steps or math.ceil(frames / config.batch_size * _EPOCHS))

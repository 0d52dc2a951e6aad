"""The model of Liang, Zhu, Sun, Yu, Wang and Zhang, "In-line inspection solution for codes on
complex backgrounds for the plastic container industry": ShuffleNet V2 on the whole region.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from aoi.pipeline.tasks.codes.models.frame_runner import FrameRunner
from aoi.pipeline.tasks.codes.params import CodeParams, CodeTraining
from aoi.pipeline.training.config import TrainConfig
from aoi.pipeline.training.context import Method, TrainedModel, TrainingContext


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


def train(context: TrainingContext[CodeParams]) -> TrainedModel:
    """Train on the whole region of interest."""
    from aoi.pipeline.tasks.codes.models.shufflenet.network import ShuffleNet
    from aoi.pipeline.training.network_model import train_network

    return train_network(
        context, ShuffleNet, config_for(context.params.train, len(context.samples)), {}
    )


class ShuffleNetRunner(FrameRunner):
    """Resizes the whole region of interest to the network's input."""

    def crop(self, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return cv2.resize(region, (SIDE, SIDE)), np.array([0, 0, *region.shape[::-1]])


METHOD = Method(train, ShuffleNetRunner)

"""The model's presets, and the settings that they hold."""

import math
from dataclasses import dataclass, replace

from aoi.pipeline.tasks.defects.params import DefectTraining
from aoi.pipeline.training.config import TrainConfig


@dataclass(frozen=True)
class GppConfig(TrainConfig):
    """GPP's settings. `model`, `backbone` and `pooling` come from params.yaml."""

    model: str = "gpp"
    backbone: str = "vgg-tiny"
    pooling: str = "max"
    crop: int = 128  # px a side
    hardest_background: bool = True  # hard negative mining, in place of random negatives


_EPOCHS = 500
_PRESETS = {
    "quick": GppConfig(steps=400, batch_size=16, learning_rate=0.004, width=8),
    "default": GppConfig(steps=2000, batch_size=16, learning_rate=0.004, width=8),
    "paper": GppConfig(
        steps=0,  # `config_for` computes them from the epochs
        batch_size=16,
        learning_rate=0.001,
        width=16,
        crop=512,
        optimiser="adam",
        weight_decay=0.0005,
        schedule="fifths",
        hardest_background=False,
    ),
}


def config_for(params: DefectTraining, tiles: int) -> GppConfig:
    """The preset with the user's settings. `paper` gets the steps of 500 epochs over `tiles`."""
    preset = _PRESETS[params.preset]
    if params.preset == "paper":
        steps = _EPOCHS * math.ceil(tiles / (params.batch_size or preset.batch_size))
        preset = replace(preset, steps=steps, width=64 if params.backbone == "resnet18" else 16)
    return preset.changed_by(params)

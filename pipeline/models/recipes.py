"""Presets, and the recipe that a preset and the user's own settings add up to."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from pipeline.params import TrainParams

_WARM_UP = 0.05
_PAPER_EPOCHS = 500


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch_size: int
    learning_rate: float
    width: int
    crop: int = 128
    views: int = 1
    int8: bool = False
    optimiser: Literal["adamw", "adam"] = "adamw"
    weight_decay: float = 0.05
    schedule: Literal["one-cycle", "fifths"] = "one-cycle"
    hardest_background: bool = True
    model: str = "cascade"
    backbone: str = "vgg-tiny"
    pooling: str = "max"
    seed: int = 0

    def learning_rate_at(self, step: int) -> float:
        done = (step + 0.5) / self.steps
        if self.schedule == "fifths":  # the paper: times 0.33 every 100 of its 500 epochs
            return self.learning_rate * 0.33 ** int(5 * done)
        return self.learning_rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))


_CASCADE = {
    "quick": Recipe(steps=1500, batch_size=24, learning_rate=0.006, width=16),
    "default": Recipe(steps=10000, batch_size=24, learning_rate=0.004, width=16, int8=True),
    "accurate": Recipe(steps=20000, batch_size=24, learning_rate=0.003, width=24, views=8),
}
_PAPER_MODELS = {
    "quick": Recipe(steps=400, batch_size=16, learning_rate=0.004, width=8),
    "default": Recipe(steps=2000, batch_size=16, learning_rate=0.004, width=8),
    "paper": Recipe(
        steps=0,  # 500 epochs, however many steps those take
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


def recipe_for(params: TrainParams, tiles: int) -> Recipe:
    """`tiles` is the size of the training set, for the preset that counts in epochs."""
    preset = (_CASCADE if params.model == "cascade" else _PAPER_MODELS)[params.preset]
    if params.preset == "paper":
        steps = _PAPER_EPOCHS * math.ceil(tiles / (params.batch_size or preset.batch_size))
        preset = replace(preset, steps=steps, width=64 if params.backbone == "resnet18" else 16)
    chosen = params.model_dump(exclude={"preset", "start_from", "required_recall"})
    return replace(preset, **{name: value for name, value in chosen.items() if value is not None})

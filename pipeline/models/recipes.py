"""How a network is trained: a preset of its model, changed by the user's own settings."""

from dataclasses import dataclass, fields, replace
from typing import Literal

from aoi.pipeline.params import TrainParams

_WARM_UP = 0.05
_LAST_RATE = 1e-7


@dataclass(frozen=True)
class Recipe:
    steps: int
    batch_size: int
    learning_rate: float
    width: int
    crop: int = 128
    views: int = 1
    int8: bool = False
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    weight_decay: float = 0.05
    schedule: Literal["one-cycle", "fifths", "linear"] = "one-cycle"
    hardest_background: bool = True
    model: str = "cascade"
    backbone: str = "vgg-tiny"
    pooling: str = "max"
    scale: float = 1
    seed: int = 0

    def learning_rate_at(self, step: int) -> float:
        done = (step + 0.5) / self.steps
        if self.schedule == "fifths":  # the boards paper: times 0.33 every 100 of its 500 epochs
            return self.learning_rate * 0.33 ** int(5 * done)
        if self.schedule == "linear":
            return (self.learning_rate - _LAST_RATE) * (1 - step / self.steps) + _LAST_RATE
        return self.learning_rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))

    def changed_by(self, params: TrainParams) -> "Recipe":
        chosen = params.model_dump(
            include={field.name for field in fields(self)}, exclude_none=True
        )
        return replace(self, **chosen)

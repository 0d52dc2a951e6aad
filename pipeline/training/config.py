"""How a network is trained: a preset of its model, changed by the user's own settings."""

from dataclasses import dataclass, fields, replace
from typing import Literal, Self

from aoi.pipeline.schema.params import TrainParams

_WARM_UP = 0.05  # share of the steps
_LAST_RATE = 1e-7  # where the inkjet paper's linear decay ends


@dataclass(frozen=True)
class TrainConfig:
    """Training hyperparameters. A model with further settings adds them in a subclass."""

    steps: int
    batch_size: int
    learning_rate: float  # the peak of the schedule
    width: int  # channels of the first convolution
    int8: bool = False  # whether the exported graphs are quantised
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    weight_decay: float = 0.05
    schedule: Literal["one-cycle", "fifths", "linear"] = "one-cycle"
    seed: int = 0

    def learning_rate_at(self, step: int) -> float:
        """The rate under `schedule`. `one-cycle` warms up linearly, then decays linearly to 0."""
        done = (step + 0.5) / self.steps
        if self.schedule == "fifths":  # the boards paper: times 0.33 every 100 of its 500 epochs
            return self.learning_rate * 0.33 ** int(5 * done)
        if self.schedule == "linear":
            return (self.learning_rate - _LAST_RATE) * (1 - step / self.steps) + _LAST_RATE
        return self.learning_rate * min(done / _WARM_UP, (1 - done) / (1 - _WARM_UP))

    def changed_by(self, params: TrainParams) -> Self:
        """A copy of this preset, overridden by each setting of the same name that `params` sets."""
        names = {field.name for field in fields(self)}
        return replace(self, **params.model_dump(include=names, exclude_none=True))

"""The default for board defects: the two-stage detector, on a scan and its template."""

from dataclasses import dataclass

from aoi.pipeline.tasks.defects.models.cascade.runner import CascadeRunner
from aoi.pipeline.tasks.defects.params import DefectParams
from aoi.pipeline.training.config import TrainConfig
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext


@dataclass(frozen=True)
class CascadeConfig(TrainConfig):
    """`views` is how many flips and turns of each proposal are averaged in inspection."""

    views: int = 1


# Set on DeepPCB's val split.
PRESETS = {
    "quick": CascadeConfig(steps=1500, batch_size=24, learning_rate=0.006, width=16),
    "default": CascadeConfig(steps=10000, batch_size=24, learning_rate=0.004, width=16, int8=True),
    "accurate": CascadeConfig(steps=20000, batch_size=24, learning_rate=0.003, width=24, views=8),
}


def train(context: TrainingContext[DefectParams]) -> TrainedModel:
    """Train both stages together."""
    from aoi.pipeline.tasks.defects.models.cascade.network import Cascade
    from aoi.pipeline.tasks.defects.models.settings import copper_settings
    from aoi.pipeline.training.network_model import train_network

    config = PRESETS[context.params.train.preset].changed_by(context.params.train)
    settings = {"views": config.views, **copper_settings(context)}
    return train_network(context, Cascade, config, settings)


MODEL = ModelCode(train, CascadeRunner)

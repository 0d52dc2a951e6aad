"""The default for codes: locate the code by its strokes, and classify a crop around it."""

from dataclasses import asdict

from aoi.pipeline.tasks.codes.locator.lettering import lettering_of
from aoi.pipeline.tasks.codes.models.spotter.runner import SpotterRunner
from aoi.pipeline.tasks.codes.params import CodeParams
from aoi.pipeline.training.config import TrainConfig
from aoi.pipeline.training.context import Model, TrainedModel, TrainingContext

# Set on the simulated bottle line.
PRESETS = {
    "quick": TrainConfig(steps=400, batch_size=24, learning_rate=0.008, width=12),
    "default": TrainConfig(steps=5000, batch_size=32, learning_rate=0.005, width=12),
    "transfer": TrainConfig(steps=1400, batch_size=32, learning_rate=0.002, width=12),
}


def train(context: TrainingContext[CodeParams]) -> TrainedModel:
    """Learn what the line's codes look like, and then train the classifier on crops of them."""
    from aoi.pipeline.tasks.codes.models.spotter.network import Spotter
    from aoi.pipeline.training.network_model import train_network

    config = PRESETS[context.params.train.preset].changed_by(context.params.train)
    lettering = lettering_of(context.real_samples, context.store, context.params.synthesize.ink)
    return train_network(context, Spotter, config, asdict(lettering))


MODEL = Model(train, SpotterRunner)

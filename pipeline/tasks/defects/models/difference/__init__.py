"""The default for colour photos: finds blobs of difference, and classifies them with a network."""

from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.defects.models.difference.runner import DifferenceRunner
from aoi.pipeline.tasks.defects.params import DefectParams
from aoi.pipeline.training.config import TrainConfig
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext

# Set on simulated photos of HRIPCB's val design.
PRESETS = {
    "quick": TrainConfig(steps=400, batch_size=48, learning_rate=0.006, width=12),
    "default": TrainConfig(steps=4000, batch_size=48, learning_rate=0.004, width=16),
}


def train(context: TrainingContext[DefectParams]) -> TrainedModel:
    """Train the classifier, and learn the margin that labels leave around a blob."""
    from aoi.pipeline.tasks.defects.models.difference.network import BlobNet
    from aoi.pipeline.tasks.defects.models.difference.samples import collect_examples
    from aoi.pipeline.training.network_model import train_network

    if not context.params.tile.colour:
        raise InputError("the model difference is for photos; set tile.colour, or choose cascade")
    config, examples = PRESETS[context.params.train.preset], collect_examples(context)
    return train_network(
        context,
        lambda classes, config: BlobNet(classes, config.width, examples),
        config.changed_by(context.params.train),
        {"box_margins": examples.margins},
    )


MODEL = ModelCode(train, DifferenceRunner)

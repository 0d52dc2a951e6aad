"""The default for components: the two-stage detector in colour, over an image pyramid.

Every part is looked for at the level where it is small, so a chip of any size fits in a tile.
"""

from collections import Counter
from dataclasses import replace
from functools import partial

from aoi.pipeline.samples.sample import boxes_within, group_by_image
from aoi.pipeline.schema.model_manifest import read_model_manifest
from aoi.pipeline.tasks.components.image_quality import quality_limits
from aoi.pipeline.tasks.components.models.pyramid.runner import PyramidRunner
from aoi.pipeline.tasks.components.params import PartParams
from aoi.pipeline.training.config import TrainConfig
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext

# Set on the val photos of FICS-PCB.
_PRIOR_EXPONENT = 0.6
PRESETS = {
    "quick": TrainConfig(steps=700, batch_size=12, learning_rate=0.008, width=16),
    "default": TrainConfig(steps=7000, batch_size=20, learning_rate=0.004, width=16, int8=True),
}


def train(context: TrainingContext[PartParams]) -> TrainedModel:
    """Train both stages together, on crops from every level."""
    from aoi.pipeline.networks.pretrained import RESNET18
    from aoi.pipeline.tasks.components.models.pyramid.network import (
        PretrainedPyramid,
        PyramidNetwork,
    )
    from aoi.pipeline.training.network_model import train_network

    params = context.params.train
    config = PRESETS[params.preset]
    if context.start_from:  # the default of release 0.1 was wider
        recipe = read_model_manifest(context.start_from).provenance.get("recipe", {})
        config = replace(config, width=recipe.get("width", config.width))
    config = config.changed_by(params)
    # Training draws rare classes more often than they occur, and inspection must undo that.
    photos = group_by_image(context.real_samples).values()
    counts = Counter(box["label"] for photo in photos for box in boxes_within(photo))
    class_prior = [
        round((counts[name] + 1) ** _PRIOR_EXPONENT, 3) for name in context.manifest.classes
    ]
    settings = {"class_odds": class_prior, **quality_limits(context)}
    if params.preset == "quick":
        return train_network(context, PyramidNetwork, config, settings)
    network = partial(PretrainedPyramid, RESNET18.read(params.weights))
    return train_network(context, network, config, settings)


MODEL = ModelCode(train, PyramidRunner)

"""The group pyramid pooling detector, with its ablations.

From Tang, He, Huang and Yang, "Online PCB Defect Detector on a New PCB Defect Dataset".
docs/papers.md lists what the paper leaves open, and our choices.
"""

from aoi.pipeline.tasks.defects.models.gpp.config import config_for
from aoi.pipeline.tasks.defects.models.gpp.runner import GppRunner
from aoi.pipeline.tasks.defects.params import DefectParams
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext


def train(context: TrainingContext[DefectParams]) -> TrainedModel:
    """Train the variant that `train.model` names."""
    from aoi.pipeline.tasks.defects.models.gpp.network import GppDetector
    from aoi.pipeline.tasks.defects.models.settings import copper_settings
    from aoi.pipeline.training.network_model import train_network

    config = config_for(context.params.train, len(context.samples))
    return train_network(context, GppDetector, config, copper_settings(context))


MODEL = ModelCode(train, GppRunner)

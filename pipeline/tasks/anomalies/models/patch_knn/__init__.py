"""Compares a photo's DINOv2 features with those of good parts: patch by patch, and as a whole."""

from aoi.pipeline.tasks.anomalies.models.patch_knn.runner import load
from aoi.pipeline.tasks.anomalies.params import AnomalyParams
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext


def train(context: TrainingContext[AnomalyParams]) -> TrainedModel:
    """Learn the good parts. Only this needs more than the small install has."""
    from aoi.pipeline.tasks.anomalies.models.patch_knn.learning import learn

    return learn(context)


MODEL = ModelCode(train, load)

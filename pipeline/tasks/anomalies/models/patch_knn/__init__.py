"""Compares pretrained features of the registered part, place by place, with those of good parts.

It is PatchCore's nearest neighbour (Roth et al., 2022), searched only around the same place, and
measured against how much that place varies among good parts.
"""

from aoi.pipeline.tasks.anomalies.models.patch_knn.runner import load
from aoi.pipeline.tasks.anomalies.params import AnomalyParams
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext


def train(context: TrainingContext[AnomalyParams]) -> TrainedModel:
    """Learn the good parts. Only this needs more than the small install has."""
    from aoi.pipeline.tasks.anomalies.models.patch_knn.learning import learn

    return learn(context)


MODEL = ModelCode(train, load)

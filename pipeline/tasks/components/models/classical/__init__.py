"""The pipeline of the components paper: segment, drop the substrate, and validate what is left."""

from aoi.pipeline.tasks.components.models.classical.runner import ClassicalRunner
from aoi.pipeline.tasks.components.params import PartParams
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext


def train(context: TrainingContext[PartParams]) -> TrainedModel:
    """Fit the pipeline's classifiers with scikit-learn."""
    from aoi.pipeline.tasks.components.models.classical.learning import learn

    return learn(context)


MODEL = ModelCode(train, ClassicalRunner)

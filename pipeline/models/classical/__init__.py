"""The pipeline of the components paper: segment, drop the substrate, and validate what is left."""

from aoi.pipeline.models.classical.runner import Runner as Runner
from aoi.pipeline.models.job import Job, Trained


def train(job: Job) -> Trained:
    from aoi.pipeline.models.classical.learning import learn

    return learn(job)

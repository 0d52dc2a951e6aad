"""The pipeline of the components paper: segment, drop the substrate, and validate what is left."""

from pipeline.models.classical.runner import Runner as Runner
from pipeline.models.job import Job, Trained


def train(job: Job) -> Trained:
    from pipeline.models.classical.learning import learn

    return learn(job)

"""The default for board defects: a quick look at a tile, then a close look at each candidate."""

from aoi.pipeline.models.cascade.runner import Runner as Runner
from aoi.pipeline.models.job import Job, Trained
from aoi.pipeline.models.recipes import Recipe

PRESETS = {
    "quick": Recipe(steps=1500, batch_size=24, learning_rate=0.006, width=16),
    "default": Recipe(steps=10000, batch_size=24, learning_rate=0.004, width=16, int8=True),
    "accurate": Recipe(steps=20000, batch_size=24, learning_rate=0.003, width=24, views=8),
}


def train(job: Job) -> Trained:
    from aoi.pipeline.models.cascade.network import Cascade
    from aoi.pipeline.models.networks import train_network

    recipe = PRESETS[job.params.train.preset].changed_by(job.params.train)
    return train_network(job, Cascade, recipe, {"views": recipe.views})

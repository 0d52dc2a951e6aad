"""The default for codes: find the code by its strokes, then look only there, at full resolution."""

from dataclasses import asdict

from aoi.pipeline.codes.lettering import lettering_of
from aoi.pipeline.models.job import Job, Trained
from aoi.pipeline.models.recipes import Recipe
from aoi.pipeline.models.spotter.runner import Runner as Runner

PRESETS = {
    "quick": Recipe(steps=400, batch_size=24, learning_rate=0.008, width=12),
    "default": Recipe(steps=5000, batch_size=32, learning_rate=0.005, width=12),
    "transfer": Recipe(steps=1400, batch_size=32, learning_rate=0.002, width=12),
}


def train(job: Job) -> Trained:
    from aoi.pipeline.models.networks import train_network
    from aoi.pipeline.models.spotter.network import Spotter

    recipe = PRESETS[job.params.train.preset].changed_by(job.params.train)
    lettering = lettering_of(job.real_rows, job.store, job.params.synthesize.ink)
    return train_network(job, Spotter, recipe, asdict(lettering))

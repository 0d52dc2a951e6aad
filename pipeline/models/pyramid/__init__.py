"""The default for components: the cascade of board defects, in colour, over an image pyramid.

Every part is looked for at the level where it is small, so a chip of any size fits in a tile.
"""

from collections import Counter

from aoi.pipeline.models.job import Job, Trained
from aoi.pipeline.models.pyramid.runner import Runner as Runner
from aoi.pipeline.models.recipes import Recipe

PRESETS = {
    "quick": Recipe(steps=700, batch_size=12, learning_rate=0.008, width=16),
    "default": Recipe(steps=11000, batch_size=20, learning_rate=0.004, width=24, int8=True),
}


def train(job: Job) -> Trained:
    from aoi.pipeline.models.networks import train_network
    from aoi.pipeline.models.pyramid.network import Pyramid

    recipe = PRESETS[job.params.train.preset].changed_by(job.params.train)
    # Training draws rare classes more often than they occur, and inspection must undo that.
    counts = Counter(box["label"] for row in job.real_rows for box in row["boxes"])
    odds = [round((counts[name] + 1) ** 0.6, 3) for name in job.card.classes]
    return train_network(job, Pyramid, recipe, {"class_odds": odds})

"""The detector of Tang, He, Huang and Yang, "Online PCB Defect Detector on a New PCB Defect
Dataset", with its ablations. docs/papers.md lists what the paper leaves open, and our choices.
"""

import math
from dataclasses import replace

from aoi.pipeline.models.job import Job, Trained
from aoi.pipeline.models.paper.runner import Runner as Runner
from aoi.pipeline.models.recipes import Recipe
from aoi.pipeline.params import DefectTraining

_EPOCHS = 500
_PRESETS = {
    "quick": Recipe(steps=400, batch_size=16, learning_rate=0.004, width=8),
    "default": Recipe(steps=2000, batch_size=16, learning_rate=0.004, width=8),
    "paper": Recipe(
        steps=0,  # however many the epochs take
        batch_size=16,
        learning_rate=0.001,
        width=16,
        crop=512,
        optimiser="adam",
        weight_decay=0.0005,
        schedule="fifths",
        hardest_background=False,
    ),
}


def recipe_for(params: DefectTraining, tiles: int) -> Recipe:
    preset = _PRESETS[params.preset]
    if params.preset == "paper":
        steps = _EPOCHS * math.ceil(tiles / (params.batch_size or preset.batch_size))
        preset = replace(preset, steps=steps, width=64 if params.backbone == "resnet18" else 16)
    return preset.changed_by(params)


def train(job: Job) -> Trained:
    from aoi.pipeline.models.networks import train_network
    from aoi.pipeline.models.paper.network import PaperDetector

    return train_network(job, PaperDetector, recipe_for(job.params.train, len(job.rows)), {})

"""The model of Liang, Zhu, Sun, Yu, Wang and Zhang, "In-line inspection solution for codes on
complex backgrounds for the plastic container industry": ShuffleNet V2 on the whole region.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from aoi.pipeline.models.frame_runner import FrameRunner
from aoi.pipeline.models.job import Job, Trained
from aoi.pipeline.models.recipes import Recipe
from aoi.pipeline.params import CodeTraining

SIDE = 224
_EPOCHS = 60  # the paper gives them only for transfer
_SGD = Recipe(0, 128, 0.0625, width=24, optimiser="sgd", weight_decay=0.00005, schedule="linear")
_PRESETS = {
    "quick": Recipe(steps=150, batch_size=16, learning_rate=0.003, width=24),
    "default": Recipe(steps=2000, batch_size=24, learning_rate=0.003, width=24),
    "paper": _SGD,
    "transfer": replace(_SGD, learning_rate=0.00625),
}


def recipe_for(params: CodeTraining, frames: int) -> Recipe:
    recipe = _PRESETS[params.preset].changed_by(params)
    return replace(recipe, steps=recipe.steps or math.ceil(frames / recipe.batch_size * _EPOCHS))


def train(job: Job) -> Trained:
    from aoi.pipeline.models.networks import train_network
    from aoi.pipeline.models.shufflenet.network import ShuffleNet

    return train_network(job, ShuffleNet, recipe_for(job.params.train, len(job.rows)), {})


class Runner(FrameRunner):
    def view(self, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return cv2.resize(region, (SIDE, SIDE)), np.array([0, 0, *region.shape[::-1]])

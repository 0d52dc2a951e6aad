"""The model of Liang, Zhu, Sun, Yu, Wang and Zhang, "In-line inspection solution for codes on
complex backgrounds for the plastic container industry": ShuffleNet V2 on the whole region.
"""

import cv2
import numpy as np

from aoi.pipeline.tasks.codes.barcodes.model import with_barcodes
from aoi.pipeline.tasks.codes.models.frame_runner import FrameRunner
from aoi.pipeline.tasks.codes.models.shufflenet.config import SIDE, config_for
from aoi.pipeline.tasks.codes.params import CodeParams
from aoi.pipeline.training.context import ModelCode, TrainedModel, TrainingContext


def train(context: TrainingContext[CodeParams]) -> TrainedModel:
    """Train on the whole region of interest."""
    from aoi.pipeline.tasks.codes.models.shufflenet.network import ShuffleNet
    from aoi.pipeline.training.network_model import train_network

    return train_network(
        context, ShuffleNet, config_for(context.params.train, len(context.samples)), {}
    )


class ShuffleNetRunner(FrameRunner):
    """Resizes the whole region of interest to the network's input."""

    def crop(self, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return cv2.resize(region, (SIDE, SIDE)), np.array([0, 0, *region.shape[::-1]])


MODEL = with_barcodes(ModelCode(train, ShuffleNetRunner))

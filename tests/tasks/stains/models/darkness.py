import cv2
import numpy as np

from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.training.context import ModelCode, TrainedModel


class Darkness:
    def __init__(self, sessions, manifest):
        self._level = manifest.settings["level"]

    def detect(self, planes):
        x, y, width, height = cv2.boundingRect((planes[0] < self._level).astype(np.uint8))
        if not width:
            return Detections.none(1)
        return Detections.single(np.array([x, y, x + width, y + height]), 1)


def train(context):
    clean = (context.store.read_window(s.window)[0] for s in context.samples if not s.boxes)
    return TrainedModel({"level": int(min(sheet.min() for sheet in clean))})


MODEL = ModelCode(train, Darkness)

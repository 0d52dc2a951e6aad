"""A small fully convolutional classifier. Its augmentation was set on the simulated line."""

from dataclasses import replace

import cv2
import numpy as np
from torch import Tensor, nn

from aoi.pipeline.networks.layers import conv
from aoi.pipeline.samples.sample import Sample
from aoi.pipeline.tasks.codes.good_frames import FEW_FRAMES
from aoi.pipeline.tasks.codes.locator.strokes import Code
from aoi.pipeline.tasks.codes.models.frame_network import Augmenter, FrameNetwork
from aoi.pipeline.tasks.codes.models.spotter.runner import SHAPE, Framing
from aoi.pipeline.tasks.codes.params import CodeParams
from aoi.pipeline.training.config import TrainConfig
from aoi.pipeline.training.context import TrainingContext

_POOLING_OFFSET = 4  # about the logarithm of the number of cells, so that the logit starts near 0
_DEEPEST_STAINS = 0.45  # times the standard deviation of the window


class Spotter(FrameNetwork):
    """Log-sum-exp pooling lets the worst cell decide, since one fault is enough."""

    shape = SHAPE

    def __init__(self, classes: int, config: TrainConfig) -> None:
        super().__init__()
        width = config.width
        self.stages = nn.ModuleList(
            [
                conv(1, width, 2),
                conv(width, 2 * width, 2),
                nn.Sequential(conv(2 * width, 3 * width, 2), conv(3 * width, 3 * width)),
                nn.Sequential(
                    conv(3 * width, 4 * width, 2), *(conv(4 * width, 4 * width) for _ in range(2))
                ),
                nn.Conv2d(4 * width, 1, 1),
            ]
        )

    def pool(self, heat: Tensor) -> Tensor:
        return heat.flatten(1).logsumexp(1) - _POOLING_OFFSET

    def augmenter(self, context: TrainingContext[CodeParams]) -> Augmenter:
        framing = Framing(context.manifest.settings)
        poses: dict[str, Code] = {}
        has_few = len(context.real_samples) < FEW_FRAMES

        def augment(sample: Sample, rng: np.random.Generator) -> np.ndarray:
            region = context.store.read_window(sample.window)[0]
            if sample.image not in poses:
                poses[sample.image] = framing.pose_in(region)
            pose = poses[sample.image]
            shift = rng.normal(0, (0.02, 0.035)) * pose.size @ pose.axes
            pose = replace(pose, centre=pose.centre + shift)
            distortion = np.eye(2) + rng.normal(0, ((0.04, 0.04), (0.02, 0.04)))
            # Mirrored characters are new characters, as next month's date will be.
            window = framing.cut(region, pose, distortion * rng.choice([-1, 1], 2))
            # Ink and focus drift further over the months than over the days of training.
            ground = cv2.morphologyEx(window, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
            strength = rng.uniform(0.76, 1.2)
            window = cv2.addWeighted(window, strength, ground, 1 - strength, 0)
            if rng.random() < 0.3:
                window = cv2.GaussianBlur(window, (3, 3), rng.uniform(0.3, 0.8))
            if has_few:
                window = _on_another_container(window, rng)
            contrast, mean = rng.uniform(0.85, 1.25), cv2.mean(window)[0]
            return cv2.addWeighted(
                window, contrast, window, 0, mean * (1 - contrast) + rng.normal(0, 14)
            )

        return augment


def _on_another_container(window: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add the variety that a handful of frames lack: of the strokes' width, and of the ground."""
    change = rng.choice([cv2.MORPH_ERODE, cv2.MORPH_DILATE])
    other = cv2.morphologyEx(window, change, np.ones((2, 2), np.uint8))
    share = rng.uniform(0, 0.9 if change == cv2.MORPH_ERODE else 0.4)
    window = cv2.addWeighted(window, 1 - share, other, share, 0)
    knots = rng.standard_normal(rng.integers((8, 16), (48, 96)), np.float32)
    stains = cv2.resize(knots, window.shape[::-1], interpolation=cv2.INTER_CUBIC)
    depth = _DEEPEST_STAINS * rng.random() ** 2 * cv2.meanStdDev(window)[1].item()
    return cv2.addWeighted(window, 1, stains, depth, 0, dtype=cv2.CV_8U)

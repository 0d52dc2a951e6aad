"""Seven small convolutions. The worst cell decides, since one fault is enough."""

import cv2
import numpy as np
from torch import Tensor, nn

from aoi.pipeline.codes.lettering import Lettering
from aoi.pipeline.models.frames import FrameNetwork, Viewer
from aoi.pipeline.models.job import Job
from aoi.pipeline.models.layers import conv
from aoi.pipeline.models.recipes import Recipe
from aoi.pipeline.models.spotter.runner import SHAPE, cut_window


class Spotter(FrameNetwork):
    shape = SHAPE

    def __init__(self, classes: int, recipe: Recipe) -> None:
        super().__init__(classes, recipe)
        width = recipe.width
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
        return heat.flatten(1).logsumexp(1) - 4

    def viewer(self, job: Job) -> Viewer:
        lettering = Lettering(**job.card.settings)
        centres: dict[str, np.ndarray] = {}

        def view(row: dict, rng: np.random.Generator) -> np.ndarray:
            region = job.store.read_window(row)[0]
            if row["image"] not in centres:
                centres[row["image"]] = lettering.centre_of(region)
            centre = centres[row["image"]] + rng.normal(0, (0.02, 0.035)) * lettering.size
            turn = np.eye(2) + rng.normal(0, ((0.04, 0.04), (0.02, 0.04)))
            # Mirrored characters are new characters, as next month's date will be.
            window = cut_window(region, centre, lettering, turn * rng.choice([-1, 1], 2))
            # Ink and focus drift further over the months than over the days of training.
            ground = cv2.morphologyEx(window, cv2.MORPH_CLOSE, np.ones((7, 7), np.uint8))
            strength = rng.uniform(0.76, 1.2)
            window = cv2.addWeighted(window, strength, ground, 1 - strength, 0)
            if rng.random() < 0.3:
                window = cv2.GaussianBlur(window, (3, 3), rng.uniform(0.3, 0.8))
            contrast, mean = rng.uniform(0.85, 1.25), cv2.mean(window)[0]
            return cv2.addWeighted(
                window, contrast, window, 0, mean * (1 - contrast) + rng.normal(0, 14)
            )

        return view

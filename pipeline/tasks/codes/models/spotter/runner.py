"""The window on the code. Its size follows the code's, so every line looks alike to the network."""

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.model_manifest import ModelManifest
from aoi.pipeline.tasks.codes.locator.lettering import Lettering
from aoi.pipeline.tasks.codes.locator.strokes import LOGARITHM
from aoi.pipeline.tasks.codes.models.frame_runner import FrameRunner

SHAPE = 96, 192  # height and width of the input, in px
WINDOW = np.array([1.3, 1.45])  # times the code's width and height


def cut_window(
    region: np.ndarray,
    centre: np.ndarray,
    lettering: Lettering,
    distortion: np.ndarray | None = None,
) -> np.ndarray:
    """The network's input around `centre`: of SHAPE, with dark ink, in log intensity.

    `distortion` is a 2 x 2 matrix to augment by.
    """
    size = np.array(SHAPE[::-1])
    linear = np.diag(WINDOW * lettering.size / size / lettering.shrink)
    linear = linear if distortion is None else distortion @ linear
    matrix = np.column_stack([linear, centre / lettering.shrink - linear @ size / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    window = cv2.warpAffine(
        lettering.normalised(region), matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return cv2.LUT(window, LOGARITHM)


class SpotterRunner(FrameRunner):
    """Crops where the frame has the most strokes."""

    def __init__(self, sessions: Sessions, manifest: ModelManifest) -> None:
        super().__init__(sessions, manifest)
        self._lettering = Lettering(**manifest.settings)

    def crop(self, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centre = self._lettering.centre_of(region)
        box = geometry.around(centre, WINDOW * self._lettering.size)
        return cut_window(region, centre, self._lettering), box

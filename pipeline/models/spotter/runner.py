"""The window on the code. Its size follows the code's, so every line looks alike to the network."""

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.card import Card, Graphs
from aoi.pipeline.codes.lettering import Lettering
from aoi.pipeline.codes.strokes import LOGARITHM
from aoi.pipeline.models.frame_runner import FrameRunner

SHAPE = 96, 192
WINDOW = np.array([1.3, 1.45])  # times the code's width and height


def cut_window(
    region: np.ndarray, centre: np.ndarray, lettering: Lettering, turn: np.ndarray | None = None
) -> np.ndarray:
    """With dark ink, and in logarithms. `turn` is a 2 x 2 matrix to augment by."""
    size = np.array(SHAPE[::-1])
    linear = np.diag(WINDOW * lettering.size / size / lettering.shrink)
    linear = linear if turn is None else turn @ linear
    matrix = np.column_stack([linear, centre / lettering.shrink - linear @ size / 2])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    window = cv2.warpAffine(
        lettering.fine(region), matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE
    )
    return cv2.LUT(window, LOGARITHM)


class Runner(FrameRunner):
    def __init__(self, graphs: Graphs, card: Card) -> None:
        super().__init__(graphs, card)
        self._lettering = Lettering(**card.settings)

    def view(self, region: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        centre = self._lettering.centre_of(region)
        box = geometry.around(centre, WINDOW * self._lettering.size)
        return cut_window(region, centre, self._lettering), box

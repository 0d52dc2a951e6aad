"""How far each pixel of a registered photo is from the good boards, in units of what is usual."""

import math

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.components.comparison.good_board import GoodBoard
from aoi.pipeline.tasks.components.comparison.registration import inner, window_of
from aoi.pipeline.tasks.components.comparison.variation import WINDOW, distance_to_nearest

# Set on the train and val designs of FICS-PCB.
_USUAL = 0.9  # the quantile of a photo's differences that counts as 1
_NOISE = 2.0, 8.0  # grey levels: the least and the most that it may be on plain board
_EDGE_NOISE = 0.035, 0.2  # likewise at edges, as a share of their contrast
_SPREAD = 0.5  # share of `Variation.spread` that is added
_LEAST_LIMIT, _MOST_LIMIT, _LIMIT_ROOM = 2.6, 4.0, 2.2  # the last is times the median part's
_CELL = 10  # widths of a small part: the squares in which the focus is checked
_DETAILED, _LEAST_DETAIL = 30, 0.45  # the mean of `_edges` there, and the share that must be left


class BoardDifference:
    """A BGR photo against the good boards. Raises InputError if they cannot be compared.

    What is usual is learnt from the photo itself, since most of any board is sound. It has bounds,
    so that a board with faults all over cannot make them usual. A place differs if its `peak`
    exceeds `limit`.
    """

    def __init__(self, good: GoodBoard, photo: np.ndarray) -> None:
        self.good = good
        self.picture, self.area, self.pose, blur = good.register(photo)
        self._pictures = good.pictures
        if blur > 0.05:
            self._pictures = [cv2.GaussianBlur(p, (0, 0), math.sqrt(blur)) for p in good.pictures]
        self.expected = self._pictures[0]
        excess = distance_to_nearest(self.picture, self._pictures)
        inside = self.area[::5, ::5] > 0
        errors, contrast = excess[::5, ::5][inside], good.contrast[::5, ::5][inside]
        plain, edge = np.quantile(contrast, [0.3, 0.7])
        slopes = errors[contrast >= edge] / np.maximum(contrast[contrast >= edge], 1)
        slope = np.clip(np.quantile(slopes, _USUAL), *_EDGE_NOISE)
        noise = np.clip(np.quantile(errors[contrast <= plain], _USUAL) - slope * plain / 2, *_NOISE)
        self.noise = float(noise)
        self.greys = [cv2.cvtColor(p, cv2.COLOR_BGR2GRAY) for p in (self.expected, self.picture)]
        spread = good.variation.spread if good.variation else np.zeros_like(good.contrast)
        self._usual = cv2.addWeighted(good.contrast, slope, spread, _SPREAD, noise, dtype=5)
        self.scores = cv2.divide(excess & self.area, self._usual, dtype=cv2.CV_32F)
        median = np.median([self.peak(box) for box in good.boxes])
        self.limit = float(np.clip(_LIMIT_ROOM * median, _LEAST_LIMIT, _MOST_LIMIT))
        self._at_least = np.zeros(self.scores.shape, np.float32)  # whatever the pose of a part
        if good.variation:
            excess = good.variation.excess(self.picture, self._pictures)
            self._at_least = self.limit * excess * (self.area > 0)
            self.scores = np.maximum(self.scores, self._at_least)

    def peak(self, box: np.ndarray) -> float:
        """The largest difference within a part's box, apart from its rim."""
        return float(self.scores[window_of(inner(box))].max(initial=0))

    def excess(self, box: np.ndarray) -> float:
        """`peak` over `limit`."""
        return self.peak(box) / self.limit

    def peak_of(self, pixels: np.ndarray, window: tuple[slice, slice]) -> float:
        """The largest difference if the picture had `pixels` in `window`."""
        excess = distance_to_nearest(pixels, (picture[window] for picture in self._pictures))
        return float(np.maximum(excess / self._usual[window], self._at_least[window]).max())

    def explain(self, box: np.ndarray) -> None:
        """Forget the differences in and around a box, so that they cause no further call."""
        self.scores[window_of(geometry.grown(box, WINDOW / 2 + 1))] = 0

    def check_focus(self) -> None:
        """Raise InputError if some of the board has lost its detail, as behind a smear."""
        cells = np.maximum(np.divide(self.area.shape[::-1], _CELL * self.good.small_part), 1)
        usual, seen = (
            cv2.resize(_edges(grey) & self.area, cells.astype(int), interpolation=cv2.INTER_AREA)
            for grey in self.greys
        )
        if (seen < _LEAST_DETAIL * usual)[usual > _DETAILED].any():
            raise InputError("is blurred in places; check the focus and the lens")


def _edges(grey: np.ndarray) -> np.ndarray:
    return cv2.convertScaleAbs(cv2.Laplacian(grey, cv2.CV_16S, ksize=3), alpha=2)

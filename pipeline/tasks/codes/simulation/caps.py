"""Renders a camera's view of round caps on a conveyor, each turned at random."""

import cv2
import numpy as np

from aoi.pipeline.tasks.codes.simulation.bottles import HEIGHT, WIDTH
from aoi.pipeline.tasks.codes.simulation.printer import Drops, Printer, render_ink

# Set by hand, as are the ranges of the random draws. Lengths are in px.
PRINTER = Printer((2.6, 3.7), 1.5, 0.75, 0)
_RADIUS = 125
_TRIGGER = 370, 245  # where the cap to be judged is
_LINK = 62  # length of one link of the conveyor
_NEIGHBOUR_PROBABILITY = 0.5  # on each side
_NEIGHBOURS_TEXT = "20251111", "11:11T3c"


class CapStation:
    """The camera, light and printer on one day. The next caps show too, with good codes."""

    def __init__(self, printer: Printer, rng: np.random.Generator) -> None:
        self.printer = printer.drifted(rng)
        self._exposure, self._blur = rng.uniform(0.8, 1.2), rng.uniform(0.55, 0.95)
        x, y = np.meshgrid(np.arange(WIDTH + _LINK), np.arange(HEIGHT))
        is_gap = (x + 18 * (y // 40 % 2)) % _LINK < 16
        belt = np.where(np.abs(y - HEIGHT / 2) > 190, 30, np.where(is_gap, 70, 175))
        self._belt = cv2.GaussianBlur(belt.astype(np.float32), (0, 0), 3)

    def photograph(
        self, drops: Drops, rng: np.random.Generator
    ) -> tuple[np.ndarray, list[float] | None]:
        """The uint8 frame, and the xyxy box of the ink on the cap at the trigger, if it has any."""
        frame = self._belt[:, (start := rng.integers(_LINK)) : start + WIDTH].copy()
        centre = _TRIGGER + rng.normal(0, (9, 5))
        for side in -1, 1:
            if rng.random() < _NEIGHBOUR_PROBABILITY:
                beside = centre + (side * _RADIUS * rng.uniform(2, 2.6), rng.normal(0, 5))
                _draw_cap(frame, beside, self.printer.print(_NEIGHBOURS_TEXT, rng), rng)
        box = _draw_cap(frame, centre, drops, rng)
        frame = cv2.GaussianBlur(frame, (5, 5), self._blur)
        noise = rng.standard_normal(frame.shape, np.float32)
        return cv2.addWeighted(frame, self._exposure, noise, 2, 0, dtype=cv2.CV_8U), box


def _draw_cap(
    frame: np.ndarray, centre: np.ndarray, drops: Drops, rng: np.random.Generator
) -> list[float] | None:
    tone, middle = rng.uniform(195, 235), centre.astype(int).tolist()
    cv2.circle(frame, middle, _RADIUS, tone, -1)
    cv2.circle(frame, middle, _RADIUS - 4, 0.6 * tone, 2)
    if not len(drops.radii):
        return None
    angle = rng.uniform(0, 2 * np.pi)
    turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    positions = (drops.positions - drops.positions.mean(0) + rng.normal(0, 4, 2)) @ turn + centre
    frame *= 1 - render_ink(drops, positions, frame.shape)
    return [*(positions.min(0) - 2).tolist(), *(positions.max(0) + 3).tolist()]

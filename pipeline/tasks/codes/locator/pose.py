"""Where dark print lies and how it is turned, at any angle, from its strokes alone."""

from collections.abc import Iterator

import cv2
import numpy as np

from aoi.pipeline.tasks.codes.locator import strokes

_MOST_POINTS = 300  # of ink, from which an angle is found
_BIN = 2  # px of a projection profile
_INK = 100  # of 255, in a stroke response


class StrokeMap:
    """The thin strokes of a uint8 grey image with dark ink."""

    def __init__(self, grey: np.ndarray) -> None:
        self._responses = strokes.stroke_responses(grey)
        self.cells = strokes.crossings(self._responses)

    def places(self, size: tuple[float, float]) -> Iterator[tuple[np.ndarray, float]]:
        """Yield the centre and the stroke density of windows of `size`, from the densest down.

        The windows hardly overlap, and there is no end to them.
        """
        cells = strokes.density_of(self.cells, size)
        reach = (np.array(size) / strokes.STRIDE * 0.75).astype(int).tolist()
        while True:
            centre = strokes.plateau_centre(cells, size)
            _, density, _, peak = cv2.minMaxLoc(cells)
            yield centre, density
            cv2.ellipse(cells, peak, reach, 0, 0, 360, 0, -1)

    def angle_at(self, centre: np.ndarray, radius: float, angles: np.ndarray) -> float:
        """Of `angles`, that at which the ink around `centre` has the sharpest projection profile.

        Angles are in radians, clockwise. A half turn gives the same profile.
        """
        left, top = np.maximum(centre - radius, 0).astype(int)
        near = np.s_[top : int(centre[1] + radius), left : int(centre[0] + radius)]
        ink = cv2.findNonZero(
            cv2.compare(cv2.max(*(r[near] for r in self._responses)), _INK, cv2.CMP_GT)
        )
        if ink is None:
            return float(np.median(angles))
        points = ink[:: 1 + len(ink) // _MOST_POINTS, 0] + ((left, top) - centre)
        points = points[np.square(points).sum(1) < radius**2]
        heights = np.column_stack([-np.sin(angles), np.cos(angles)]) @ points.T
        bins = int(2 * radius / _BIN) + 2
        rows = ((heights + radius) / _BIN).astype(int) + bins * np.arange(len(angles))[:, None]
        counts = np.bincount(rows.ravel(), minlength=bins * len(angles)).reshape(-1, bins)
        return float(angles[np.square(counts[:, 1:] + counts[:, :-1]).sum(1).argmax()])


def wrapped(angle: float) -> float:
    """The same angle between minus and plus half a turn."""
    return (angle + np.pi) % (2 * np.pi) - np.pi

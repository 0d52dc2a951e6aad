"""Finds out at what scale a model was trained, by showing it painted defects of several sizes."""

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry
from aoi.pipeline.inference.runner import Runner
from aoi.pipeline.model_manifest import ModelManifest

# Set by hand.
_ZOOMS = 1, 2, 4
_CLEAR_LEAD = 1  # of zoom 1 in the sum of scores; it is about 4 for a model of that scale
_SIDE = 128  # px of the probe at zoom 1
_NEAR = 10  # px at zoom 1 between a defect and the centre of its box
_SPOTS = np.array([[24, 30], [80, 30], [105, 95]])  # x, y of a cut, a dot and a dot


def learnt_scale(runner: Runner, manifest: ModelManifest, bright_copper: bool) -> int:
    """How many times larger than the working scale the model's training tiles were.

    It is the zoom at which the model best finds small defects and ignores ragged edges.
    """
    merits = {}
    for zoom in (zoom for zoom in _ZOOMS if zoom * _SIDE <= manifest.grid.size):
        pair = [cv2.resize(plane, None, fx=zoom, fy=zoom) > 127 for plane in _probe()]
        found = runner.detect([(plane == bright_copper) * np.uint8(255) for plane in pair])
        offsets = geometry.centres(found.boxes)[:, None] / zoom - _SPOTS
        hits = np.abs(offsets).max(2) < _NEAR
        right = (hits * found.scores[:, None]).max(0, initial=0).sum()
        merits[zoom] = right - found.scores[~hits.any(1)].sum()
    merits[1] -= _CLEAR_LEAD  # in doubt, shrink less
    return max(merits, key=merits.__getitem__)


def _probe() -> tuple[np.ndarray, np.ndarray]:
    """A scan and its template with bright copper: two lines, ragged edges and three defects."""
    template = np.zeros((_SIDE, _SIDE), np.uint8)
    template[:, 20:29] = template[:, 44:53] = 255
    scan = template.copy()
    for y in range(56, _SIDE, 24):
        scan[y : y + 9, 18:20] = scan[y + 8 : y + 14, 53:55] = 255
    (_, cut), *dots = _SPOTS.tolist()
    scan[cut - 2 : cut + 2, 20:29] = 0
    for dot in dots:
        cv2.circle(scan, dot, 3, 255, cv2.FILLED)
    return scan, template

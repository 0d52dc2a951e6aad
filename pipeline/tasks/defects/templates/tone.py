"""Tells from a template's shapes which of its two tones is copper.

Copper is drawn as separate pads and traces on one connected substrate. So its outline bends
outwards more than inwards, it comes in many pieces, and round islands are mostly its drill holes.
Each cue changes its sign when the template is inverted, and a logistic regression weighs them.
"""

import math
from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from aoi.pipeline.tasks.defects.registration.template import Template
from aoi.pipeline.tasks.defects.templates.sampling import sample_windows

# Fitted to the templates of DeepPCB's trainval list and to simulated layouts, and rounded.
# A bend is the least angle in degrees between two chords of a length in px.
_PLAIN_BEND = 14, 20
_BEND_WEIGHTS = {_PLAIN_BEND: 1.7, (5, 60): 1.5, (5, 10): 1.4}
_ISLAND_WEIGHT, _ONE_PIECE_WEIGHT, _BACKGROUND_WEIGHT = -2.3, -1.8, -4.4
# Set by hand.
_TELLING_ODDS = 0.2
_BEND_NOISE = 4  # bends that are added to the count, so that a few prove little
# With this many plain bends and islands, the cues count half. Straight lines alone look the same in
# both tones, and the misleading templates of DeepPCB's trainval list all have few shapes.
_HALF_TRUST_SHAPES = 20
_MIN_OUTLINE = 60  # px
_MIN_AREA = 6  # px at half size
_MOST_ISLANDS = 8  # that count, since a field of them may as well be pads
_ISLAND_FILL = 0.6  # of its bounding box
_ROUND_ASPECT = 0.25  # by which its width and height may differ
_BACKGROUND_SHARE = 0.8  # of the area, from which a tone looks like bare substrate


def dark_copper_odds(template: Template) -> float:
    """The log odds that copper is the dark tone: negative for bright, 0 if nothing tells.

    The template should be at the working scale, with its finest features about 8 px wide.
    """
    odds = [_window_odds(window) for window in sample_windows(template)]
    return sum(odds) / math.sqrt(len(odds))  # windows of one design are far from independent


def likely_tone(odds: float) -> Literal["dark", "bright"] | None:
    """Copper's tone by the odds of `dark_copper_odds`, or None if they are too even to tell."""
    if abs(odds) < _TELLING_ODDS:
        return None
    return "dark" if odds > 0 else "bright"


def _window_odds(window: np.ndarray) -> float:
    tones = [(window == grey).view(np.uint8) for grey in (0, 255)]
    (dark, dark_islands), (bright, bright_islands) = map(_score_as_copper, tones)
    odds, shapes = dark - bright, float(dark_islands + bright_islands)
    outlines = list(map(_outlines, tones))
    for bend, weight in _BEND_WEIGHTS.items():
        in_dark, in_bright = (_convex_bends(contours, *bend, window.shape) for contours in outlines)
        odds += weight * (in_dark - in_bright) / math.sqrt(in_dark + in_bright + _BEND_NOISE)
        if bend == _PLAIN_BEND:
            shapes += in_dark + in_bright
    return odds * shapes / (shapes + _HALF_TRUST_SHAPES)


def _score_as_copper(mask: np.ndarray) -> tuple[float, int]:
    """The weighted cues from the connected components of one tone, and its round islands."""
    mask = np.ascontiguousarray(mask[::2, ::2])
    pieces = cv2.connectedComponentsWithStats(mask)[2][1:]
    pieces = pieces[pieces[:, cv2.CC_STAT_AREA] >= _MIN_AREA]
    areas = pieces[:, cv2.CC_STAT_AREA]
    islands = sum(
        _is_island((x, y, width, height), area, mask.shape)
        and abs(width - height) <= _ROUND_ASPECT * width + 1
        for x, y, width, height, area in pieces.tolist()
    )
    score = (
        _ISLAND_WEIGHT * math.log1p(min(islands, _MOST_ISLANDS))
        + _ONE_PIECE_WEIGHT * areas.max(initial=0) / max(areas.sum(), 1)
        + _BACKGROUND_WEIGHT * max(mask.mean() - _BACKGROUND_SHARE, 0) / (1 - _BACKGROUND_SHARE)
    )
    return float(score), islands


def _is_island(xywh: Sequence[int], area: float, shape: tuple[int, ...]) -> bool:
    """Whether a piece is compact and clear of the border: a hole, a slot or a lone pad."""
    x, y, width, height = xywh
    is_inside = 0 < x < shape[1] - width and 0 < y < shape[0] - height
    return is_inside and area > _ISLAND_FILL * width * height


def _outlines(mask: np.ndarray) -> list[np.ndarray]:
    """The contours of a mask as points x + iy, without specks and islands."""
    return [
        contour[:, 0, 0] + 1j * contour[:, 0, 1]
        for contour in cv2.findContours(mask, cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]
        if len(contour) >= _MIN_OUTLINE
        and not _is_island(cv2.boundingRect(contour), cv2.contourArea(contour), mask.shape)
    ]


def _convex_bends(
    outlines: list[np.ndarray], chord: int, degrees: float, shape: tuple[int, ...]
) -> float:
    """The length of outline that bends outwards, in chords. The window's border does not count."""
    if not outlines:
        return 0
    steps = [(np.arange(len(points)), points) for points in outlines]
    behind, here, ahead = triples = np.array(
        [
            np.concatenate([points.take(index + shift, mode="wrap") for index, points in steps])
            for shift in (-chord, 0, chord)
        ]
    )
    x, y = triples.real, triples.imag
    is_inside = ((x > 0) & (y > 0) & (x < shape[1] - 1) & (y < shape[0] - 1)).all(0)
    bend = np.angle((here - behind) * np.conj(ahead - here))
    return np.count_nonzero(is_inside & (bend >= math.radians(degrees))) / chord

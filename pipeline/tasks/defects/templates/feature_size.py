"""Measures a template's finest traces and gaps, and the steps in its edges."""

from collections.abc import Sequence

import cv2
import numpy as np

# Set on DeepPCB's val split, as it is and resized. Lengths are in px.
_FINEST_QUANTILE = 0.1  # of the length of all traces and gaps
_MIN_LENGTH = 200  # of centre line, to measure at all
_MIN_RIDGE = 4  # of centre line within 5 x 5
_MIN_RUN = 5  # of straight edge on each side of a step
_MAX_STEP = 8
_MIN_STEPS = 12
_SHOULDERS_ACROSS = 8  # the finest feature, from which a mistake here does no harm
_MIN_RUN_LENGTHS = 4  # that differ, beside the steps
_SURE_STEPS = 30  # of several heights, all multiples of one
_MIN_STEPS_ACROSS = 3.5  # the finest feature
_SQUARE = np.ones((3, 3), np.uint8)


def feature_size(windows: Sequence[np.ndarray]) -> float | None:
    """The width in px of the finest traces and gaps in binary `windows`. None if they have few.

    Widths are read off the ridges of the distance transform of both tones.
    """
    widths = np.concatenate(
        [_ridge_widths(tone) for window in windows for tone in (window, ~window)]
    )
    return float(np.quantile(widths, _FINEST_QUANTILE)) if len(widths) >= _MIN_LENGTH else None


def edge_step(windows: Sequence[np.ndarray], finest: float | None) -> float:
    """By how many px a nearly level or upright edge jumps at a time. 1 if too few edges tell.

    It is 1 in an image whose every pixel carries detail, and 3 in one that was enlarged 3 times.
    `finest` is the feature size, by which the design's own shoulders are told from such steps.
    """
    contours = (
        contour[:, 0, 0] + 1j * contour[:, 0, 1]
        for window in windows
        for contour in cv2.findContours(window, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
    )
    steps, runs = np.hstack([np.empty((2, 0)), *map(_steps, contours)])
    lowest = np.quantile(steps, 0.25, method="lower") if len(steps) else 0
    is_usual = np.abs(steps - lowest) <= 1
    # A ragged edge steps at random, while the shoulders of pads repeat a few lengths.
    repeats = len(np.unique(runs[steps == lowest])) < _MIN_RUN_LENGTHS
    if len(steps) < _MIN_STEPS or (repeats and finest and finest < _SHOULDERS_ACROSS * lowest):
        return 1
    common = int(np.gcd.reduce(steps.astype(int)))
    is_regular = len(steps) >= _SURE_STEPS and len(np.unique(steps)) > 1
    if is_regular and common > 1:
        return float(common)
    # An enlargement by 2.5 gives steps of 2 and of 3. Higher ones are the design's own.
    step = float(steps[is_usual].mean())
    return 1 if finest and finest < _MIN_STEPS_ACROSS * step else step


def _ridge_widths(mask: np.ndarray) -> np.ndarray:
    """The width at each pixel of the centre lines of a mask."""
    distance = cv2.distanceTransform(mask, cv2.DIST_L2, 3)
    ridge = ((distance >= cv2.dilate(distance, _SQUARE)) & (mask > 0)).view(np.uint8)
    # Specks and ragged edges give lone points, and the border cuts features narrow.
    ridge &= cv2.boxFilter(ridge, -1, (5, 5), normalize=False) >= _MIN_RIDGE
    radii = distance[1:-1, 1:-1][ridge[1:-1, 1:-1] > 0]
    return 2 * radii[radii < max(mask.shape)]  # a window of one tone has no finite distance


def _steps(corners: np.ndarray) -> np.ndarray:
    """Finds straight runs that continue each other, in a polygon of points x + iy.

    Returns (2, n): the offset between each two, and the length of the shorter.
    """
    sides = np.diff(corners)
    runs = np.flatnonzero((sides.real * sides.imag == 0) & (np.abs(sides) >= _MIN_RUN))
    heading = sides[runs] / np.abs(sides[runs])
    gap = (corners[runs[1:]] - corners[runs[:-1] + 1]) * heading[:-1].conj()
    along, across = np.abs(gap.real), np.abs(gap.imag)
    is_step = (heading[1:] == heading[:-1]) & (along <= 2 * across + 1)
    shorter = np.minimum(np.abs(sides[runs[1:]]), np.abs(sides[runs[:-1]]))
    return np.array([across, shorter])[:, is_step & (across >= 1) & (across <= _MAX_STEP)]

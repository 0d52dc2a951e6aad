"""Words for what is wrong with the ink. They explain a reject, and never decide one."""

from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.tasks.codes.reader.glyphs import Glyphs
from aoi.pipeline.tasks.codes.reader.inputs import HEIGHT, PITCH

FAINT = "the print is faint"

# Times the usual value. Set on validation days of the simulated line.
_FAINT, _BLURRED, _HEAVY, _SPARSE = 0.55, 0.92, 1.15, 0.8
_INK_QUANTILE = 0.95


class Ink(NamedTuple):
    """How a code's ink looks."""

    depth: float  # its contrast with the ground, in log intensity
    cover: float  # the share of the code's rectangle that it covers
    sharpness: float  # its edges over its amount, in the third of its height that has the fewest


def measure_ink(glyphs: Glyphs, rows: list[list[int]]) -> Ink:
    """Measure the ink in the rectangle around these rows."""
    middle = np.array(glyphs.ink.shape[::-1]) / 2
    centres = glyphs.centres[np.concatenate(rows)] + middle
    reach = np.array([PITCH, HEIGHT]) / 2
    left, top = np.maximum(centres.min(0) - reach, 0).astype(int)
    right, bottom = (centres.max(0) + reach).astype(int)
    ink = glyphs.ink[top:bottom, left:right]
    level = max(float(np.quantile(ink, _INK_QUANTILE)), 0.1)
    edges = np.abs(cv2.Laplacian(ink, cv2.CV_32F))
    bands = zip(np.array_split(edges, 3), np.array_split(ink, 3))
    sharpness = min(float(own.sum() / (amount.sum() + 1)) for own, amount in bands)
    return Ink(level * glyphs.depth, float(ink.mean()) / level, sharpness)


def name_flaw(ink: Ink, usual: Ink) -> str | None:
    """In what way `ink` differs from that of good codes; None if in no plain way."""
    if ink.depth < _FAINT * usual.depth:
        return FAINT
    if ink.cover > _HEAVY * usual.cover:
        return "the print is smeared or doubled"
    if ink.cover < _SPARSE * usual.cover:
        return "part of the print is missing"
    return "the print is smeared" if ink.sharpness < _BLURRED * usual.sharpness else None

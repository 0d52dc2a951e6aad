"""What the reader's network is given and what it knows, alike in training and in inspection."""

import cv2
import numpy as np

from aoi.pipeline.tasks.codes.locator.strokes import LOGARITHM
from aoi.pipeline.tasks.codes.pattern import READABLE

# The network expects upright characters of about this size, within a quarter either way.
HEIGHT, PITCH = 20, 14  # px of a capital, and from one character to the next
STRIDE = 4  # px; both sides of a window are multiples of it
# Many printers have one shape for the letter O and for zero, so the network has one class for both.
ALPHABET = READABLE.replace("O", "")
NO_CHARACTER = len(ALPHABET)  # the class of ink that is none of these

_WIDER_THAN_A_STROKE = np.ones((7, 7), np.uint8)
_INK_QUANTILE = 0.97
LEAST_DEPTH = 8  # so that the noise of a blank window is not amplified to look like ink
_DARKEST = 2  # times the usual depth of ink


def ink_map(window: np.ndarray, least_depth: float = LEAST_DEPTH) -> tuple[np.ndarray, float]:
    """Remove the ground from a uint8 window with dark print, by a black-hat in log intensity.

    Returns the float32 map, in which ink is about 1, and the depth of the ink before that scaling.
    """
    ink = cv2.morphologyEx(cv2.LUT(window, LOGARITHM), cv2.MORPH_BLACKHAT, _WIDER_THAN_A_STROKE)
    counts = cv2.calcHist([ink], [0], None, [256], [0, 256]).cumsum()
    depth = max(int(counts.searchsorted(_INK_QUANTILE * ink.size)), least_depth)
    return np.minimum(ink * np.float32(1 / depth), _DARKEST), depth

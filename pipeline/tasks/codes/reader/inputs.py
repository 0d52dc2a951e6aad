"""What the reader's own networks are given and know, alike in training and in inspection."""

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
PATCH = 24, 20  # rows and columns around one character, for the matcher

_ROWS, _COLUMNS = np.indices(PATCH).reshape(2, -1) - (np.array(PATCH)[:, None] - 1) / 2
_GRID = (_COLUMNS + 1j * _ROWS).astype(np.complex64)  # complex, to turn by multiplication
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


def cut_characters(
    window: np.ndarray,
    ink: np.ndarray,
    depth: float,
    centres: np.ndarray,
    angles: np.ndarray | float = 0,
    sizes: np.ndarray | float = 1,
) -> np.ndarray:
    """A patch around each of the (n, 2) `centres` of a window, upright and of the usual size.

    `ink` and `depth` are the window's `ink_map`. Returns (n, 2, *PATCH) float32: the ink, and the
    log intensity, which shows a blot that is too wide to count as ink.
    """
    frames = (sizes * np.exp(1j * np.asarray(angles))).astype(np.complex64).reshape(-1, 1)
    points = _GRID * frames + (centres - 0.5).astype(np.float32).view(np.complex64)
    where = points.view(np.float32).reshape(len(centres), -1, 2)
    inks, greys = (
        cv2.remap(image, where, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        for image in (ink, window)
    )
    level = max(float(np.vdot(inks, inks) / (inks.sum() + 1)), 0.1)
    tones = cv2.LUT(greys, LOGARITHM) * np.float32(1 / (depth * level))
    tones = (tones - tones.mean(1, keepdims=True)).clip(-3, 3)
    return np.stack([inks * np.float32(1 / level), tones], 1).reshape(-1, 2, *PATCH)

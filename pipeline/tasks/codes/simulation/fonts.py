"""The fonts of the simulated printers. The reader was trained on none of them."""

from functools import cache
from typing import Literal

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

FontName = Literal["dots", "fine dots", "strokes"]
ROWS, COLUMNS = 7, 5  # of a character, in the units of `glyph`
DROP_SIZES: dict[FontName, float] = {"dots": 1, "fine dots": 0.62, "strokes": 0.7}
_FINE_SIZE = 13  # px of the font, whose capitals are then about 9 dots high
_STROKE_SCALE = 0.9

_DOTS = {  # seven rows of five bits
    "0": "0E11111111110E",
    "1": "040C040404040E",
    "2": "0E11010608101F",
    "3": "0E11010601110E",
    "4": "02060A121F0202",
    "5": "1F101E0101110E",
    "6": "0608101E11110E",
    "7": "1F010204080808",
    "8": "0E11110E11110E",
    "9": "0E11110F01020C",
    ":": "00000400000400",
    "T": "1F040404040404",
    "a": "00000E010F110F",
    "c": "00000E1010110E",
    "e": "00000E111F100E",
}


@cache
def glyph(character: str, font: FontName) -> np.ndarray:
    """The (n, 2) rows and columns of a character's drops. A digit fills 7 x 5 of them.

    `dots` has only the characters of a date, a time and a shift. `fine dots` is Pillow's Aileron on
    a finer matrix, and `strokes` is OpenCV's Hershey simplex, as a laser would draw it.
    """
    if character == " ":
        return np.empty((0, 2))
    if font == "dots":
        rows = np.frombuffer(bytes.fromhex(_DOTS[character]), np.uint8)
        return np.argwhere(np.unpackbits(rows).reshape(ROWS, 8)[:, 3:])
    points, digit = _ink(character, font), _ink("8", font)
    middle = (points[:, 1].min() + points[:, 1].max()) / 2
    unit = np.maximum(np.ptp(digit, axis=0), (0, np.ptp(points[:, 1]) / 1.1))
    return (points - (digit[:, 0].min(), middle)) / unit * (ROWS - 1, COLUMNS - 1) + (0, 2)


def _ink(character: str, font: FontName) -> np.ndarray:
    if font == "strokes":
        canvas = np.zeros((40, 40), np.uint8)
        cv2.putText(canvas, character, (5, 30), cv2.FONT_HERSHEY_SIMPLEX, _STROKE_SCALE, 255)
        return np.argwhere(canvas > 127)
    picture = Image.new("1", (40, 40))
    ImageDraw.Draw(picture).text((5, 5), character, 1, ImageFont.load_default(_FINE_SIZE))
    return np.argwhere(np.array(picture))

"""Draws a result on its image: a labelled box for each call, and the verdict in a bar below."""

import math
import textwrap
import unicodedata

import cv2
import numpy as np

from aoi.pipeline.images.raster import ImageSource, check_size, read_colour, read_raster
from aoi.pipeline.inference.result import Result
from aoi.pipeline.system.errors import InputError

_MOST_PIXELS = 40_000_000  # a larger image is drawn in grey, and shrunk to this
_LONGEST_SIDE = 60_000  # px; a JPEG holds 65,500, and the bar needs some of them
_NARROWEST = 320  # px; a narrower image is padded, so that the bar can be read
_FEW_CALLS = 10  # with more, their labels are smaller, so that they hide less
_COLOURS = {  # BGR
    "pass": (50, 130, 30),
    "fail": (30, 30, 220),
    "counted": (190, 100, 0),
    "error": (0, 110, 200),
}
_FONT, _WHITE = cv2.FONT_HERSHEY_SIMPLEX, (255, 255, 255)
_LINE_HEIGHT, _LETTER_WIDTH = 20, 10  # px, for an image of about 1,000 px a side


def draw_result(image: ImageSource, result: Result) -> np.ndarray | None:
    """A BGR picture of the image with the result drawn on it, or None if it cannot be read."""
    try:
        picture, shrink = _read(image)
    except InputError:
        return None
    colour, zoom = _COLOURS[result.verdict], max(math.sqrt(picture[..., 0].size) / 1000, 1)
    picture = cv2.copyMakeBorder(picture, 0, 0, 0, max(_NARROWEST - picture.shape[1], 0), 0)
    label_zoom = max(zoom / math.sqrt(max(len(result.detections) / _FEW_CALLS, 1)), 1)
    stroke, line_height = round(2 * label_zoom), round(_LINE_HEIGHT * label_zoom)
    boxes = [np.round(np.divide(call.box, shrink)).astype(int) for call in result.detections]
    for call, (x1, y1, _, y2) in reversed(list(zip(result.detections, boxes))):  # the best on top
        top = y1 - stroke - line_height if y1 > stroke + line_height else y2 + stroke
        text = " ".join(filter(None, (call.name, call.label, f"{call.score:.2f}")))
        _write(picture, text, x1 - stroke, top, colour, label_zoom)
    for box in boxes:  # outside the box, so that the line hides nothing of a small fault
        cv2.rectangle(picture, box[:2] - stroke, box[2:] + stroke, colour, stroke)

    heading = ": ".join(filter(None, (result.verdict.upper(), result.reason)))
    letters = max(int(picture.shape[1] / (_LETTER_WIDTH * zoom)), 1)
    lines = [
        line for text in (heading, *(result.text or ())) for line in textwrap.wrap(text, letters)
    ]
    line_height = round(_LINE_HEIGHT * zoom)
    bar = np.full((len(lines) * line_height, picture.shape[1], 3), colour, np.uint8)
    for row, line in enumerate(lines):
        _write(bar, line, 0, row * line_height, colour, zoom)
    return np.vstack([picture, bar])


def _read(image: ImageSource) -> tuple[np.ndarray, int]:
    """The BGR pixels, and the factor by which they are shrunk."""
    size = check_size(image)[:2]
    shrink = math.ceil(max(math.sqrt(math.prod(size) / _MOST_PIXELS), max(size) / _LONGEST_SIDE))
    if shrink == 1:
        return read_colour(image), 1
    return cv2.cvtColor(read_raster(image).shrunk(shrink), cv2.COLOR_GRAY2BGR), shrink


def _write(
    picture: np.ndarray, text: str, left: int, top: int, ground: tuple[int, ...], zoom: float
) -> None:
    """Write one line in white on the colour `ground`, shifted to lie within the picture."""
    # OpenCV's font has only ASCII: accents are dropped, and other scripts become question marks.
    letters = (
        each for each in unicodedata.normalize("NFKD", text) if not unicodedata.combining(each)
    )
    text = "".join(letters).encode("ascii", "replace").decode()
    scale, weight, margin = zoom / 2, round(zoom), round(4 * zoom)
    width = cv2.getTextSize(text, _FONT, scale, weight)[0][0] + 2 * margin
    height = round(_LINE_HEIGHT * zoom)
    left = max(min(left, picture.shape[1] - width), 0)
    top = max(min(top, picture.shape[0] - height), 0)
    picture[top : top + height, left : left + width] = ground
    origin = int(left + margin), int(top + 0.72 * height)
    cv2.putText(picture, text, origin, _FONT, scale, _WHITE, weight, cv2.LINE_AA)

"""Decodes barcodes with zxing-cpp, after filters for symbols that it cannot read as they are."""

import math
from collections.abc import Callable, Iterable
from functools import partial

import cv2
import numpy as np
import zxingcpp
from zxingcpp import BarcodeFormat

from aoi.pipeline.inference.result import Barcode

_MOST_PIXELS = 9_000_000  # of a filtered image; this bounds the time that a large photo takes
_WIDEST_INK = 19  # px after scaling, or about three modules; the best on simulated bottles
# These two have so little structure that textures pass for them, and they mark no products.
_IGNORED = BarcodeFormat.DXFilmEdge, BarcodeFormat.AztecRune
# These have no check character, so a slanted scan of any bars can give a few digits.
_SHORTEST = {BarcodeFormat.ITF: 6, BarcodeFormat.Codabar: 6}


def _sharpened(grey: np.ndarray) -> np.ndarray:
    return cv2.addWeighted(grey, 2, cv2.GaussianBlur(grey, (0, 0), 2), -1, 0)


def _flattened(grey: np.ndarray, *, light: bool = False) -> np.ndarray:
    """Divide out a patterned or unevenly lit ground, as a morphological closing estimates it."""
    grey = ~grey if light else grey
    ground = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((_WIDEST_INK,) * 2, np.uint8))
    return _sharpened(cv2.divide(grey, ground, scale=220))


def _dots_joined(grey: np.ndarray, *, light: bool = False) -> np.ndarray:
    """Grow the drops of an inkjet or a dot peen until they fill their modules."""
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (5, 5))
    return cv2.GaussianBlur((cv2.dilate if light else cv2.erode)(grey, disc), (0, 0), 1.8)


# By name: a scale, a turn in degrees, and a filter to apply after both. A model stores the names.
# zxing-cpp scans for a linear barcode along rows and columns only, hence the turns.
FILTERS: dict[str, tuple[float, float, Callable[[np.ndarray], np.ndarray]]] = {
    "plain": (1, 0, np.asarray),
    "smoothed": (1, 0, partial(cv2.GaussianBlur, ksize=(0, 0), sigmaX=1.2)),
    "enlarged": (2, 0, np.asarray),
    "sharpened": (1, 0, _sharpened),
    **{
        f"{ink} on a pattern x{scale}": (scale, 0, partial(_flattened, light=ink == "light"))
        for scale in (2, 1)
        for ink in ("dark", "light")
    },
    **{f"turned {turn}": (1, turn, np.asarray) for turn in (45, 15, 30, 60, 75)},
    **{
        f"{ink} dots x{scale}": (scale, 0, partial(_dots_joined, light=ink == "light"))
        for scale in (1, 2, 0.5, 0.7)
        for ink in ("dark", "light")
    },
}


def read_barcodes(grey: np.ndarray) -> list[Barcode]:
    """Every barcode in an 8-bit grey image, from top to bottom. It tries all of FILTERS."""
    found = distinct(barcode for name in FILTERS for barcode in decode(grey, name))
    return sorted(found, key=lambda barcode: tuple(centre_of(barcode)[::-1]))


def decode(grey: np.ndarray, name: str, only: str | None = None) -> list[Barcode]:
    """The barcodes that show after the filter `name`: of any format, or `only` of that one."""
    scale, turn, apply = FILTERS[name]
    size = np.array(grey.shape[::-1])
    matrix = cv2.getRotationMatrix2D((0, 0), turn, scale)
    room = np.ceil(np.abs(matrix[:, :2]) @ size).astype(int)
    if not grey.size or (scale > 1 and room.prod() > _MOST_PIXELS):
        return []
    matrix[:, 2] = (room - 1) / 2 - matrix[:, :2] @ (size - 1) / 2
    if turn:
        grey = cv2.warpAffine(grey, matrix, room.tolist(), borderMode=cv2.BORDER_REPLICATE)
    elif scale != 1:
        smoothly = cv2.INTER_CUBIC if scale > 1 else cv2.INTER_AREA
        grey = cv2.resize(grey, room.tolist(), interpolation=smoothly)
    formats = zxingcpp.barcode_formats_from_str(only) if only else None
    symbols = zxingcpp.read_barcodes(np.ascontiguousarray(apply(grey)), formats)
    back = cv2.invertAffineTransform(matrix)
    return [
        _as_barcode(symbol, back)
        for symbol in symbols
        if symbol.format not in _IGNORED and len(symbol.text) >= _SHORTEST.get(symbol.format, 1)
    ]


def _as_barcode(symbol: zxingcpp.Barcode, to_image: np.ndarray) -> Barcode:
    place = symbol.position
    points = place.top_left, place.top_right, place.bottom_right, place.bottom_left
    corners = np.array([(point.x, point.y, 1) for point in points]) @ to_image.T
    is_gs1 = symbol.content_type == zxingcpp.ContentType.GS1
    return Barcode(
        str(symbol.format),
        symbol.text,
        tuple((x, y) for x, y in corners.round(1).tolist()),
        symbol.bytes.decode("latin-1") if is_gs1 else None,
    )


def distinct(barcodes: Iterable[Barcode]) -> list[Barcode]:
    """One reading of each symbol: the longest, since a scan across a corner reads only a part."""
    kept: list[Barcode] = []
    for barcode in sorted(barcodes, key=lambda barcode: -len(barcode.text)):
        if not any(_is_same_symbol(barcode, other) for other in kept):
            kept.append(barcode)
    return kept


def _is_same_symbol(one: Barcode, other: Barcode) -> bool:
    """The outline of a linear barcode covers only the rows that decoded, so its centre varies."""
    if one.text == other.text:
        return math.dist(centre_of(one), centre_of(other)) < 0.9 * size_of(other)
    outline = np.array(other.corners, np.float32)
    return cv2.pointPolygonTest(outline, centre_of(one).tolist(), measureDist=False) > 0


def centre_of(barcode: Barcode) -> np.ndarray:
    """The (x, y) of its middle."""
    return np.mean(barcode.corners, 0)


def size_of(barcode: Barcode) -> float:
    """Its longest side, in px."""
    corners = np.array(barcode.corners)
    return float(np.linalg.norm(corners - np.roll(corners, 1, 0), axis=1).max())

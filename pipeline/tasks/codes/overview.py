"""The picture that `aoi add` writes: some frames, with the region and the code found in each."""

from collections.abc import Mapping
from itertools import zip_longest
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.images.raster import read_raster
from aoi.pipeline.report.pictures import png
from aoi.pipeline.tasks.codes.good_frames import some_of
from aoi.pipeline.tasks.codes.locator.strokes import Code

_COLUMNS, _MOST_SHOWN = 3, 12
_CELL, _CAPTION = (480, 360), 44  # px
_REGION, _FOUND, _NONE = (255, 160, 0), (0, 190, 0), (0, 0, 230)  # blue, green and red, as BGR
_CORNERS = np.array([[-1, 1], [-1, -1], [1, -1], [1, 1]]) / 2  # from the bottom left, clockwise


def overview(
    folder: Path, readings: Mapping[str, tuple[Code | None, list[str]]], roi: list[int] | None
) -> bytes:
    """A PNG file. `readings` has each frame's outline and text; up to half shown have no code."""
    lacking = [name for name, (code, _) in readings.items() if not code][: _MOST_SHOWN // 2]
    others = some_of([name for name, (code, _) in readings.items() if code])
    names = (lacking + others[:: max(len(others) // _MOST_SHOWN, 1)])[:_MOST_SHOWN]
    cells = iter([_cell(folder, name, *readings[name], roi) for name in names])
    blank = np.full((_CELL[1] + _CAPTION, _CELL[0], 3), 255, np.uint8)
    return png(
        np.vstack([np.hstack(row) for row in zip_longest(*[cells] * _COLUMNS, fillvalue=blank)])
    )


def _cell(
    folder: Path, name: str, code: Code | None, text: list[str], roi: list[int] | None
) -> np.ndarray:
    frame = read_raster(folder / name)
    scale = min(np.divide(_CELL, frame.size))
    grey = cv2.resize(
        frame.window(0, 0, *frame.size), None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA
    )
    cell = np.full((_CELL[1] + _CAPTION, _CELL[0], 3), 255, np.uint8)
    cell[: grey.shape[0], : grey.shape[1]] = grey[..., None]
    region = np.array(roi or (0, 0, *frame.size))
    cv2.rectangle(cell, (region * scale).astype(int).tolist(), _REGION, 2)
    if code:
        corners = (1.1 * _CORNERS * code.size @ code.axes + code.centre + region[:2]) * scale
        cv2.polylines(cell, [corners.round().astype(np.int32)], True, _FOUND, 1, cv2.LINE_AA)
    captions = (name[-55:], (0, 0, 0)), (" | ".join(text) or "no code", _FOUND if code else _NONE)
    for row, (words, colour) in enumerate(captions):
        origin = 4, _CELL[1] + 16 + 19 * row
        cv2.putText(cell, words, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.48, colour, 1, cv2.LINE_AA)
    return cell

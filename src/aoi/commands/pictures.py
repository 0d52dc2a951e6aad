"""The pictures that `aoi inspect` saves: each image with its calls drawn, and its heat map."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from aoi.pipeline.inference.drawing import draw_result
from aoi.pipeline.inference.inspector import Inspector, Request
from aoi.pipeline.inference.result import Result
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError

_DIGITS = 8  # of the hash of an image's path, which keeps equal file names distinct


def saving_pictures(
    inspector: Inspector, drawings: Path | None, heat_maps: Path | None
) -> Callable[[Request], Result]:
    """`inspector.inspect`, which also writes a picture into each folder that is given.

    The result names them under `drawing` and `heat_map`. An unreadable image gets none.
    """
    if heat_maps and not inspector.draws_heat_maps:
        raise InputError("this model draws no heat maps; leave out --heat-maps")
    for folder in filter(None, (drawings, heat_maps)):
        folder.mkdir(parents=True, exist_ok=True)

    def inspect_and_save(request: Request) -> Result:
        result, image = inspector.inspect(request), str(request.image)
        stem = f"{Path(image).stem[:50]}.{files.hash_values(os.path.abspath(image))[:_DIGITS]}"
        saved = {}
        if drawings and (drawing := draw_result(image, result)) is not None:
            saved["drawing"] = _save(drawing, drawings / f"{stem}.calls.jpg")
        if heat_maps and result.score is not None:
            picture = cv2.cvtColor(inspector.heat_map(image), cv2.COLOR_RGB2BGR)
            saved["heat_map"] = _save(picture, heat_maps / f"{stem}.heat.png")
        return replace(result, extras={**result.extras, **saved})

    return inspect_and_save


def _save(bgr: np.ndarray, path: Path) -> str:
    with files.atomic(path) as scratch:
        scratch.write_bytes(cv2.imencode(path.suffix, bgr)[1])
    return str(path)

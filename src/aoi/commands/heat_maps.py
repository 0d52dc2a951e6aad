"""`aoi inspect --heat-maps`: saves a picture of where each part differs from the golden one."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2

from aoi.pipeline.inference.inspector import Inspector, Request
from aoi.pipeline.inference.result import Result
from aoi.pipeline.system import files
from aoi.pipeline.system.errors import InputError

_DIGITS = 8  # of the hash of a photo's path, which tells photos of one name apart


def saving_heat_maps(inspector: Inspector, folder: Path) -> Callable[[Request], Result]:
    """`inspector.inspect`, which also writes a PNG into `folder` and names it under `heat_map`."""
    if not inspector.draws_heat_maps:
        raise InputError("this model draws no heat maps; leave out --heat-maps")
    folder.mkdir(parents=True, exist_ok=True)

    def inspect_and_save(request: Request) -> Result:
        result, image = inspector.inspect(request), str(request.image)
        if result.score is None:  # it could not be read
            return result
        mark = files.hash_values(os.path.abspath(image))[:_DIGITS]
        path = folder / f"{Path(image).stem[:50]}.{mark}.heat.png"
        picture = cv2.cvtColor(inspector.heat_map(image), cv2.COLOR_RGB2BGR)
        with files.atomic(path) as scratch:
            scratch.write_bytes(cv2.imencode(".png", picture)[1])
        return replace(result, extras={**result.extras, "heat_map": str(path)})

    return inspect_and_save

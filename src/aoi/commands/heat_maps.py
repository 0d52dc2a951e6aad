"""`aoi inspect --heat-maps`: saves a picture of where each part differs from the golden one."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import cv2

from aoi import Model, Result
from aoi.pipeline import files
from aoi.pipeline.errors import InputError

_DIGITS = 8  # of the hash of a photo's path, which tells photos of one name apart


def saving_heat_maps(
    inspect: Callable[[str], Result], model: Model, folder: Path
) -> Callable[[str], Result]:
    """`inspect`, which also writes a PNG into `folder` and names it under `heat_map`."""
    if not model.draws_heat_maps:
        raise InputError("this model draws no heat maps; leave out --heat-maps")
    folder.mkdir(parents=True, exist_ok=True)

    def inspect_and_save(image: str) -> Result:
        result = inspect(image)
        if result.score is None:  # it could not be read
            return result
        mark = files.hash_values(os.path.abspath(image))[:_DIGITS]
        path = folder / f"{Path(image).stem[:50]}.{mark}.heat.png"
        picture = cv2.cvtColor(model.heat_map(image), cv2.COLOR_RGB2BGR)
        with files.atomic(path) as scratch:
            scratch.write_bytes(cv2.imencode(".png", picture)[1])
        return replace(result, extras={**result.extras, "heat_map": str(path)})

    return inspect_and_save

"""Gives an imported graph an image in the form that both Ultralytics and anomalib expect."""

import cv2
import numpy as np

from aoi.pipeline.imported.onnx_file import OnnxFile
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.schema.rows import JsonObject

GRAPH = "imported"  # its name in the model folder


def input_settings(file: OnnxFile) -> JsonObject:
    """What `run_on` needs to know of the file, for the settings in model.json."""
    return {"input": file.input_name, "dtype": file.dtype, "channels": file.channels}


def run_on(pixels: np.ndarray, sessions: Sessions, settings: JsonObject) -> list[np.ndarray]:
    """The graph's outputs for grey or BGR pixels, which it gets as RGB or grey from 0 to 1."""
    if settings["channels"] == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB if pixels.ndim == 3 else cv2.COLOR_GRAY2RGB)
    elif pixels.ndim == 3:
        pixels = cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)
    batch = cv2.dnn.blobFromImage(pixels, 1 / 255).astype(settings["dtype"], copy=False)
    return sessions[GRAPH](**{settings["input"]: batch})

"""Runs a model that anomalib 2 has exported. Its graph resizes and normalises the image itself."""

import cv2
import numpy as np

from aoi.pipeline.imported.feeding import input_settings, run_on
from aoi.pipeline.imported.onnx_file import OnnxFile
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.params import DEFECTIVE
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tiles.windows import Planes

_SCORE, _MAP = "pred_score", "anomaly_map"  # the names of its outputs
_TRIAL_SIZE = 256, 256  # for a graph that takes any size


def is_from_anomalib(file: OnnxFile) -> bool:
    """Whether the file has anomalib's output for a score. anomalib writes no metadata."""
    return _SCORE in file.outputs


def anomalib_settings(file: OnnxFile, classes: list[str]) -> JsonObject:
    """The settings of `AnomalibRunner`. Raises InputError if the dataset has kinds of object."""
    if classes != [DEFECTIVE]:
        raise InputError("is anomalib's, which names no classes; use it with the task anomalies")
    score = file.try_on_noise(file.size or _TRIAL_SIZE)[file.outputs.index(_SCORE)]
    if score.size != 1:
        raise InputError(f"gives {score.size} scores for one image")
    return input_settings(file) | {
        "size": file.size and list(file.size),
        "outputs": file.outputs,
        # anomalib clamps its scores to this range, unless it was exported without validation.
        "is_normalised": bool(0 <= score.item() <= 1),
    }


class AnomalibRunner:
    """Gives one detection: anomalib's score for the image, around the peak of its anomaly map."""

    def __init__(self, sessions: Sessions, manifest: ModelManifest) -> None:
        self._sessions, self._settings = sessions, manifest.settings

    def detect(self, planes: Planes) -> Detections:
        """The score is anomalib's own. One that it has not normalised is squeezed into 0 to 1."""
        pixels, settings = planes[0], self._settings
        frame = np.tile(pixels.shape[1::-1], 2)
        if size := settings["size"]:
            is_shrunk = pixels.shape[1] > size[0]
            method = cv2.INTER_AREA if is_shrunk else cv2.INTER_LINEAR
            pixels = cv2.resize(pixels, size, interpolation=method)
        outputs = dict(zip(settings["outputs"], run_on(pixels, self._sessions, settings)))
        score = float(outputs[_SCORE].item())
        if not settings["is_normalised"]:
            score = 0.5 + score / (1 + abs(score)) / 2
        box = _peak_box(outputs[_MAP].squeeze()) if _MAP in outputs else np.array([0, 0, 1, 1])
        return Detections.single(box * frame, min(max(score, 0), 1))


def _peak_box(scores: np.ndarray) -> np.ndarray:
    """The corners, from 0 to 1, of the peak: the region that is over halfway from the median."""
    is_high = scores >= (np.median(scores) + scores.max()) / 2
    _, regions, stats, _ = cv2.connectedComponentsWithStats(is_high.view(np.uint8))
    x, y, width, height = stats[regions.flat[scores.argmax()], :4]
    return np.array([x, y, x + width, y + height]) / np.tile(scores.shape[::-1], 2)

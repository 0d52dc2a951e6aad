"""Runs a YOLO detector that Ultralytics has exported, with or without its own NMS."""

from ast import literal_eval
from datetime import datetime

import cv2
import numpy as np

from aoi.pipeline.geometry.tile_grid import tile_grid
from aoi.pipeline.imported.feeding import input_settings, run_on
from aoi.pipeline.imported.onnx_file import OnnxFile
from aoi.pipeline.inference.detections import MIN_SCORE, Detections, merge_tiles
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.schema.params import AnnotateParams, GridParams
from aoi.pipeline.schema.rows import JsonObject
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tiles.windows import Planes

# These three are the defaults of Ultralytics' own predictor.
_PADDING = 114  # grey level
_NMS_IOU = 0.7
_MOST_BOXES = 300  # in a tile


def is_from_ultralytics(file: OnnxFile) -> bool:
    """Whether the file's metadata names Ultralytics as its author."""
    return file.metadata.get("author") == "Ultralytics"


def export_day(file: OnnxFile) -> str | None:
    """The ISO date on which the file says that it was exported."""
    try:
        return datetime.fromisoformat(file.metadata["date"]).date().isoformat()
    except (KeyError, ValueError):
        return None


def detector_settings(file: OnnxFile, annotate: AnnotateParams) -> JsonObject:
    """The settings of `YoloRunner`. Raises InputError for a model of any other kind."""
    metadata = file.metadata
    if (task := metadata.get("task")) != "detect":
        raise InputError(f"is a model for the task {task}, and only `detect` is understood")
    if "rtdetr" in f"{metadata.get('head')} {metadata.get('description')}".lower().replace("-", ""):
        raise InputError("is an RT-DETR, and only YOLO detectors are understood")
    try:
        numbered = literal_eval(metadata["names"])
        names = [str(numbered[number]) for number in range(len(numbered))]
        height, width = map(int, literal_eval(metadata["imgsz"]))
    except (KeyError, ValueError, SyntaxError, TypeError):
        raise InputError("does not state its classes and its size; export it again") from None
    size = file.size or (width, height)
    shapes = [output.shape for output in file.try_on_noise(size)]
    is_one_table = len(shapes) == 1 and len(shapes[0]) == 3
    # After NMS each row is x1, y1, x2, y2, score, class. Before it, each column is a candidate.
    has_nms = is_one_table and shapes[0][2] == 6
    if not has_nms and not (is_one_table and shapes[0][1] == 4 + len(names)):
        raise InputError(f"has outputs of the shapes {shapes}, which no YOLO detector gives")
    classes = _dataset_classes(names, annotate)
    return input_settings(file) | {"size": list(size), "has_nms": has_nms, "classes": classes}


def _dataset_classes(names: list[str], annotate: AnnotateParams) -> list[int]:
    """For each of the file's classes, its index among the dataset's; -1 if it is to be ignored."""
    from aoi.pipeline.annotations.placing import class_namer

    found = list(map(class_namer(annotate, open_classes=False), names))
    if unknown := [name for name, known in zip(names, found) if known is None]:
        raise InputError(
            f"has classes that the dataset lacks: {', '.join(unknown)}. Map each to one of "
            f"{', '.join(annotate.classes)} in annotate.aliases, or list it in annotate.ignore"
        )
    if not any(found):
        raise InputError("has no class that annotate.ignore does not list")
    return [annotate.classes.index(name) if name else -1 for name in found]


class YoloRunner:
    """Detects in each tile of the dataset's grid, or in the whole image if it has no grid.

    Of a scan and its template, the detector sees the scan alone.
    """

    def __init__(self, sessions: Sessions, manifest: ModelManifest) -> None:
        self._sessions, self._settings, self._tiling = sessions, manifest.settings, manifest.tile
        self._classes = np.array(manifest.settings["classes"])
        self._one_hot = np.eye(len(manifest.classes))

    def detect(self, planes: Planes) -> Detections:
        """The boxes in the first of `planes`, with the scores that Ultralytics gives them."""
        pixels = planes[0]
        if not isinstance(self._tiling, GridParams):
            return self._detect_in(pixels)
        grid = tile_grid(pixels.shape[1::-1], self._tiling.size, self._tiling.overlap)
        found = [self._detect_in(pixels[y1:y2, x1:x2]) for x1, y1, x2, y2 in grid.tolist()]
        return merge_tiles(grid, found)

    def _detect_in(self, pixels: np.ndarray) -> Detections:
        framed, scale, corner = _letterbox(pixels, np.array(self._settings["size"]))
        rows = run_on(framed, self._sessions, self._settings)[0][0].astype(float)
        rows = rows if self._settings["has_nms"] else _after_nms(rows.T)
        boxes = (rows[:, :4] - np.tile(corner, 2)) / np.tile(scale, 2)
        boxes = np.clip(boxes, 0, np.tile(pixels.shape[1::-1], 2))
        scores, classes = rows[:, 4], self._classes[rows[:, 5].astype(int)]
        kept = (scores >= MIN_SCORE) & (classes >= 0) & (boxes[:, :2] < boxes[:, 2:]).all(1)
        return Detections(boxes[kept], scores[kept], self._one_hot[classes[kept]])


def _letterbox(pixels: np.ndarray, size: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Scale `pixels` to fit `size`, and centre them. Also gives their scale and corner, as x, y."""
    given = np.array(pixels.shape[1::-1])
    scaled = np.maximum(np.round(given * (size / given).min()), 1).astype(int)
    corner = (size - scaled) // 2
    (left, top), (right, bottom) = corner.tolist(), (size - scaled - corner).tolist()
    resized = cv2.resize(pixels, scaled.tolist())
    framed = cv2.copyMakeBorder(
        resized, top, bottom, left, right, cv2.BORDER_CONSTANT, value=(_PADDING,) * 3
    )
    return framed, scaled / given, corner


def _after_nms(candidates: np.ndarray) -> np.ndarray:
    """From rows of centre, size and each class's score, to rows of corners, score and class."""
    candidates = candidates[candidates[:, 4:].max(1) >= MIN_SCORE]
    scores, classes = candidates[:, 4:].max(1), candidates[:, 4:].argmax(1)
    corners, sizes = candidates[:, :2] - candidates[:, 2:4] / 2, candidates[:, 2:4]
    kept = cv2.dnn.NMSBoxesBatched(np.hstack([corners, sizes]), scores, classes, 0, _NMS_IOU)
    rows = np.column_stack([corners, corners + sizes, scores, classes])
    return rows[np.array(kept, int)[:_MOST_BOXES]]

"""Inspects a photo: finds the part, checks how it lies, and maps where it differs."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
from pydantic import TypeAdapter

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.heat_maps import HeatMap
from aoi.pipeline.inference.runner import Session, Sessions
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.tasks.anomalies.framing import Framer, at_size
from aoi.pipeline.tasks.anomalies.golden import CELL, Golden
from aoi.pipeline.tasks.anomalies.models.patch_knn.memory import (
    Bank,
    Memory,
    features_of,
    project,
    score_of,
)
from aoi.pipeline.tasks.anomalies.params import MISPLACED, NO_PART
from aoi.pipeline.tasks.anomalies.pose_limits import Habit
from aoi.pipeline.tasks.anomalies.registration import Pyramid
from aoi.pipeline.tiles.windows import Planes

# All set by hand.
ABSENT = 0.6  # share of the usual correlation with the golden picture, below which it is no match
_DOUBTFUL = 0.85  # and below which every turn is tried, and not only those of the line
_MOST_BOXES = 12
_EXTENT = 0.6  # share of a peak's heat down to which its box reaches
_WARM = 1.0  # the heat from which a peak other than the highest is a prediction


@dataclass(frozen=True)
class Settings:
    """The model's `settings` in model.json."""

    photo_size: list[int]  # width and height
    scale: float  # pixels of such a photo for each of the golden picture
    correlation: float  # of a usual good part with the golden picture
    habit: Habit


class _Sight(NamedTuple):
    heat: np.ndarray  # (rows, columns)
    affine: np.ndarray  # from the golden picture's pixels to the photo's
    objection: str | None  # NO_PART or MISPLACED


class PlaceInspector:
    """The model at work, made from its parts."""

    def __init__(self, network: Session, memory: Memory, settings: Settings) -> None:
        self._network, self._settings = network, settings
        self._bank, self._memory = Bank(memory.bank), memory._replace(bank=np.empty(0))
        self._framer = Framer(Golden(memory.golden, memory.mat, settings.scale))
        self._turns = settings.habit.turns_to_try

    def detect(self, planes: Planes) -> Detections:
        """A box for each hot spot, and one with the score 1 if the part is absent or misplaced."""
        sight, size = self._look(planes[0]), np.array(planes[0].shape[1::-1])
        if sight.objection == NO_PART:
            return _objection(np.array([0, 0, *size]), NO_PART)
        cells, heats = _hot_spots(sight.heat)
        whole = np.array([[0, 0, *sight.heat.shape[::-1]]])
        whole, boxes = (_in_photo(CELL * own, sight.affine, size) for own in (whole, cells))
        found = Detections(boxes, score_of(heats), np.ones((len(heats), 1)))
        if sight.objection:
            return Detections.joined([_objection(whole[0], sight.objection), found])
        return found

    def heat_map(self, planes: Planes) -> HeatMap:
        """The score of each place of the part, with the golden picture."""
        sight, golden = self._look(planes[0]), self._memory.golden
        heat = cv2.resize(sight.heat, golden.shape[1::-1], interpolation=cv2.INTER_CUBIC)
        return HeatMap(score_of(heat), golden, sight.affine)

    def _look(self, pixels: np.ndarray) -> _Sight:
        settings, memory = self._settings, self._memory
        photo = Pyramid(at_size(pixels, settings.photo_size))
        cutout = self._framer.cut(photo, self._turns)
        if cutout.pose.correlation < _DOUBTFUL * settings.correlation:
            cutout = max(cutout, self._framer.cut(photo), key=lambda own: own.pose.correlation)
        objection = None if settings.habit.allows(cutout.placement) else MISPLACED
        if cutout.pose.correlation < ABSENT * settings.correlation:
            objection = NO_PART
        features = project(features_of(self._network, cutout.pixels), memory.projection)
        heat = (self._bank.distances(features) - memory.usual) * memory.gain
        return _Sight(heat, cutout.pose.affine * pixels.shape[1] / photo.size[0], objection)


def load(sessions: Sessions, manifest: ModelManifest) -> PlaceInspector:
    """The model in a model folder."""
    settings = TypeAdapter(Settings).validate_python(manifest.settings)
    return PlaceInspector(sessions["features"], Memory(*sessions["memory"]()), settings)


def _objection(box: np.ndarray, name: str) -> Detections:
    return Detections(
        box[None].astype(float), np.ones(1), np.ones((1, 1)), np.array([name], object)
    )


def _hot_spots(heat: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The boxes around the peaks of a map, (n, 4) in cells, and their heats, the hottest first."""
    free = heat >= cv2.dilate(heat, np.ones((3, 3)))
    boxes: list[tuple[int, int, int, int]] = []
    heats, taken = [], np.zeros(heat.shape, bool)
    while free.any() and len(boxes) < _MOST_BOXES:
        peak = np.unravel_index(np.where(free, heat, -np.inf).argmax(), heat.shape)
        if boxes and heat[peak] < _WARM:
            break
        warm = ~taken & (heat >= min(heat[peak], _EXTENT * heat[peak]))
        regions = cv2.connectedComponents(warm.astype(np.uint8))[1]
        spot = regions == regions[peak]
        x, y, width, height = cv2.boundingRect(spot.astype(np.uint8))
        boxes.append((x, y, x + width, y + height))
        heats.append(heat[peak])
        taken |= spot
        free &= ~spot
    return np.array(boxes), np.array(heats, float)


def _in_photo(boxes: np.ndarray, affine: np.ndarray, size: np.ndarray) -> np.ndarray:
    """The upright boxes around `boxes` when mapped. Each keeps a piece within the photo."""
    centres = geometry.centres(boxes) @ affine[:, :2].T + affine[:, 2]
    return geometry.around(centres.clip(0, size), geometry.sizes(boxes) @ np.abs(affine[:, :2]).T)

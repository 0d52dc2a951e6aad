"""Inspects a photo: frames the part, and maps where it differs from good ones."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
from pydantic import TypeAdapter

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.inference.detections import Detections
from aoi.pipeline.inference.heat_maps import HeatMap
from aoi.pipeline.inference.runner import Sessions
from aoi.pipeline.schema.model_manifest import ModelManifest
from aoi.pipeline.system.blas import single_threaded_blas
from aoi.pipeline.tasks.anomalies.framing import FramedPart, PartFraming, Registration, WholeFraming
from aoi.pipeline.tasks.anomalies.models.patch_knn.comparison import (
    Comparer,
    HeatScale,
    Memory,
    score_of,
)
from aoi.pipeline.tasks.anomalies.models.patch_knn.features import Grid, describe
from aoi.pipeline.tasks.anomalies.models.patch_knn.first_format import FirstFormat
from aoi.pipeline.tasks.anomalies.params import NO_PART
from aoi.pipeline.tasks.anomalies.photo_kind import PhotoKind
from aoi.pipeline.tiles.windows import Planes

# All set by hand.
_MOST_BOXES = 12
_EXTENT = 0.6  # share of a peak's heat down to which its box reaches
_WARM = 1.0  # the heat from which a peak other than the highest is a prediction


@dataclass(frozen=True)
class Settings:
    """The model's `settings` in model.json."""

    grid: Grid
    photos: PhotoKind
    framing: Registration | WholeFraming

    def framer(self, golden: np.ndarray, mat: np.ndarray) -> Callable[[np.ndarray], FramedPart]:
        """What frames each photo, given the golden picture and its mat."""
        if isinstance(self.framing, Registration):
            return PartFraming(golden, mat, self.framing)
        return self.framing


@dataclass(frozen=True)
class PlaceInspector:
    """The model at work. `heat_of` maps a frame's pixels to the heat of its cells."""

    framing: Callable[[np.ndarray], FramedPart]
    heat_of: Callable[[np.ndarray], np.ndarray]
    golden: np.ndarray

    def detect(self, planes: Planes) -> Detections:
        """A box for each hot spot, and one with the score 1 if the part is absent or misplaced."""
        frame, size = self.framing(planes[0]), np.array(planes[0].shape[1::-1])
        if frame.finding == NO_PART:
            return _finding(np.array([0, 0, *size]), NO_PART)
        heat = self.heat_of(frame.pixels)
        cells, heats = _hot_spots(heat)
        affine, whole = _stretched(frame, heat), np.array([[0, 0, *heat.shape[::-1]]])
        found = Detections(
            _in_photo(cells, affine, size), score_of(heats), np.ones((len(heats), 1))
        )
        if frame.finding:
            outline = _in_photo(whole, affine, size)[0]
            return Detections.joined([_finding(outline, frame.finding), found])
        return found

    def heat_map(self, planes: Planes) -> HeatMap:
        """The score of each place of the part, with the golden picture."""
        frame, size = self.framing(planes[0]), self.golden.shape[1::-1]
        cells = self.heat_of(frame.pixels)
        heat = np.minimum(cv2.resize(cells, size, interpolation=cv2.INTER_CUBIC), cells.max())
        return HeatMap(score_of(heat), self.golden, _stretched(frame, heat))


def load(sessions: Sessions, manifest: ModelManifest) -> PlaceInspector:
    """The model in a model folder."""
    network = sessions["features"]
    if "grid" not in manifest.settings:
        old = FirstFormat(network, *sessions["memory"]())
        found_by = TypeAdapter(Registration).validate_python(manifest.settings)
        return PlaceInspector(PartFraming(old.golden, old.mat, found_by), old.heat, old.golden)
    settings = TypeAdapter(Settings).validate_python(manifest.settings)
    grid, (golden, mat) = settings.grid, sessions["golden"]()
    comparer, scale = Comparer(Memory(*sessions["memory"]()), grid), HeatScale(*sessions["scale"]())

    def heat_of(pixels: np.ndarray) -> np.ndarray:
        with single_threaded_blas():
            return scale.heat(comparer.compare(describe(grid.fit(pixels), grid, network)))

    return PlaceInspector(settings.framer(golden, mat), heat_of, golden)


def _stretched(frame: FramedPart, over: np.ndarray) -> np.ndarray:
    """The map to the photo from an array that is stretched `over` the frame."""
    return frame.affine * [*np.divide(frame.pixels.shape[1::-1], over.shape[1::-1]), 1]


def _finding(box: np.ndarray, name: str) -> Detections:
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

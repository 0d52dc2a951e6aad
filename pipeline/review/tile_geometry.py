"""Works out the whole box in the raw image from the part of it that one tile shows."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.boxes import Box
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.review import panels
from aoi.pipeline.review.documents import DetectionDocument
from aoi.pipeline.review.image_record import ImageRecord, ShownLabel, ShownTile
from aoi.pipeline.schema.task import get_task

STILL = 0.02  # px; less is the App's rounding, not a move
_AT_RIM = 0.5  # px from a tile's edge, within which a box counts as cut by it
_OUTWARD = np.array([-1, -1, 1, 1])  # the way in which each edge moves when a box grows


@dataclass(frozen=True)
class Drawn:
    """A label as a sample has it now, with its corners in the tile's pixels."""

    label: str
    corners: np.ndarray
    panel: int
    box_id: str


class TileGeometry:
    """Converts between a sample's picture, its tile and the raw image. It changes no record."""

    def __init__(self, record: ImageRecord, tile: ShownTile) -> None:
        self._record, self._tile, self._task = record, tile, get_task(record.task)

    @cached_property
    def _warp(self) -> Warp:
        return Warp.from_bytes(self._record.warp)

    def drawn(self, detection: DetectionDocument) -> Drawn:
        """A FiftyOne label's class, panel and corners in the tile's pixels."""
        key, (width, height) = str(detection["_id"]), self._tile.size
        last = self._tile.boxes.get(key) or next(reversed(self._tile.history.get(key, [])), None)
        place = partial(panels.from_relative, detection["bounding_box"], width, height, self._task)
        corners, panel = place(last.panel if last else None)
        if last and last.panel is None and is_still(self.in_tile(corners), last.corners):
            corners = np.array(last.corners)
        # A box that jumped off its panel by over half a tile was moved to another panel.
        is_off = corners[0] >= width or corners[2] <= 0
        if last and is_off and abs(corners[0] - last.corners[0]) > width / 2:
            corners, panel = place()
        return Drawn(detection.get("label") or "", corners, panel, detection.get("box_id") or "")

    def moved(self, history: list[ShownLabel], drawn: Drawn) -> ShownLabel:
        """The label's new state after its visible part was moved or resized to `drawn`.

        `history` has its earlier states, the latest last. A return to one of them restores that
        state exactly, so an undo leaves no correction.
        """
        corners, latest_first = drawn.corners, history[::-1]
        if undone := next((s for s in latest_first if is_still(corners, s.corners)), None):
            return undone.model_copy(update={"panel": drawn.panel})
        size = geometry.sizes(corners)
        same_size = (s for s in latest_first if is_still(size, geometry.sizes(np.array(s.corners))))
        if shifted := next(same_size, None):
            extent = self._extent(shifted) + corners - shifted.corners
        else:
            extent = self._resized(history[-1], corners)
        return self.shown(history[-1].subject, drawn, extent)

    def _resized(self, shown: ShownLabel, corners: np.ndarray) -> np.ndarray:
        """The whole box after a resize. An edge beyond the tile stays until dragged into it."""
        extent, rim = self._extent(shown), np.array([0, 0, *self._tile.size])
        is_untouched = np.abs(corners - shown.corners) <= STILL
        was_cut = np.abs(shown.corners - rim) < _AT_RIM
        stays_cut = was_cut & (_OUTWARD * (corners - rim) > -_AT_RIM)
        return np.where(
            is_untouched | stays_cut & (_OUTWARD * (extent - corners) > 0), extent, corners
        )

    def _extent(self, shown: ShownLabel) -> np.ndarray:
        """The whole box in the tile's pixels."""
        if shown.extent:
            return np.array(shown.extent)
        in_template = self._warp.boxes_to_template(np.array([shown.whole.xyxy]))[0]
        return in_template - self._tile.window[:2] * 2

    def shown(self, subject: str, drawn: Drawn, extent: np.ndarray) -> ShownLabel:
        """The state to record for `drawn`, whose unclipped box in the tile's pixels is `extent`."""
        unseen = np.abs(self.in_tile(extent) - self.in_tile(drawn.corners)).max()
        return ShownLabel(
            subject=subject,
            label=drawn.label,
            corners=drawn.corners.tolist(),
            whole=self._to_raw(drawn.label, extent),
            extent=extent.tolist(),
            panel=drawn.panel,
            is_outdated=bool(unseen > _AT_RIM),
        )

    def in_tile(self, corners: np.ndarray) -> np.ndarray:
        """The part of a box that lies in the tile."""
        return np.clip(corners, 0, self._tile.size * 2)

    def _to_raw(self, label: str, corners: np.ndarray) -> Box:
        in_template = geometry.shifted(corners, *self._tile.window[:2])
        raw = self._warp.boxes_to_scan(in_template[None])[0]
        x1, y1, x2, y2 = np.clip(raw, 0, self._record.size * 2).round(2).tolist()
        return Box(label, x1, y1, x2, y2)


def is_still(a: np.ndarray, b: np.ndarray | list[float]) -> bool:
    """Whether two lists of pixel values differ only by rounding."""
    return bool(np.abs(a - b).max() <= STILL)

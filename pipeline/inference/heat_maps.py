"""Heat maps: a model's anomaly scores over a part, drawn beside the golden image."""

from typing import NamedTuple, Protocol, runtime_checkable

import cv2
import numpy as np

from aoi.pipeline.tiles.windows import Planes

_ONSET = 0.6  # a pixel is tinted once its odds, s / (1 - s), exceed this share of the threshold's
_YELLOW, _RED = (0, 230, 255), (0, 0, 255)  # BGR
_OPACITY = 0.55
_GAP, _GREY = 6, 150  # px between two panels; the grey level of gaps and of padding


class HeatMap(NamedTuple):
    """`scores`, from 0 to 1, and the BGR picture `golden` have one size.

    `affine`, (2, 3), maps their pixels to those of the photo.
    """

    scores: np.ndarray
    golden: np.ndarray
    affine: np.ndarray

    def of_part(self, photo: np.ndarray, threshold: float) -> np.ndarray:
        """The three `panels`, side by side in one BGR picture."""
        return side_by_side(self.panels(photo, threshold), _GAP)

    def panels(self, photo: np.ndarray, threshold: float) -> list[np.ndarray]:
        """The part's crop from the photo, that crop tinted by `scores`, and the golden image.

        All three have the part's rotation in the photo, and the resolution of `scores`.
        """
        height, width = self.scores.shape
        scale = abs(np.linalg.det(self.affine[:, :2])) ** -0.5
        corners = np.array([[x, y, 1] for x in (0, width - 1) for y in (0, height - 1)])
        placed = corners @ self.affine.T * scale
        size = (np.ptp(placed, axis=0).round() + 1).astype(int).tolist()
        to_panel = np.column_stack([scale * np.eye(2), -placed.min(0)])
        part = cv2.warpAffine(photo, to_panel, size, borderValue=(_GREY,) * 3)
        on_panel = self._replace(affine=to_panel @ np.vstack([self.affine, [0, 0, 1]]))
        return [part, *on_panel.on_photo(part, threshold)]

    def on_photo(self, photo: np.ndarray, threshold: float) -> list[np.ndarray]:
        """The photo tinted by `scores`, and the golden image warped onto the part in the photo."""
        size = photo.shape[1::-1]
        scores = cv2.warpAffine(self.scores, self.affine, size)
        golden = cv2.warpAffine(self.golden, self.affine, size, borderValue=(_GREY,) * 3)
        return [_tinted(photo, scores, threshold), golden]


@runtime_checkable
class MapsHeat(Protocol):
    """A runner that can show where a part differs."""

    def heat_map(self, planes: Planes) -> HeatMap:
        """The anomaly score of each pixel of the part in one photo."""


def side_by_side(panels: Planes, gap: int) -> np.ndarray:
    """BGR pictures of one height as one picture, `gap` px apart."""
    grey = np.full((len(panels[0]), gap, 3), _GREY, np.uint8)
    return np.hstack([piece for panel in panels for piece in (grey, panel)][1:])


def _tinted(pixels: np.ndarray, scores: np.ndarray, threshold: float) -> np.ndarray:
    """`pixels` tinted yellow where `scores` near the threshold, and red where they reach it."""
    level = scores / np.maximum(1 - scores, 1e-6) * (1 - threshold) / max(threshold, 1e-6)
    warm = level > _ONSET
    warm_level = level[warm][:, None]
    cover = _OPACITY * np.minimum((warm_level - _ONSET) / (1 - _ONSET), 1)
    tinted = pixels.copy()
    tinted[warm] = pixels[warm] * (1 - cover) + np.where(warm_level < 1, _YELLOW, _RED) * cover
    return tinted

"""Cuts the part out of a photo, registered to the golden picture, as bright, and dusted."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from aoi.pipeline.geometry.affine import scale_of
from aoi.pipeline.tasks.anomalies.dust import Duster
from aoi.pipeline.tasks.anomalies.golden import Golden
from aoi.pipeline.tasks.anomalies.pose_limits import Placement
from aoi.pipeline.tasks.anomalies.registration import EVERY_TURN, Locator, Pose, Pyramid

_MOST_GAIN = 1.5  # by which exposure is corrected, either way; any more is a fault of the light
_SAME_SHAPE = 0.01  # by which the ratios of the sides may differ


class Cutout(NamedTuple):
    """The part in BGR, of the golden picture's size, and where in the photo it was."""

    pixels: np.ndarray
    pose: Pose
    placement: Placement


def at_size(photo: np.ndarray, size: Sequence[int]) -> np.ndarray:
    """A photo of the same shape as `size` (width, height) is resized to it; another is kept."""
    across, down = np.divide(size, photo.shape[1::-1])
    if across == 1 or abs(across / down - 1) > _SAME_SHAPE:
        return photo
    method = cv2.INTER_AREA if across < 1 else cv2.INTER_CUBIC
    return cv2.resize(photo, tuple(size), interpolation=method)


class Framer:
    """Makes the cutouts of one product."""

    def __init__(self, golden: Golden) -> None:
        self._golden, self._locator = golden, Locator(golden.pixels, golden.scale)
        self._duster = Duster(golden)
        self._size = np.array(golden.mat.shape[::-1])
        self._part = (~golden.mat).astype(np.uint8)

    def cut(self, photo: Pyramid, turns: Sequence[float] = EVERY_TURN) -> Cutout:
        """Find the part near one of `turns`. What the photo does not show is the golden's."""
        golden, pose = self._golden, self._locator.find(photo, turns)
        pixels, seen = photo.view(pose.affine, self._size), self._within(photo, pose)
        lit = self._part & seen
        wanted, found = (sum(cv2.mean(picture, lit)) for picture in (golden.pixels, pixels))
        gain = np.clip(wanted / max(found, 1), 1 / _MOST_GAIN, _MOST_GAIN)
        pixels = cv2.copyTo(cv2.convertScaleAbs(pixels, alpha=gain), seen, golden.pixels.copy())
        offset = pose.affine @ [*self._size / 2, 1] - photo.size / 2
        x, y = (offset / (golden.scale * np.sqrt(self._size.prod()))).tolist()
        unseen = 1 - cv2.countNonZero(lit) / cv2.countNonZero(self._part)
        placement = Placement(x, y, scale_of(pose.affine) / golden.scale, pose.turn, unseen)
        return Cutout(self._duster.wipe(pixels), pose, placement)

    def _within(self, photo: Pyramid, pose: Pose) -> np.ndarray:
        """1 for the golden picture's pixels that lie within the photo."""
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * (photo.size - 1)
        outline = cv2.transform(corners[None].astype(float), cv2.invertAffineTransform(pose.affine))
        return cv2.fillConvexPoly(np.zeros_like(self._part), outline.round().astype(np.int32), 1)

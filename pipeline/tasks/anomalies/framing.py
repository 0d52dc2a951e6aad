"""Decides what of a photo the model sees: a rigid part, registered and cut out, or all of it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import cv2
import numpy as np

from aoi.pipeline.geometry.affine import scale_of
from aoi.pipeline.tasks.anomalies.dust import Duster
from aoi.pipeline.tasks.anomalies.golden import Golden
from aoi.pipeline.tasks.anomalies.params import MISPLACED, NO_PART
from aoi.pipeline.tasks.anomalies.pose_limits import Placement, PoseLimits
from aoi.pipeline.tasks.anomalies.registration import (
    EVERY_TURN,
    Locator,
    Pose,
    Pyramid,
    edge_strength,
)

# All set by hand.
ABSENT = 0.6  # share of the usual correlation with the golden picture, below which it is no match
_DOUBTFUL = 0.85  # and below which every turn is tried, and not only those of the line
_LOOK_SIDE = 392  # px; as fine as the network sees by default, so that blur shows
_LOOK_SLACK = 0.6, 0.04, 0.04, 0.04  # so edges may fade to about half, and the tint may drift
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


def overall_look(photo: np.ndarray) -> np.ndarray:
    """The log of a BGR photo's root mean square gradient, and each channel's share of its light."""
    small = Pyramid(photo).shrunk(max(1, np.sqrt(photo[..., 0].size) / _LOOK_SIDE))
    grey, light = cv2.cvtColor(small, cv2.COLOR_BGR2GRAY), np.add(cv2.mean(small)[:3], 1)
    edges = np.sqrt(np.square(edge_strength(grey)).mean())
    return np.r_[np.log(edges + 0.01), light / light.sum()]


class Framer:
    """Cuts out one product, with its exposure matched and the dust on the mat removed."""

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


class FramedPart(NamedTuple):
    """What the model sees of a photo."""

    pixels: np.ndarray
    affine: np.ndarray  # from those pixels to the photo's
    finding: str | None  # NO_PART or MISPLACED


@dataclass(frozen=True)
class Registration:
    """How a rigid part is found, as model.json has it."""

    photo_size: list[int]  # width and height
    scale: float  # pixels of such a photo for each of the golden picture
    correlation: float  # of a usual good part with the golden picture
    habit: PoseLimits


class PartFraming:
    """Cuts out a rigid part, and checks that it is there and lies as good ones did."""

    def __init__(self, pixels: np.ndarray, mat: np.ndarray, registration: Registration) -> None:
        self._framer = Framer(Golden(pixels, mat, registration.scale))
        self._learnt, self._turns = registration, registration.habit.turns_to_try

    def __call__(self, pixels: np.ndarray) -> FramedPart:
        photo, usual = Pyramid(at_size(pixels, self._learnt.photo_size)), self._learnt.correlation
        cutout = self._framer.cut(photo, self._turns)
        if cutout.pose.correlation < _DOUBTFUL * usual:
            cutout = max(cutout, self._framer.cut(photo), key=lambda own: own.pose.correlation)
        finding = None if self._learnt.habit.allows(cutout.placement) else MISPLACED
        if cutout.pose.correlation < ABSENT * usual:
            finding = NO_PART
        return FramedPart(
            cutout.pixels, cutout.pose.affine * pixels.shape[1] / photo.size[0], finding
        )


@dataclass(frozen=True)
class WholeFraming:
    """Takes the photo as it is, unless it is blank, blurred or all of another colour.

    DINOv2's features change too little with those. `low` and `high` bound `overall_look`.
    """

    low: list[float]
    high: list[float]

    @classmethod
    def of(cls, looks: Sequence[np.ndarray]) -> Self:
        """The range of the good photos' `looks`, with room for those not yet seen."""
        room = np.ptp(looks, axis=0) / 2 + _LOOK_SLACK
        low, high = np.min(looks, 0) - room, np.max(looks, 0) + room
        high[0] = np.log(255)  # a fault may add any number of edges
        return cls(low.tolist(), high.tolist())

    def __call__(self, pixels: np.ndarray) -> FramedPart:
        look = overall_look(pixels)
        is_usual = ((look >= self.low) & (look <= self.high)).all()
        return FramedPart(pixels, np.eye(2, 3), None if is_usual else NO_PART)

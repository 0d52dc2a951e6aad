"""All that depends on the good boards alone, and so is computed once."""

import math
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.blur import added_variance
from aoi.pipeline.images.kernels import square
from aoi.pipeline.inference.result import Detection
from aoi.pipeline.system.errors import InputError
from aoi.pipeline.tasks.components.comparison.lighting import matched_lighting
from aoi.pipeline.tasks.components.comparison.registration import (
    BoardLocator,
    BoardPose,
    mask_of,
    pyramid,
)
from aoi.pipeline.tasks.components.comparison.variation import ENOUGH_BOARDS, Variation, brightest
from aoi.pipeline.tasks.components.presence import PartLooks

# Set on the train and val designs of FICS-PCB. Lengths are in px of the working picture.
_SMALL_PART = 7.5  # the photo is halved while its small parts stay this wide
_SMOOTHING = 0.8
_MOST_BLUR = 1.5, 1.1, 0.8  # beyond the good board's, if the photo is halved 0, 1 or more times
_EDGE = 16  # grey levels, for an edge to belong to the board and not to its backdrop
# A bright place differs as much as an edge of this contrast does, most of all near saturation.
_CONTRAST_OF_TONE = np.interp(range(256), [0, 200, 255], [0, 40, 130]).astype(np.uint8)
_MOST_UNSEEN = 0.002  # share of the board
_FRAME = 0.04  # of the good photo: a board that fills it may leave so much of each side out


class GoodBoard:
    """A good board's BGR photo and its parts, of which there must be one at least.

    Boards are compared in a working picture, which is the good photo cut to the board and shrunk.
    `pictures` has one for each good board. `area` is a mask of the board, and `boxes` has those of
    `parts`. `guesses` are places that may hold further parts.
    """

    def __init__(
        self, photo: np.ndarray, parts: Sequence[Detection], guesses: Sequence[Detection] = ()
    ) -> None:
        self.parts, self.guesses = parts, guesses
        boxes = np.array([part.box for part in (*parts, *guesses)], float)
        widths = geometry.sizes(boxes[: len(parts)]).min(1)
        levels = pyramid(photo)
        level = int(np.clip(math.log2(np.quantile(widths, 0.1) / _SMALL_PART), 0, len(levels) - 1))
        boxes, pixels = boxes / 2**level, levels[level]
        self.small_part = float(np.quantile(widths, 0.25)) / 2**level  # a width
        area = _board_area(pixels, boxes[: len(parts)], self.small_part)
        needed = mask_of(
            np.array([[_FRAME] * 2 + [1 - _FRAME] * 2]) * (area.shape[::-1] * 2), area.shape
        )
        needed = (needed & area) | mask_of(boxes[: len(parts)], area.shape)
        x, y, width, height = cv2.boundingRect(cv2.dilate(area, square(41)))
        pixels, self.area, self._needed = (
            np.ascontiguousarray(each[y : y + height, x : x + width])
            for each in (pixels, area, needed)
        )
        boxes = np.clip(geometry.shifted(boxes, -x, -y), 0, [width, height] * 2)
        self._factor, self._corner, self._size = 2**level, (x, y), photo.shape[1::-1]
        self.boxes, self.guessed_boxes = boxes[: len(parts)], boxes[len(parts) :]
        self._most_blur = _MOST_BLUR[min(level, 2)]
        self._locator, self._sharp = BoardLocator(pixels, self.area), pixels
        self.pictures = [cv2.GaussianBlur(pixels, (0, 0), _SMOOTHING)]
        first = self.pictures[0]
        edges = brightest(cv2.morphologyEx(first, cv2.MORPH_GRADIENT, square(5)))
        self.contrast = cv2.add(edges, cv2.LUT(brightest(first), _CONTRAST_OF_TONE))
        self.looks = PartLooks(first, self.boxes)

    def add(self, photo: np.ndarray) -> None:
        """Learn from a further good board what may vary. Raises InputError as `register` does."""
        self.pictures.append(self.register(photo)[0])

    @cached_property
    def variation(self) -> Variation | None:
        """None if the good boards are too few to tell."""
        if len(self.pictures) < ENOUGH_BOARDS:
            return None
        return Variation(self.pictures, self.boxes, self.small_part)

    def boxes_in_photo(self, boxes: np.ndarray) -> np.ndarray:
        """Boxes of the working picture in px of the good board's own photo."""
        return geometry.shifted(boxes, *self._corner) * self._factor

    def warp_to(self, photo: np.ndarray) -> Warp:
        """The affine map from the good board's photo to another that fits its parts best."""
        pose = self._locator.locate(pyramid(photo))
        corners = np.array([[0, 0, 1, 1], [0, 1, 1, 0]]) * np.tile(pose.size, 2)
        source = self.boxes_in_photo(corners).reshape(-1, 2) - 0.5
        target = pose.to_photo(corners.reshape(-1, 2) - 0.5)
        fitted = np.linalg.lstsq(np.column_stack([source, np.ones(4)]), target)[0]
        return Warp.rigid(self._size, fitted.T)

    def register(self, photo: np.ndarray) -> tuple[np.ndarray, np.ndarray, BoardPose, float]:
        """A photo as a working picture in the good board's light, and a mask of the board in it.

        Also its pose, and the variance in square px by which it is still the more blurred.
        Raises InputError if it shows another board, not all of this one, or is too blurred.
        """
        levels = pyramid(photo)
        pose = self._locator.locate(levels)
        pixels, seen = pose.sample(levels)
        unseen = cv2.subtract(self._needed, seen)
        centres = geometry.centres(self.boxes).astype(int).clip(0, np.subtract(pose.size, 1))
        if (
            cv2.countNonZero(unseen) > _MOST_UNSEEN * cv2.countNonZero(self._needed)
            or unseen[centres[:, 1], centres[:, 0]].any()
        ):
            raise InputError("does not show the whole board; check where it lies")
        area = self.area & cv2.erode(seen, square(7))
        pixels = matched_lighting(pixels, self._sharp, area)
        blur = added_variance(pixels, self._sharp)
        if blur > self._most_blur**2:
            softer = math.sqrt(blur) * pose.scale
            raise InputError(
                f"is blurred by {softer:.1f} px more than the good board; check the focus"
            )
        smoothing = math.sqrt(max(_SMOOTHING**2 - blur, 0.1))
        picture = cv2.GaussianBlur(pixels, (0, 0), smoothing)
        return picture, area, pose, max(blur + smoothing**2 - _SMOOTHING**2, 0)


def _board_area(pixels: np.ndarray, boxes: np.ndarray, small_part: float) -> np.ndarray:
    """The convex hull of the parts and of all edges that lie near them, or near such edges."""
    smooth = cv2.GaussianBlur(pixels, (0, 0), 1.5)
    edges = brightest(cv2.morphologyEx(smooth, cv2.MORPH_GRADIENT, square(3))) > _EDGE
    parts = mask_of(boxes, pixels.shape) > 0
    near = cv2.dilate((edges | parts).view(np.uint8), square(2 * round(1.5 * small_part) + 1))
    islands = cv2.connectedComponents(near)[1]
    board = np.isin(islands, np.unique(islands[parts])) & (edges | parts)
    outlines = cv2.findContours(board.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
    area = np.zeros(pixels.shape[:2], np.uint8)
    cv2.fillConvexPoly(area, cv2.convexHull(np.concatenate(outlines)), (255,))
    # The rim is left out, since no two boards are cut alike.
    return cv2.erode(area, square(2 * round(0.6 * small_part) + 1)) | mask_of(boxes, pixels.shape)

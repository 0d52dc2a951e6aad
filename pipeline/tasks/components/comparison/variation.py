"""What several good boards teach about how much each place may vary.

Each good board is compared with the nearest of the others, in three ways: pixel by pixel, in
thumbnails, and by the body of each part. Pixels alone would not do. They get much room on a part
that leans or glitters, and could then hide that it is gone.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from functools import reduce

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.images.kernels import square
from aoi.pipeline.tasks.components.comparison.registration import inner, window_of

WINDOW = 5  # px over which differences are averaged
ENOUGH_BOARDS = 4
_MOST_SHIFT = 0.2  # set on the train and val designs of FICS-PCB
# Set on the train photos of the assembled boards in docs/benchmarks.md.
_SPREAD_REACH = 9  # px
_THUMBNAIL_PART = 4  # px of a small part's width
_BODY_RIM = 0.25  # share of a part's width
# A limit is this many times the good boards' largest distance, and some grey levels more.
_ROOM, _THUMBNAIL_NOISE, _BODY_NOISE = 1.5, 12, 4


class Variation:
    """Learnt from the good boards' working `pictures`, whose parts lie at `boxes`.

    `small_part` is a width in px. `spread` has, around each pixel, how far a good board may be from
    the nearest of the others. It is the second largest such distance, since one board may have
    another maker's part. All of a part has the same, since a glint may fall anywhere on it.
    """

    def __init__(self, pictures: list[np.ndarray], boxes: np.ndarray, small_part: float) -> None:
        self._scale = min(_THUMBNAIL_PART / small_part, 1)
        self._bodies = []  # each part's window, and the one in which it is looked for
        for box in boxes:
            body, reach = inner(box, _BODY_RIM), math.ceil(most_shift(box, small_part))
            self._bodies.append((window_of(body), window_of(geometry.grown(body, reach))))

        largest = self.spread = np.zeros(pictures[0].shape[:2], np.uint8)
        for distance in _each_left_out(distance_to_nearest, pictures):
            near = cv2.dilate(distance, square(_SPREAD_REACH))
            for window in map(window_of, boxes):
                near[window] = np.maximum(near[window], distance[window].max(initial=0))
            self.spread = cv2.max(self.spread, cv2.min(largest, near))
            largest = cv2.max(largest, near)

        self._thumbnails = list(map(self._thumbnail, pictures))
        largest = reduce(cv2.max, _each_left_out(distance_to_nearest, self._thumbnails))
        slope = brightest(cv2.morphologyEx(self._thumbnails[0], cv2.MORPH_GRADIENT, square(3))) / 2
        # A part that moves as far as it may changes a thumbnail by about its slope.
        room = np.maximum(_ROOM * cv2.dilate(largest, square(WINDOW)), slope)
        self._thumbnail_limit = room + _THUMBNAIL_NOISE
        # A body is looked for at whole pixels, so half a pixel's shift must always be allowed.
        least = self._body_distances(cv2.blur(pictures[0], (2, 2)), pictures[:1])
        largest = reduce(np.maximum, _each_left_out(self._body_distances, pictures), least)
        self._body_limits = _ROOM * largest + _BODY_NOISE

    def excess(self, picture: np.ndarray, goods: list[np.ndarray]) -> np.ndarray:
        """For each pixel of a working picture, its thumbnail's or its body's distance.

        The limit is 1. `goods` are the good boards' pictures, as blurred as `picture` is.
        """
        small = distance_to_nearest(self._thumbnail(picture), self._thumbnails)
        excess = cv2.resize(
            (small / self._thumbnail_limit).astype(np.float32), picture.shape[1::-1]
        )
        # A thumbnail smears a change over its surroundings, which are as they were.
        excess *= distance_to_nearest(picture, goods[:1]) > _THUMBNAIL_NOISE
        by_part = self._body_distances(picture, goods) / self._body_limits
        for (body, _), value in zip(self._bodies, by_part.tolist()):
            excess[body] = np.maximum(excess[body], value)
        return excess

    def _thumbnail(self, picture: np.ndarray) -> np.ndarray:
        small = cv2.resize(picture, None, None, self._scale, self._scale, cv2.INTER_AREA)
        return cv2.blur(small, (WINDOW, WINDOW))

    def _body_distances(self, picture: np.ndarray, goods: list[np.ndarray]) -> np.ndarray:
        """For each part, the root mean square difference from the good one that fits it best."""
        squares = [
            min(cv2.matchTemplate(picture[near], good[body], cv2.TM_SQDIFF).min() for good in goods)
            / size
            if (size := picture[body].size)
            else 0
            for body, near in self._bodies
        ]
        return np.sqrt(np.maximum(squares, 0))


def most_shift(box: np.ndarray, small_part: float) -> float:
    """The px by which a sound part may move: a share of its width, and less if it is large."""
    width = geometry.sizes(box).min()
    return _MOST_SHIFT * math.sqrt(width * min(width, small_part))


def distance_to_nearest(pixels: np.ndarray, pictures: Iterable[np.ndarray]) -> np.ndarray:
    """Around each pixel, the mean difference in grey levels from the most similar of `pictures`.

    A look that lies between two of them is like neither, so an empty place cannot pass for a blend
    of a dark part and a bright one.
    """
    each = (cv2.blur(brightest(cv2.absdiff(pixels, good)), (WINDOW, WINDOW)) for good in pictures)
    return reduce(cv2.min, each)


def brightest(pixels: np.ndarray) -> np.ndarray:
    """The largest of each pixel's three channels."""
    blue, green, red = cv2.split(pixels)
    return cv2.max(cv2.max(blue, green), red)


def _each_left_out(
    distance: Callable[[np.ndarray, list[np.ndarray]], np.ndarray], pictures: list[np.ndarray]
) -> Iterator[np.ndarray]:
    for nth, picture in enumerate(pictures):
        yield distance(picture, pictures[:nth] + pictures[nth + 1 :])

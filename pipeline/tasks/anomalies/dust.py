"""Wipes specks of dust off the mat, which the features of the part's edge would otherwise see."""

import cv2
import numpy as np

from aoi.pipeline.tasks.anomalies.golden import Golden
from aoi.pipeline.tasks.anomalies.registration import edge_strength

# All set by hand. Shares are of the golden picture's side.
_FLAT = 3  # grey levels per pixel, below which the golden picture shows no edge
_RIM = 0.08  # share; how far the bare mat is followed from the mat's mask towards the part
_SPECK_SIDE = 0.028  # share; the side of a square with the largest speck's area
_SPECK_CONTRAST = 14  # grey levels
_SHRINK, _MEDIAN = 4, 5  # px; their product is the size of what counts as light and shadow


class Duster:
    """A speck is small, and has bare mat all around it. What touches the part stays."""

    def __init__(self, golden: Golden) -> None:
        side, self._golden = np.sqrt(golden.mat.size), golden.pixels
        flat = cv2.erode((edge_strength(golden.pixels) < _FLAT).astype(np.uint8), np.ones((3, 3)))
        regions = cv2.connectedComponents(flat, connectivity=4)[1]
        from_mat = cv2.distanceTransform((~golden.mat).astype(np.uint8), cv2.DIST_L2, 3)
        is_mat = np.isin(regions, regions[golden.mat & (flat > 0)])
        self._bare = golden.mat | (is_mat & (from_mat < _RIM * side))
        self._largest = (_SPECK_SIDE * side) ** 2

    def wipe(self, pixels: np.ndarray) -> np.ndarray:
        """A registered BGR picture without its specks."""
        if not self._bare.any():
            return pixels
        difference = cv2.addWeighted(pixels, 1, self._golden, -1, 128)
        coarse = cv2.medianBlur(np.ascontiguousarray(difference[::_SHRINK, ::_SHRINK]), _MEDIAN)
        light = cv2.resize(coarse, pixels.shape[1::-1])
        odd = np.maximum.reduce(cv2.split(cv2.absdiff(difference, light))) > _SPECK_CONTRAST
        _, spots, stats, _ = cv2.connectedComponentsWithStats(odd.astype(np.uint8))
        is_speck = stats[:, cv2.CC_STAT_AREA] < self._largest
        is_speck[spots[odd & ~self._bare]] = False
        specks = cv2.dilate(is_speck.astype(np.uint8)[spots], np.ones((3, 3)))
        return cv2.copyTo(cv2.addWeighted(self._golden, 1, light, 1, -128), specks, pixels.copy())

"""Finds what may be parts with no trained model: grey blobs on a coloured solder mask."""

from collections.abc import Iterator

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.images.kernels import square
from aoi.pipeline.images.raster import halve

# Set on the OrangeCrab's photos and on FICS-PCB's train designs.
_SIGMAS = 3.0, 4.2  # px, at each level of a pyramid
_SIDE_PER_SIGMA = 3.5
_MOST_PIXELS, _SMALLEST_SIDE = 4_000_000, 100
_PER_PART, _FEWEST = 3, 40


def grey_blobs(photo: np.ndarray, parts: int) -> Iterator[np.ndarray]:
    """For each size from small to large, the boxes of the plainest blobs of a BGR photo.

    A blob is a peak of the determinant of the Hessian. There are a few for each of `parts`.
    """
    factor = 1
    while photo[..., 0].size > _MOST_PIXELS:
        photo, factor = halve(photo), factor * 2
    while min(photo.shape[:2]) > _SMALLEST_SIDE:
        blue, green, red = cv2.split(photo)
        chroma = cv2.max(cv2.max(blue, green), red) - cv2.min(cv2.min(blue, green), red)
        for sigma in _SIGMAS:
            smooth = cv2.GaussianBlur(chroma.astype(np.float32), (0, 0), sigma)
            xx, yy, xy = (cv2.Sobel(smooth, -1, *order) for order in ((2, 0), (0, 2), (1, 1)))
            strength = (xx * yy - xy * xy) * (xx > 0) / (smooth + 20) ** 2
            y, x = np.nonzero((strength == cv2.dilate(strength, square(7))) & (strength > 0))
            best = np.argsort(-strength[y, x], kind="stable")[: max(_PER_PART * parts, _FEWEST)]
            centres = np.column_stack([x, y])[best] + 0.5
            yield geometry.around(centres, np.full(2, _SIDE_PER_SIGMA * sigma)) * factor
        photo, factor = halve(photo), factor * 2

"""Finds a template in a scan at any scale, by SIFT keypoints, a Hough vote and RANSAC.

On a panel the position can be a circuit off, so it is used only where nothing else finds one.
"""

import math
from dataclasses import dataclass, field

import cv2
import numpy as np

from aoi.pipeline.images.raster import Raster

# Set by hand.
OVERVIEW_PIXELS = 600_000
MIN_INLIERS = 8  # with fewer, a match may well be chance
_KEYPOINTS = 1500
_MIN_CONTRAST = 0.015  # SIFT's threshold; copper under solder mask is faint
_SCALE_TOLERANCE = 0.2  # in the logarithm, between matches that vote together
_ANGLE_TOLERANCE = 15  # degrees, likewise
_MAX_RESIDUAL = 4  # px of the scan's overview
_RANSAC_ITERATIONS = 5000
_MIN_PERSPECTIVE_INLIERS = 12


@dataclass(frozen=True)
class Keypoints:
    """An image's SIFT keypoints, found on an overview that is `factor` times smaller.

    `frames` is (n, 4): x, y and diameter in the overview's px, and the angle in degrees.
    """

    frames: np.ndarray
    descriptors: np.ndarray
    factor: float


@dataclass(frozen=True, order=True)
class KeypointMatch:
    """How many keypoints agree on one pose, and its scan px per template px.

    `points` are (2, n, 2): the (x, y) in the template and in the scan of the matches that turn and
    grow alike, some of them wrong. `tolerance` is the scan px by which a right one may be off.
    """

    inliers: int = 0
    scale: float = 1.0
    points: np.ndarray = field(default_factory=lambda: np.empty((2, 0, 2)), compare=False)
    tolerance: float = field(default=0.0, compare=False)

    def homography(self) -> np.ndarray:
        """The (3, 3) map from the template to the scan, in perspective if enough points show it."""
        source, target = self.points
        found, inliers = None, np.zeros(0)
        if len(source) >= _MIN_PERSPECTIVE_INLIERS:
            found, inliers = cv2.findHomography(source, target, cv2.USAC_ACCURATE, self.tolerance)
        if found is not None and inliers.sum() >= max(self.inliers, _MIN_PERSPECTIVE_INLIERS):
            return found
        affine = cv2.estimateAffinePartial2D(source, target, ransacReprojThreshold=self.tolerance)
        return np.vstack([affine[0], (0, 0, 1)])


def find_keypoints(image: Raster, *, inverted: bool = False) -> Keypoints:
    """Detect the strongest keypoints of an image, or of its negative."""
    factor = max(1.0, math.sqrt(image.width * image.height / OVERVIEW_PIXELS))
    small = image.shrunk(int(factor))
    size = [max(1, round(side * int(factor) / factor)) for side in small.shape[::-1]]
    small = cv2.resize(small, size, interpolation=cv2.INTER_AREA)
    small = cv2.normalize(~small if inverted else small, None, 0, 255, cv2.NORM_MINMAX)
    sift = cv2.SIFT.create(_KEYPOINTS, contrastThreshold=_MIN_CONTRAST)
    found, descriptors = sift.detectAndCompute(small, None)
    frames = np.array([(*each.pt, each.size, each.angle) for each in found]).reshape(-1, 4)
    order = np.lexsort(frames.T)  # OpenCV's own order depends on its threads
    return Keypoints(frames[order], descriptors[order] if found else frames, factor)


def match_keypoints(scan: Keypoints, template: Keypoints) -> KeypointMatch:
    """Fit a similarity transform to the mutual nearest neighbours among the descriptors."""
    if min(len(scan.frames), len(template.frames)) < 2:
        return KeypointMatch()
    # No ratio test: on a board, and more so on a panel, most keypoints have a twin.
    matches = cv2.BFMatcher(crossCheck=True).match(template.descriptors, scan.descriptors)
    source = template.frames[[match.queryIdx for match in matches]]
    target = scan.frames[[match.trainIdx for match in matches]]
    growth, turn = np.log(target[:, 2] / source[:, 2]), target[:, 3] - source[:, 3]
    agree = np.abs(growth - growth[:, None]) < _SCALE_TOLERANCE
    agree &= np.abs((turn - turn[:, None] + 180) % 360 - 180) < _ANGLE_TOLERANCE
    best = KeypointMatch()
    for _ in range(4):  # traces at right angles give a peak for each quarter turn
        peak = agree.sum(1).argmax()
        voters = agree[peak].copy()
        agree[voters] = False
        if voters.sum() <= max(best.inliers, 2):
            break
        affine, inliers = cv2.estimateAffinePartial2D(
            *(np.ascontiguousarray(frames[voters, :2]) for frames in (source, target)),
            ransacReprojThreshold=_MAX_RESIDUAL,
            maxIters=_RANSAC_ITERATIONS,
        )
        scale = 0.0 if affine is None else math.hypot(*affine[0, :2])
        if scale and abs(math.log(scale) - growth[peak]) < 2 * _SCALE_TOLERANCE:
            scale = scale * scan.factor / template.factor
            factors = np.reshape([template.factor, scan.factor], (2, 1, 1))
            points = (np.array([source[voters, :2], target[voters, :2]]) + 0.5) * factors - 0.5
            found = KeypointMatch(int(inliers.sum()), scale, points, _MAX_RESIDUAL * scan.factor)
            best = max(best, found)
    return best

"""Locates a code as Liang et al. (2019) do, by matching SIFT features to a template frame."""

import cv2
import numpy as np

from aoi.pipeline.tasks.codes.locator.strokes import Code

# Set by hand.
_MARGIN = 8  # px around the template's code: the paper's effective region
_MIN_MATCHES = 8
_LOWE_RATIO = 0.75
_RANSAC_THRESHOLD = 4  # px
_MAX_DISTORTION = 0.3  # of any entry of the linear part from the identity's


class SiftLocator:
    """Finds in other frames the `code` that is known in one uint8 grey `template` frame."""

    def __init__(self, template: np.ndarray, code: Code) -> None:
        self._sift, self._code = cv2.SIFT_create(), code
        x1, y1, x2, y2 = np.maximum(code.box + np.array([-1, -1, 1, 1]) * _MARGIN, 0).astype(int)
        mask = np.zeros_like(template)
        mask[y1:y2, x1:x2] = 1
        self._keypoints, self._descriptors = self._sift.detectAndCompute(template, mask)

    def locate(self, frame: np.ndarray) -> Code | None:
        """Match features by FLANN and Lowe's ratio test, and fit an affine map by RANSAC.

        Returns None if too few features match, or if the map is too far from a translation.
        """
        keypoints, descriptors = self._sift.detectAndCompute(frame, None)
        if min(len(keypoints), len(self._keypoints)) < _MIN_MATCHES:
            return None
        cv2.setRNGSeed(0)  # FLANN's trees are random
        pairs = cv2.FlannBasedMatcher().knnMatch(self._descriptors, descriptors, k=2)
        matches = [best for best, second in pairs if best.distance < _LOWE_RATIO * second.distance]
        if len(matches) < _MIN_MATCHES:
            return None
        template_points = np.array([self._keypoints[match.queryIdx].pt for match in matches])
        frame_points = np.array([keypoints[match.trainIdx].pt for match in matches])
        affine, inliers = cv2.estimateAffine2D(
            template_points, frame_points, ransacReprojThreshold=_RANSAC_THRESHOLD
        )
        if affine is None or inliers.sum() < _MIN_MATCHES:
            return None
        linear = affine[:, :2]
        if np.abs(linear - np.eye(2)).max() > _MAX_DISTORTION:
            return None
        along, down = self._code.axes @ linear.T
        size = self._code.size * np.linalg.norm([along, down], axis=1)
        return Code(linear @ self._code.centre + affine[:, 2], size, np.arctan2(along[1], along[0]))

"""The paper's way to locate a code: SIFT features, matched to those of a template frame."""

import cv2
import numpy as np

from aoi.pipeline.codes.strokes import Code

_MARGIN = 8  # px around the template's code: the paper's effective region
_LEAST_MATCHES = 8


class SiftLocator:
    def __init__(self, template: np.ndarray, code: Code) -> None:
        self._sift, self._code = cv2.SIFT_create(), code
        x1, y1, x2, y2 = np.maximum(code.box + np.array([-1, -1, 1, 1]) * _MARGIN, 0).astype(int)
        effective = np.zeros_like(template)
        effective[y1:y2, x1:x2] = 1
        self._points, self._descriptors = self._sift.detectAndCompute(template, effective)

    def locate(self, frame: np.ndarray) -> Code | None:
        """None if too few features match, or if the fit is one that no bottle could cause."""
        points, descriptors = self._sift.detectAndCompute(frame, None)
        if min(len(points), len(self._points)) < _LEAST_MATCHES:
            return None
        cv2.setRNGSeed(0)  # FLANN's trees are random
        pairs = cv2.FlannBasedMatcher().knnMatch(self._descriptors, descriptors, k=2)
        clear = [best for best, second in pairs if best.distance < 0.75 * second.distance]
        if len(clear) < _LEAST_MATCHES:
            return None
        ours = np.array([self._points[match.queryIdx].pt for match in clear])
        theirs = np.array([points[match.trainIdx].pt for match in clear])
        affine, inliers = cv2.estimateAffine2D(ours, theirs, ransacReprojThreshold=4)
        if affine is None or inliers.sum() < _LEAST_MATCHES:
            return None
        linear = affine[:, :2]
        if np.abs(linear - np.eye(2)).max() > 0.3:
            return None
        along, down = self._code.axes @ linear.T
        size = self._code.size * np.linalg.norm([along, down], axis=1)
        return Code(linear @ self._code.centre + affine[:, 2], size, np.arctan2(along[1], along[0]))

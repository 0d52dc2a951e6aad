"""Finds the board in a scan from small pictures of both: any turn, either hand, either polarity.

Whole pictures are correlated, not keypoints. On a panel that repeats one circuit every keypoint
has twins, but only the true place overlaps all the copies at once.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import cv2
import numpy as np

_SEARCH_SIDE = 112
_POLISH_SIDE = 384
_SCALES = (1.0, 0.965, 1.036)
_ANGLE_BINS = 360
_FINALISTS = 5
_CONTENDER = 0.6  # of the best score


@dataclass(frozen=True)
class Pose:
    """`affine` maps the template's overview to the scan's. `score` is a correlation, 0 to 1."""

    affine: np.ndarray
    score: float
    negative: bool

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.affine[:, :2]) < 0)


def find_poses(scan: np.ndarray, template: np.ndarray, *, thorough: bool = False) -> list[Pose]:
    """The likeliest poses, best first, of overviews that have the same scale to within 5%.

    Turns come from the pictures' spectra; `thorough` tries all of them instead.
    """
    search, polish = (_Pair(scan, template, side) for side in (_SEARCH_SIDE, _POLISH_SIDE))
    poses = [
        search.place(_linear(angle, scale, mirrored))
        for mirrored in (False, True)
        for angle in (np.arange(0, 360, 2.0) if thorough else polish.likely_angles(mirrored))
        for scale in _SCALES
    ]
    finalists = [search.refine(pose) for pose in _distinct(poses)[:_FINALISTS]]
    # Polishing is the slow part. One that is far behind gets its chance in the thorough round.
    least = 0 if thorough else _CONTENDER * max(pose.score for pose in finalists)
    return _distinct(polish.finish(pose) for pose in finalists if pose.score >= least)


def rescaled(affine: np.ndarray, factor: float) -> np.ndarray:
    """The same map, between pictures that are `factor` times larger."""
    linear, half = affine[:, :2], np.full(2, (factor - 1) / 2)
    return np.column_stack([linear, affine[:, 2] * factor + half - linear @ half])


def texture(picture: np.ndarray, sigma: float = 6) -> np.ndarray:
    """The picture's pattern, free of slow changes in light and in contrast."""
    grey = picture.astype(np.float32)
    detail = cv2.GaussianBlur(grey, (0, 0), 0.7) - cv2.stackBlur(grey, (_odd(4 * sigma),) * 2)
    energy = cv2.stackBlur(detail * detail, (_odd(6 * sigma),) * 2)
    return detail / np.sqrt(np.maximum(energy, 0) + 0.3 * energy.mean() + 1e-3)


class _Pair:
    """The scan and the template at one working size."""

    def __init__(self, scan: np.ndarray, template: np.ndarray, side: int) -> None:
        self.factor = max(1.0, math.sqrt(template.size) / side, math.sqrt(scan.size) / side / 3)
        self.factor = min(self.factor, min(*scan.shape, *template.shape) / 8)
        shrink = {"fx": 1 / self.factor, "fy": 1 / self.factor, "interpolation": cv2.INTER_AREA}
        self.scan, self.template = (
            texture(cv2.resize(picture, None, **shrink)) for picture in (scan, template)
        )
        self._spectra: dict[tuple[int, int], np.ndarray] = {}

    @cached_property
    def _harmonics(self) -> list[np.ndarray]:
        return [np.fft.rfft(_directions(picture), axis=0) for picture in (self.scan, self.template)]

    def likely_angles(self, mirrored: bool) -> list[float]:
        ours, theirs = self._harmonics
        # A mirror reverses the order of the directions, which conjugates their harmonics.
        fit = np.fft.irfft((ours * (theirs if mirrored else theirs.conj())).sum(1), _ANGLE_BINS)
        peaks = np.flatnonzero((fit >= np.roll(fit, 1)) & (fit > np.roll(fit, -1)))
        best = peaks[np.argsort(-fit[peaks])[:2]] * 180 / _ANGLE_BINS
        # Traces run at right angles, so the spectrum cannot be trusted to tell quarter turns.
        return sorted({(angle + turn) % 360 for angle in best for turn in (0, 90, 180, 270)} or {0})

    def place(self, linear: np.ndarray) -> Pose:
        """The best shift for a given turn and scale."""
        height, width = self.template.shape
        corners = np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ linear.T
        span = np.ceil(np.ptp(corners, axis=0)).astype(int)
        affine = np.column_stack([linear, -corners.min(0)])
        turned = cv2.warpAffine(self.template, affine, span.tolist())
        shape = tuple(
            cv2.getOptimalDFTSize(-(-(a + b) // 32) * 32)
            for a, b in zip(turned.shape, self.scan.shape)
        )
        key = (shape[0], shape[1])
        if key not in self._spectra:
            self._spectra[key] = _spectrum(self.scan, key)
        product = cv2.mulSpectrums(self._spectra[key], _spectrum(turned, key), 0, conjB=True)
        fit = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
        low, high, low_at, high_at = cv2.minMaxLoc(fit)
        shift = np.array(low_at if -low > high else high_at)
        affine[:, 2] += np.where(shift >= self.scan.shape[::-1], shift - key[::-1], shift)
        norm = cv2.norm(turned) * cv2.norm(self.scan) + 1e-9
        return Pose(rescaled(affine, self.factor), max(high, -low) / norm, -low > high)

    def finish(self, pose: Pose) -> Pose:
        pose = self.refine(pose)
        # With turn and scale now exact, a pose one circuit off loses to the true one.
        placed = self.place(pose.affine[:, :2])
        has_moved = np.abs(placed.affine - pose.affine).max() > 2 * self.factor
        return self.refine(placed) if has_moved or not pose.score else pose

    def refine(self, pose: Pose) -> Pose:
        affine = rescaled(pose.affine, 1 / self.factor).astype(np.float32)
        scan = -self.scan if pose.negative else self.scan
        stop = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 8, 2e-3)
        try:
            _, affine = cv2.findTransformECC(
                self.template, scan, affine, cv2.MOTION_AFFINE, stop, None, 3
            )
        except cv2.error:  # how OpenCV says that the pictures do not correlate
            return replace(pose, score=0.0)
        stretch = np.linalg.svd(affine[:, :2], compute_uv=False)
        if not 0.88 < stretch.min() <= stretch.max() < 1.13:
            return replace(pose, score=0.0)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        seen = cv2.warpAffine(scan, affine, self.template.shape[::-1], flags=flags)
        score = np.vdot(seen, self.template) / (cv2.norm(scan) * cv2.norm(self.template) + 1e-9)
        return Pose(rescaled(affine.astype(float), self.factor), float(score), pose.negative)


def _linear(degrees: float, scale: float, mirrored: bool) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return scale * np.array([[cos, -sin], [sin, cos]]) * ([-1, 1] if mirrored else [1, 1])


def _distinct(poses: Iterable[Pose]) -> list[Pose]:
    """The best pose for each way round, best first."""
    kept: list[Pose] = []
    for pose in sorted(poses, key=lambda pose: -pose.score):
        if all(np.abs(pose.affine[:, :2] - other.affine[:, :2]).max() > 0.1 for other in kept):
            kept.append(pose)
    return kept


def _directions(picture: np.ndarray) -> np.ndarray:
    """Spectral energy by direction (rows, over half a turn) and band of frequency (columns)."""
    side = cv2.getOptimalDFTSize(max(picture.shape))
    faded = picture * cv2.createHanningWindow(picture.shape[::-1], cv2.CV_32F) ** 0.5
    spectrum = np.fft.fftshift(np.abs(np.fft.fft2(np.nan_to_num(faded), (side, side))))
    centre = (side // 2, side // 2)
    polar = cv2.warpPolar(
        spectrum.astype(np.float32), (128, 2 * _ANGLE_BINS), centre, side * 0.4, cv2.INTER_LINEAR
    )
    bands = polar[:_ANGLE_BINS, 16:].reshape(_ANGLE_BINS, 7, 16).mean(-1)
    return bands / (bands.mean(0) + 1e-9) - 1


def _spectrum(picture: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    padded = np.zeros(shape, np.float32)
    padded[: picture.shape[0], : picture.shape[1]] = picture
    return cv2.dft(padded, nonzeroRows=picture.shape[0])


def _odd(width: float) -> int:
    return int(width) // 2 * 2 + 1

"""Coarse registration on thumbnails, at any rotation, mirrored or not, inverted or not.

Polar Fourier spectra suggest rotations, FFT cross-correlation finds the translation for each, and
ECC (enhanced correlation coefficient) maximisation refines the best. Keypoints would fail on a
panel that repeats one circuit, where only the true position overlaps all the copies at once.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import cv2
import numpy as np

from aoi.pipeline.geometry.affine import refine_by_ecc, sample

Search = Literal["square", "spectral", "exhaustive"]

# Set by hand.
_SEARCH_SIDE = 112  # px of the thumbnails on which every candidate is tried
_REFINE_SIDE = 384  # px of those on which the best are refined
_SQUARE_REFINE_SIDE = 224
_SCALES = (1.0, 0.965, 1.036)
_ANGLE_BINS = 360  # in 180 degrees
_EXHAUSTIVE_STEP = 2.0  # degrees
_FINALISTS = 5
_MIN_RELATIVE_SCORE = 0.6  # of the best score, for a finalist to be refined further
_STRETCH = 0.88, 1.13  # singular values of a plausible affine map
_SAME_POSE = 0.1  # the largest difference in the linear part: about 6 degrees
_NOISE_SIGMA = 0.7  # px
_ENERGY_FLOOR = 0.3  # of the mean energy, so that the noise of flat areas is not amplified


@dataclass(frozen=True)
class CoarsePose:
    """A candidate position of the board in the scan.

    `affine` (2, 3) maps the template's overview to the scan's. `score` is their normalised
    correlation, at most 1. `inverted` says that the scan is a negative of the template.
    """

    affine: np.ndarray
    score: float
    inverted: bool

    @property
    def mirrored(self) -> bool:
        """Whether the scan is a mirror image of the template."""
        return bool(np.linalg.det(self.affine[:, :2]) < 0)


def find_poses(
    scan: np.ndarray, template: np.ndarray, search: Search = "spectral"
) -> list[CoarsePose]:
    """Return the likeliest poses, best first, for two grey overviews within 5% of one scale.

    `square` tries only the quarter turns, `spectral` the rotations that the Fourier spectra
    suggest, and `exhaustive` one every 2 degrees.
    """
    sides = _SEARCH_SIDE, _SQUARE_REFINE_SIDE if search == "square" else _REFINE_SIDE
    smaller, larger = (_Thumbnails(scan, template, side) for side in sides)
    exhaustive = search == "exhaustive"

    def angles(mirrored: bool) -> Iterable[float]:
        if search == "spectral":
            return larger.likely_angles(mirrored)
        return np.arange(0, 360, _EXHAUSTIVE_STEP if exhaustive else 90)

    poses = [
        smaller.find_translation(_linear_map(angle, scale, mirrored))
        for mirrored in (False, True)
        for angle in angles(mirrored)
        for scale in ((1,) if search == "square" else _SCALES)
    ]
    poses = _distinct(poses)[:_FINALISTS]
    if search == "square":
        poses = [pose for pose in poses if pose.score >= _MIN_RELATIVE_SCORE * poses[0].score]
    finalists = [smaller.refine(pose) for pose in poses]
    # The last step is slow, so poses that are far behind are left to the exhaustive search.
    min_score = 0 if exhaustive else _MIN_RELATIVE_SCORE * max(pose.score for pose in finalists)
    return _distinct(
        larger.refine_and_recheck(pose) for pose in finalists if pose.score >= min_score
    )


def rescaled(affine: np.ndarray, factor: float) -> np.ndarray:
    """Convert a (2, 3) affine map to the same map between images `factor` times larger."""
    linear, half = affine[:, :2], np.full(2, (factor - 1) / 2)
    return np.column_stack([linear, affine[:, 2] * factor + half - linear @ half])


def normalise_contrast(image: np.ndarray, sigma: float = 6) -> np.ndarray:
    """Apply local contrast normalisation: a band-pass filter, divided by its local RMS.

    The float32 result is free of changes in illumination that are slower than about `sigma` px.
    """
    grey = image.astype(np.float32)
    denoised = cv2.GaussianBlur(grey, (0, 0), _NOISE_SIGMA)
    detail = denoised - cv2.stackBlur(grey, (_odd(4 * sigma),) * 2)
    energy = cv2.stackBlur(detail * detail, (_odd(6 * sigma),) * 2)
    return detail / np.sqrt(np.maximum(energy, 0) + _ENERGY_FLOOR * energy.mean() + 1e-3)


class _Thumbnails:
    """The scan and the template, downsampled to about `side` px and contrast-normalised."""

    def __init__(self, scan: np.ndarray, template: np.ndarray, side: int) -> None:
        self.factor = max(1.0, math.sqrt(template.size) / side, math.sqrt(scan.size) / side / 3)
        self.factor = min(self.factor, min(*scan.shape, *template.shape) / 8)
        shrink = {"fx": 1 / self.factor, "fy": 1 / self.factor, "interpolation": cv2.INTER_AREA}
        self.scan, self.template = (
            normalise_contrast(cv2.resize(image, None, **shrink)) for image in (scan, template)
        )
        self._spectra: dict[tuple[int, int], np.ndarray] = {}

    @cached_property
    def _harmonics(self) -> list[np.ndarray]:
        return [np.fft.rfft(_polar_spectrum(image), axis=0) for image in (self.scan, self.template)]

    def likely_angles(self, mirrored: bool) -> list[float]:
        """Suggest rotations in degrees, by circular correlation of the two polar spectra."""
        scan_harmonics, template_harmonics = self._harmonics
        # Correlation conjugates one side. A mirror reverses the directions, which undoes that.
        if not mirrored:
            template_harmonics = template_harmonics.conj()
        correlation = np.fft.irfft((scan_harmonics * template_harmonics).sum(1), _ANGLE_BINS)
        peaks = np.flatnonzero(
            (correlation >= np.roll(correlation, 1)) & (correlation > np.roll(correlation, -1))
        )
        best = peaks[np.argsort(-correlation[peaks])[:2]] * 180 / _ANGLE_BINS
        # Traces run at right angles, so the spectrum cannot be trusted to tell quarter turns.
        return sorted({(angle + turn) % 360 for angle in best for turn in (0, 90, 180, 270)} or {0})

    def find_translation(self, linear: np.ndarray) -> CoarsePose:
        """Find the best translation for a (2, 2) rotation and scale, by FFT cross-correlation."""
        height, width = self.template.shape
        corners = np.array([[0, 0], [width, 0], [0, height], [width, height]]) @ linear.T
        span = np.ceil(np.ptp(corners, axis=0)).astype(int)
        affine = np.column_stack([linear, -corners.min(0)])
        rotated = cv2.warpAffine(self.template, affine, span.tolist())
        rows, columns = (
            cv2.getOptimalDFTSize(-(-(a + b) // 32) * 32)
            for a, b in zip(rotated.shape, self.scan.shape)
        )
        key = rows, columns
        if key not in self._spectra:
            self._spectra[key] = _spectrum(self.scan, key)
        product = cv2.mulSpectrums(self._spectra[key], _spectrum(rotated, key), 0, conjB=True)
        correlation = cv2.idft(product, flags=cv2.DFT_REAL_OUTPUT | cv2.DFT_SCALE)
        low, high, low_at, high_at = cv2.minMaxLoc(correlation)
        shift = np.array(low_at if -low > high else high_at)
        affine[:, 2] += np.where(shift >= self.scan.shape[::-1], shift - key[::-1], shift)
        norm = cv2.norm(rotated) * cv2.norm(self.scan) + 1e-9
        return CoarsePose(rescaled(affine, self.factor), max(high, -low) / norm, -low > high)

    def refine_and_recheck(self, pose: CoarsePose) -> CoarsePose:
        """Refine a pose, search for its translation again, and refine again if that moved it."""
        pose = self.refine(pose)
        # With rotation and scale now exact, a pose one circuit off loses to the true one.
        placed = self.find_translation(pose.affine[:, :2])
        has_moved = np.abs(placed.affine - pose.affine).max() > 2 * self.factor
        return self.refine(placed) if has_moved or not pose.score else pose

    def refine(self, pose: CoarsePose) -> CoarsePose:
        """Refine a pose by ECC. Its score is 0 if that diverges or stretches the board too far."""
        start = rescaled(pose.affine, 1 / self.factor)
        scan = -self.scan if pose.inverted else self.scan
        fit = refine_by_ecc(
            self.template, scan, start, iterations=8, tolerance=2e-3, stretch=_STRETCH
        )
        if not fit:
            return replace(pose, score=0.0)
        resampled = sample(scan, fit.affine, self.template.shape[::-1])
        norm = cv2.norm(scan) * cv2.norm(self.template) + 1e-9
        score = np.vdot(resampled, self.template) / norm
        affine = rescaled(fit.affine.astype(float), self.factor)
        return CoarsePose(affine, float(score), pose.inverted)


def _linear_map(degrees: float, scale: float, mirrored: bool) -> np.ndarray:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return scale * np.array([[cos, -sin], [sin, cos]]) * ([-1, 1] if mirrored else [1, 1])


def _distinct(poses: Iterable[CoarsePose]) -> list[CoarsePose]:
    """Keep the best pose of each orientation, best first."""
    kept: list[CoarsePose] = []
    for pose in sorted(poses, key=lambda pose: -pose.score):
        gaps = (np.abs(pose.affine - other.affine)[:, :2].max() for other in kept)
        if all(gap > _SAME_POSE for gap in gaps):
            kept.append(pose)
    return kept


def _polar_spectrum(image: np.ndarray) -> np.ndarray:
    """Return the magnitude spectrum by direction (rows, over 180 degrees) and frequency band."""
    side = cv2.getOptimalDFTSize(max(image.shape))
    windowed = image * cv2.createHanningWindow(image.shape[::-1], cv2.CV_32F) ** 0.5
    spectrum = np.fft.fftshift(np.abs(np.fft.fft2(np.nan_to_num(windowed), (side, side))))
    centre = (side // 2, side // 2)
    polar = cv2.warpPolar(
        spectrum.astype(np.float32), (128, 2 * _ANGLE_BINS), centre, side * 0.4, cv2.INTER_LINEAR
    )
    bands = polar[:_ANGLE_BINS, 16:].reshape(_ANGLE_BINS, 7, 16).mean(-1)
    return bands / (bands.mean(0) + 1e-9) - 1


def _spectrum(image: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    padded = np.zeros(shape, np.float32)
    padded[: image.shape[0], : image.shape[1]] = image
    return cv2.dft(padded, nonzeroRows=image.shape[0])


def _odd(width: float) -> int:
    return int(width) // 2 * 2 + 1

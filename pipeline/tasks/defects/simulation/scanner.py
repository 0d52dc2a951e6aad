"""Simulates a line scanner whose geometry is known, so that registration can be checked."""

import math
from dataclasses import dataclass

import cv2
import numpy as np

# Set by hand.
_BLUR_SIGMA = 0.8  # px
_ROWS_PER_RADIAN = 520, 410  # of the feed's sinusoidal error, in x and in y


@dataclass(frozen=True)
class Scanner:
    """A scanner that rotates, scales, unevenly feeds, blurs and unevenly lights a board."""

    angle: float = 0  # degrees, clockwise
    scale: float = 1
    shift: tuple[float, float] = (0, 0)  # px in x and y
    wobble: float = 0  # amplitude of the uneven feed, in px
    margin: int = 40  # px around the board
    copper: float = 60  # grey levels under full light
    substrate: float = 205
    falloff: float = 0.35  # share of the light lost at the sides
    noise: float = 4  # standard deviation in grey levels

    def scan_size(self, size: tuple[int, int]) -> tuple[int, int]:
        """Return the scan's (width, height) for a board of `size` (width, height)."""
        width, height = np.abs(self._linear) @ size + 2 * self.margin
        return int(width), int(height)

    def to_scan(self, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Map (n, 2) points (x, y) of a board of `size` to the scan: the true warp."""
        affine_points = (points - np.array(size) / 2) @ self._linear.T + self._centre(size)
        moved = affine_points
        for _ in range(8):  # fixed-point iteration, since the error depends on the scan's row
            moved = affine_points + np.stack(self._feed_error(moved[..., 1]), -1)
        return moved

    def photograph(self, copper: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Scan a boolean (height, width) copper image, and return the uint8 grey scan."""
        size = copper.shape[1], copper.shape[0]
        width, height = self.scan_size(size)
        u, v = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
        (du, dv), (centre_u, centre_v) = self._feed_error(v), self._centre(size).tolist()
        x, y = (
            a * (u - du - centre_u) + b * (v - dv - centre_v) + side / 2
            for (a, b), side in zip(np.linalg.inv(self._linear).tolist(), size)
        )
        coverage = cv2.remap(copper.astype(np.float32), x, y, cv2.INTER_LINEAR)
        coverage = cv2.GaussianBlur(coverage, (0, 0), _BLUR_SIGMA)
        across = 1 - 4 * self.falloff * (u / width - 0.5) ** 2
        illumination = across * (1 - self.falloff / 3 * v / height)
        grey = (self.substrate + (self.copper - self.substrate) * coverage) * illumination
        grey += self.noise * rng.standard_normal(grey.shape, np.float32)
        return grey.clip(0, 255).astype(np.uint8)

    @property
    def _linear(self) -> np.ndarray:
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        return self.scale * np.array([[cos, -sin], [sin, cos]])

    def _centre(self, size: tuple[int, int]) -> np.ndarray:
        return np.array(self.scan_size(size)) / 2 + self.shift

    def _feed_error(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the feed's error in x and in y, in px, at each row of the scan."""
        x_rows, y_rows = _ROWS_PER_RADIAN
        return self.wobble * np.sin(row / x_rows), self.wobble * np.cos(row / y_rows)

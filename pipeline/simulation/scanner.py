"""A line scanner: it turns, scales, bends, blurs and unevenly lights a board, and knows how."""

import math
from dataclasses import dataclass

import cv2
import numpy as np


@dataclass(frozen=True)
class Scanner:
    angle: float = 0  # degrees, clockwise
    scale: float = 1
    shift: tuple[float, float] = (0, 0)
    wobble: float = 0  # px of uneven feed
    margin: int = 40
    copper: float = 60  # grey levels under full light
    substrate: float = 205
    falloff: float = 0.35  # share of the light lost at the sides
    noise: float = 4

    def scan_size(self, size: tuple[int, int]) -> tuple[int, int]:
        width, height = np.abs(self._linear) @ size + 2 * self.margin
        return int(width), int(height)

    def to_scan(self, points: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Where points of a board of `size` land: the truth that registration must recover."""
        flat = (points - np.array(size) / 2) @ self._linear.T + self._centre(size)
        moved = flat
        for _ in range(8):
            moved = flat + np.stack(self._feed(moved[..., 1]), -1)
        return moved

    def photograph(self, copper: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        size = copper.shape[1], copper.shape[0]
        width, height = self.scan_size(size)
        u, v = np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32)[:, None]
        (du, dv), (centre_u, centre_v) = self._feed(v), self._centre(size).tolist()
        x, y = (
            a * (u - du - centre_u) + b * (v - dv - centre_v) + side / 2
            for (a, b), side in zip(np.linalg.inv(self._linear).tolist(), size)
        )
        seen = cv2.GaussianBlur(
            cv2.remap(copper.astype(np.float32), x, y, cv2.INTER_LINEAR), (0, 0), 0.8
        )
        light = (1 - 4 * self.falloff * (u / width - 0.5) ** 2) * (
            1 - self.falloff / 3 * v / height
        )
        grey = (self.substrate + (self.copper - self.substrate) * seen) * light
        grey += self.noise * rng.standard_normal(grey.shape, np.float32)
        return grey.clip(0, 255).astype(np.uint8)

    @property
    def _linear(self) -> np.ndarray:
        cos, sin = math.cos(math.radians(self.angle)), math.sin(math.radians(self.angle))
        return self.scale * np.array([[cos, -sin], [sin, cos]])

    def _centre(self, size: tuple[int, int]) -> np.ndarray:
        return np.array(self.scan_size(size)) / 2 + self.shift

    def _feed(self, row: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.wobble * np.sin(row / 520), self.wobble * np.cos(row / 410)

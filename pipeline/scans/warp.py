"""The map from template to scan: an affine transform plus a smooth local bend.

Points are (x, y) with pixel centres at whole numbers, as in OpenCV. Boxes have pixel edges at
whole numbers, as in the tables.
"""

import io
import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import cv2
import numpy as np

from aoi.pipeline import boxes as geometry

if TYPE_CHECKING:
    from aoi.pipeline.scans.raster import Raster


def spline_weights(at: np.ndarray, length: float, spans: int) -> tuple[np.ndarray, np.ndarray]:
    """For a uniform cubic B-spline over [0, length]: first control point, and four weights."""
    position = np.clip(at / length, 0, 1) * spans
    first = np.minimum(position.astype(int), spans - 1)
    t = position - first
    weights = [(1 - t) ** 3, (3 * t - 6) * t * t + 4, ((3 - 3 * t) * t + 3) * t + 1, t**3]
    return first, np.stack(weights, axis=-1) / 6


@dataclass(frozen=True)
class Warp:
    """`affine` is 2 x 3. `bend` holds B-spline control points, (rows, columns, 2), in scan px."""

    size: tuple[int, int]  # of the template
    affine: np.ndarray
    bend: np.ndarray

    @classmethod
    def rigid(cls, size: tuple[int, int], affine: np.ndarray | None = None) -> "Warp":
        return cls(size, np.eye(2, 3) if affine is None else affine, np.zeros((4, 4, 2)))

    @property
    def angle(self) -> float:
        """Degrees by which the board is turned in the scan, clockwise, from -180 to 180."""
        (a, b), (c, d) = self.affine[:, :2]
        return math.degrees(math.atan2(c - b, a + d))

    @property
    def scale(self) -> float:
        return math.sqrt(abs(np.linalg.det(self.affine[:, :2])))

    def to_scan(self, points: np.ndarray) -> np.ndarray:
        return points @ self.affine[:, :2].T + self.affine[:, 2] + self._bend_at(points)

    def to_template(self, points: np.ndarray) -> np.ndarray:
        inverse = np.linalg.inv(self.affine[:, :2]).T
        guess = (points - self.affine[:, 2]) @ inverse
        for _ in range(5):  # the bend is gentle, so each round gains two digits
            guess = (points - self.affine[:, 2] - self._bend_at(guess)) @ inverse
        return guess

    def boxes_to_scan(self, boxes: np.ndarray) -> np.ndarray:
        centre = self.to_scan(geometry.centres(boxes) - 0.5) + 0.5
        return geometry.around(centre, _turned(geometry.sizes(boxes), self.affine[:, :2]))

    def boxes_to_template(self, boxes: np.ndarray) -> np.ndarray:
        centre = self.to_template(geometry.centres(boxes) - 0.5) + 0.5
        inverse = np.linalg.inv(self.affine[:, :2])
        return geometry.around(centre, _turned(geometry.sizes(boxes), inverse))

    def grid(
        self, xs: np.ndarray, ys: np.ndarray, origin: tuple[int, int] = (0, 0)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Scan x and y from `origin`, as float32 images, of every template point (xs[i], ys[j])."""
        across, columns = _basis(xs, self.size[0], self.bend.shape[1])
        down, rows = _basis(ys, self.size[1], self.bend.shape[0])
        # The affine part rides along as two more terms, so each map is one matrix product.
        right = np.vstack([across.T, xs, np.ones(len(xs))]).astype(np.float32)
        maps = []
        for axis, (by_x, by_y, offset) in enumerate(self.affine):
            bent = down @ self.bend[rows, columns, axis]
            left = np.column_stack(
                [bent, np.full(len(ys), by_x), by_y * ys + offset - origin[axis]]
            )
            maps.append(left.astype(np.float32) @ right)
        return maps[0], maps[1]

    def sample(
        self, scan: "Raster", x: int, y: int, width: int, height: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The scan as seen in a window of the template, and what it misses (None: nothing)."""
        xs, ys = np.arange(x, x + width), np.arange(y, y + height)
        outline = self.grid(np.linspace(xs[0], xs[-1], 9), np.linspace(ys[0], ys[-1], 9))
        (left, right), (top, bottom) = (
            (math.floor(axis.min()) - 2, math.ceil(axis.max()) + 3) for axis in outline
        )
        u, v = self.grid(xs, ys, (left, top))
        missed = None
        if left < 0 or top < 0 or right > scan.width or bottom > scan.height:
            missed = (u < -0.5 - left) | (u > scan.width - 0.5 - left)
            missed |= (v < -0.5 - top) | (v > scan.height - 0.5 - top)
        source = scan.window(left, top, right - left, bottom - top)
        return cv2.remap(source, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), missed

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        for array in (np.array(self.size), self.affine, self.bend):
            np.save(buffer, array)
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Warp":
        buffer = io.BytesIO(data)
        size, affine, bend = (np.load(buffer) for _ in range(3))
        return cls((int(size[0]), int(size[1])), affine, bend)

    def _bend_at(self, points: np.ndarray) -> np.ndarray:
        if not self.bend.any():
            return np.zeros_like(points)
        column, across = spline_weights(points[:, 0], self.size[0], self.bend.shape[1] - 3)
        row, down = spline_weights(points[:, 1], self.size[1], self.bend.shape[0] - 3)
        four = np.arange(4)
        near = self.bend[(row[:, None] + four)[:, :, None], (column[:, None] + four)[:, None, :]]
        return np.einsum("nr,nc,nrck->nk", down, across, near)


def _basis(at: np.ndarray, length: float, controls: int) -> tuple[np.ndarray, slice]:
    """The weights of the control points that matter to `at`, and which those are."""
    first, weights = spline_weights(at, length, controls - 3)
    basis = np.zeros((len(at), first.max() - first.min() + 4))
    np.put_along_axis(basis, (first - first.min())[:, None] + np.arange(4), weights, axis=1)
    return basis, slice(first.min(), first.max() + 4)


def _turned(sizes: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Size of the box around the turned inner ellipse; turned corners would grow it each time."""
    return np.sqrt(sizes**2 @ (linear**2).T)

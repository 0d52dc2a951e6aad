"""The map from template to scan: an affine transform plus a cubic B-spline displacement.

Points are (x, y) with pixel centres at whole numbers, as in OpenCV. Boxes have pixel edges at whole
numbers, as in the tables.
"""

import io
import math
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import cv2
import numpy as np

from aoi.pipeline.geometry import boxes as geometry
from aoi.pipeline.geometry.affine import angle_of, sample, scale_of
from aoi.pipeline.geometry.spline import DEGREE, Basis, basis_weights

if TYPE_CHECKING:
    from aoi.pipeline.images.raster import Raster

_INVERSE_ITERATIONS = 30  # the most; on a nearly flat spline, each cuts the error 100 times
_INVERSE_TOLERANCE = 1e-4  # px
_AFFINE_ENOUGH = 0.05  # px, the median error of registration in benchmarks/scans.py
_LATTICE = np.vstack([np.mgrid[:9, :9][::-1].reshape(2, -1) / 8, np.ones(81)])
_LATTICE_INVERSE = np.linalg.pinv(_LATTICE)


@dataclass(frozen=True)
class Warp:
    """A free-form deformation from template coordinates to scan coordinates.

    `size` is the template's (width, height), and `affine` is (2, 3). `control_points` are the
    spline's, (rows, columns, 2), as displacements (x, y) in scan px.
    """

    size: tuple[int, int]
    affine: np.ndarray
    control_points: np.ndarray

    @classmethod
    def rigid(cls, size: tuple[int, int], affine: np.ndarray | None = None) -> "Warp":
        """Make a warp that has only an affine part, by default the identity."""
        return cls(size, np.eye(2, 3) if affine is None else affine, np.zeros((4, 4, 2)))

    @property
    def angle(self) -> float:
        """The board's rotation in the scan, in degrees clockwise from -180 to 180."""
        return angle_of(self.affine)

    @property
    def scale(self) -> float:
        """Scan px per template px."""
        return scale_of(self.affine)

    @property
    def bend(self) -> float:
        """The spline's steepest slope, in scan px per template px. It is 0 for an affine map."""
        spans = np.array(self.control_points.shape[:2]) - DEGREE
        steps = [np.abs(np.diff(self.control_points, axis=axis)).max() for axis in (0, 1)]
        return float(np.max(steps * spans / self.size[::-1]))

    def onto_larger(self, scale: float) -> "Warp":
        """The same warp for a copy of the scan that is resized by the factor `scale`."""
        affine = self.affine * scale
        affine[:, 2] += (scale - 1) / 2
        return Warp(self.size, affine, self.control_points * scale)

    def to_scan(self, points: np.ndarray) -> np.ndarray:
        """Map (n, 2) points from the template to the scan."""
        return points @ self.affine[:, :2].T + self.affine[:, 2] + self._displacement_at(points)

    def to_template(self, points: np.ndarray) -> np.ndarray:
        """Map (n, 2) points from the scan to the template, by fixed-point iteration."""
        inverse = np.linalg.inv(self.affine[:, :2]).T
        guess = (points - self.affine[:, 2]) @ inverse
        for _ in range(_INVERSE_ITERATIONS):
            last = guess
            guess = (points - self.affine[:, 2] - self._displacement_at(guess)) @ inverse
            if np.abs(guess - last).max(initial=0) < _INVERSE_TOLERANCE:
                break
        return guess

    def boxes_to_scan(self, boxes: np.ndarray) -> np.ndarray:
        """Map (n, 4) xyxy boxes from the template to the scan."""
        centre = self.to_scan(geometry.centres(boxes) - 0.5) + 0.5
        return geometry.around(
            centre, _transformed_sizes(geometry.sizes(boxes), self.affine[:, :2])
        )

    def boxes_to_template(self, boxes: np.ndarray) -> np.ndarray:
        """Map (n, 4) xyxy boxes from the scan to the template."""
        centre = self.to_template(geometry.centres(boxes) - 0.5) + 0.5
        inverse = np.linalg.inv(self.affine[:, :2])
        return geometry.around(centre, _transformed_sizes(geometry.sizes(boxes), inverse))

    def grid(
        self, xs: np.ndarray, ys: np.ndarray, origin: tuple[int, int] = (0, 0)
    ) -> tuple[np.ndarray, np.ndarray]:
        """Map every template point (xs[i], ys[j]) to the scan, as `cv2.remap` needs it.

        Returns scan x and scan y, measured from `origin`, each float32 (len(ys), len(xs)).
        """
        across, columns = _design_matrix(xs, self.size[0], self.control_points.shape[1])
        down, rows = _design_matrix(ys, self.size[1], self.control_points.shape[0])
        # The affine part is two more terms, so each map is one matrix product.
        right = np.vstack([across.T, xs, np.ones(len(xs))]).astype(np.float32)
        maps = []
        for axis, (by_x, by_y, offset) in enumerate(self.affine):
            displacement = down @ self.control_points[rows, columns, axis]
            left = np.column_stack(
                [displacement, np.full(len(ys), by_x), by_y * ys + offset - origin[axis]]
            )
            maps.append(left.astype(np.float32) @ right)
        return maps[0], maps[1]

    def sample(
        self, scan: "Raster", x: int, y: int, width: int, height: int
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Resample the scan bilinearly onto a window of the template.

        Returns the (height, width) pixels, and a mask of those that lie outside the scan. The mask
        is None if the window is well inside. A scan that is finer than the template is averaged.
        """
        xs, ys = np.arange(x, x + width), np.arange(y, y + height)
        outline = self.grid(np.linspace(xs[0], xs[-1], 9), np.linspace(ys[0], ys[-1], 9))
        margin = 1 + (box := max(round(self.scale), 1))
        (left, right), (top, bottom) = (
            (math.floor(axis.min()) - margin, math.ceil(axis.max()) + margin + 1)
            for axis in outline
        )
        source = scan.window(left, top, right - left, bottom - top)
        if box > 1:
            taps = np.clip((box + 1) / 2 - np.abs(np.arange(box | 1) - box // 2), 0, 1) / box
            source = cv2.sepFilter2D(source, -1, taps, taps)
        is_inside = left >= 0 and top >= 0 and right <= scan.width and bottom <= scan.height
        if is_inside and (affine := _as_affine(outline, width, height)) is not None:
            affine[:, 2] -= left, top
            return sample(source, affine, (width, height), fill=None), None
        u, v = self.grid(xs, ys, (left, top))
        outside = None
        if not is_inside:
            outside = (u < -0.5 - left) | (u > scan.width - 0.5 - left)
            outside |= (v < -0.5 - top) | (v > scan.height - 0.5 - top)
        return cv2.remap(source, u, v, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE), outside

    def to_bytes(self) -> bytes:
        """Serialise as three .npy arrays in a row: size, affine map and control points."""
        buffer = io.BytesIO()
        for array in (np.array(self.size), self.affine, self.control_points):
            np.save(buffer, array)
        return buffer.getvalue()

    @staticmethod
    @lru_cache(maxsize=8)  # a camera's frames all have the same warp
    def from_bytes(data: bytes) -> "Warp":
        """Read what `to_bytes` wrote. The arrays are read-only."""
        buffer = io.BytesIO(data)
        size, affine, control_points = (np.load(buffer) for _ in range(3))
        affine.flags.writeable = control_points.flags.writeable = False
        return Warp((int(size[0]), int(size[1])), affine, control_points)

    def _displacement_at(self, points: np.ndarray) -> np.ndarray:
        if not self.control_points.any():
            return np.zeros_like(points)
        basis = Basis.at(points, self.size, self.control_points.shape[:2])
        return basis.evaluate(self.control_points)


def _as_affine(lattice: tuple[np.ndarray, ...], width: int, height: int) -> np.ndarray | None:
    """The affine map of a window whose even 9 x 9 lattice goes to these x and y, if one fits."""
    targets = np.reshape(lattice, (2, -1)).astype(float)
    affine = targets @ _LATTICE_INVERSE
    if np.abs(affine @ _LATTICE - targets).max() > _AFFINE_ENOUGH or min(width, height) < 2:
        return None
    return affine / (width - 1, height - 1, 1)


def _design_matrix(at: np.ndarray, length: float, controls: int) -> tuple[np.ndarray, slice]:
    """Return the dense design matrix at positions `at`, and the control points that it spans."""
    return _design_matrix_of(at.astype(float).tobytes(), length, controls)


@lru_cache(maxsize=256)  # the tiles of one row or column share theirs
def _design_matrix_of(positions: bytes, length: float, controls: int) -> tuple[np.ndarray, slice]:
    at = np.frombuffer(positions)
    indices, weights = basis_weights(at, length, controls)
    used = slice(indices.min(), indices.max() + 1)
    design = np.zeros((len(at), used.stop - used.start))
    np.put_along_axis(design, indices - used.start, weights, axis=1)
    return design, used


def _transformed_sizes(sizes: np.ndarray, linear: np.ndarray) -> np.ndarray:
    """Return the size of the box around each box's transformed inscribed ellipse.

    A box around the transformed corners would grow with every round trip.
    """
    return np.sqrt(sizes**2 @ (linear**2).T)

"""Measures, patch by patch, how far a scan still lies from where a warp puts it."""

from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.scans.raster import Raster
from aoi.pipeline.scans.warp import Warp

_MIN_CORRELATION = 0.5
_BATCH = 128


@dataclass(frozen=True)
class Matches:
    """Template points, the scan points that they match, and how firmly, by direction.

    `firmness` is (n, 2, 2) in scan axes. A patch of parallel traces is firm across them and
    says nothing along them. `tried` counts the patches with a pattern that the scan covers.
    """

    template: np.ndarray
    scan: np.ndarray
    firmness: np.ndarray
    tried: int

    @property
    def share(self) -> float:
        return len(self.template) / max(self.tried, 1)


def match_patches(
    scan: Raster,
    template: Raster,
    warp: Warp,
    corners: np.ndarray,
    *,
    side: int,
    reach: int,
    negative: bool,
) -> Matches:
    """Match the template's square patches at `corners`, within `reach` px of `warp`."""
    centres = corners + (side - 1) / 2
    targets = warp.to_scan(centres)
    inside = ((targets > side / 4) & (targets < np.array(scan.size) - side / 4)).all(1)
    corners, centres, targets = corners[inside], centres[inside], targets[inside]
    linear = warp.affine[:, :2]
    wide = side + 2 * reach
    radius = int(np.abs(linear).sum(1).max() * wide / 2) + 3
    origins = targets.astype(int) - radius
    offsets = targets - origins - linear @ np.full(2, (wide - 1) / 2)
    # Among equally good places, as along a straight trace, take the nearest.
    steps = np.arange(-reach, reach + 1) / max(reach, 1)
    nearness = (-0.04 * np.hypot(*np.meshgrid(steps, steps))).astype(np.float32)

    shifts, firmness = np.zeros((len(corners), 2)), np.zeros((len(corners), 2, 2))
    correlation, contrast = np.zeros(len(corners)), np.zeros(len(corners))
    for start in range(0, len(corners), _BATCH):
        batch = slice(start, start + _BATCH)
        ours, theirs = [], []
        for index in range(len(corners))[batch]:
            (left, top), (u, v) = corners[index].tolist(), origins[index].tolist()
            patch = template.window(left, top, side, side)
            seen = cv2.warpAffine(
                scan.window(u, v, 2 * radius + 1, 2 * radius + 1),
                np.column_stack([linear, offsets[index]]),
                (wide, wide),
                flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            )
            seen = ~seen if negative else seen
            x = y = 0
            if reach:
                fit = cv2.matchTemplate(seen, patch, cv2.TM_CCOEFF_NORMED)
                x, y = cv2.minMaxLoc(fit + nearness)[3]
                shifts[index] = x - reach, y - reach
            ours.append(patch)
            theirs.append(seen[y : y + side, x : x + side])
        fraction, firmness[batch], correlation[batch], contrast[batch] = _subpixel(ours, theirs)
        shifts[batch] += fraction
        scan.release()
        template.release()

    patterned = (
        contrast > max(1.0, 0.2 * np.quantile(contrast, 0.9)) if len(corners) else inside[:0]
    )
    good = patterned & (correlation > _MIN_CORRELATION)
    inverse = np.linalg.inv(linear)
    return Matches(
        centres[good],
        targets[good] + shifts[good] @ linear.T,
        inverse.T @ firmness[good] @ inverse,
        int(patterned.sum()),
    )


def _subpixel(ours: list[np.ndarray], theirs: list[np.ndarray]) -> tuple[np.ndarray, ...]:
    """One Lucas-Kanade step for each pair: shift, firmness, correlation, template contrast."""
    count, side = len(ours), len(ours[0])

    def inner(strip: np.ndarray) -> np.ndarray:
        # Patches are filtered as one tall strip, so their rims hold their neighbours' pixels.
        return strip.reshape(count, side, side)[:, 4:-4, 4:-4].reshape(count, -1)

    a, b = (cv2.GaussianBlur(np.vstack(p).astype(np.float32), (7, 7), 1.3) for p in (ours, theirs))
    channels = [
        inner(cv2.Sobel(image, cv2.CV_32F, dx, 1 - dx, ksize=1, scale=0.5))
        for image in (a, b)
        for dx in (1, 0)
    ]
    stack = np.stack([*channels, inner(a), inner(b)], axis=1)
    stack -= stack.mean(axis=2, keepdims=True)
    moments = (stack @ stack.transpose(0, 2, 1)).astype(float) / stack.shape[2]
    spread_a, spread_b = np.sqrt(moments[:, 4, 4]) + 1e-6, np.sqrt(moments[:, 5, 5]) + 1e-6
    scale = np.column_stack([spread_a, spread_a, spread_b, spread_b, spread_a, spread_b])
    moments /= scale[:, :, None] * scale[:, None, :]
    # Rows: the mean gradient of both patches in x and in y, and their difference.
    mix = np.array([[0.5, 0, 0.5, 0, 0, 0], [0, 0.5, 0, 0.5, 0, 0], [0, 0, 0, 0, 1, -1]])
    mixed = mix @ moments @ mix.T
    total = np.trace(mixed[:, :2, :2], axis1=1, axis2=2)[:, None, None] + 1e-9
    shift = np.linalg.solve(mixed[:, :2, :2] + 0.003 * total * np.eye(2), mixed[:, :2, 2:])[..., 0]
    # Firmness comes from the template alone: the scan's noise has gradients in every direction.
    structure = moments[:, :2, :2]
    firmness = structure / (np.trace(structure, axis1=1, axis2=2)[:, None, None] + 1e-9)
    correlation = moments[:, 4, 5]
    return np.clip(shift, -2, 2), firmness * correlation[:, None, None] ** 4, correlation, spread_a

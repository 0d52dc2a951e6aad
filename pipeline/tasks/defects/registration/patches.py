"""Matches patches of the template in the scan, by cross-correlation and a Lucas-Kanade step."""

from dataclasses import dataclass

import cv2
import numpy as np

from aoi.pipeline.geometry.affine import sample
from aoi.pipeline.geometry.warp import Warp
from aoi.pipeline.images.raster import Raster

_BATCH = 32  # patches, few enough for their gradients to stay in the CPU cache
_RELEASE_EVERY = 4 * _BATCH  # patches

# Set by hand.
_MIN_CORRELATION = 0.5
_DISTANCE_PENALTY = 0.04  # of correlation, at the edge of the search
_MIN_CONTRAST = 1.0  # standard deviation in grey levels, for a patch to count as textured
_MIN_RELATIVE_CONTRAST = 0.2  # of the 90th percentile of all patches
_BLUR_SIGMA = 1.3  # px
_DAMPING = 0.003  # of the structure tensor's trace, which steadies a patch of parallel edges
SLIGHT_BEND = 0.03  # which moves the corners of a patch by 1 px
_MAX_STEP = 2  # px
_CORRELATION_POWER = 4  # by which a poor match loses weight


@dataclass(frozen=True)
class Matches:
    """Corresponding (n, 2) points (x, y) of the template and the scan.

    `information_matrix` is (n, 2, 2) in scan axes, and weights each match by direction: a patch of
    parallel traces fixes the position across them, and says nothing along them. `tried` counts the
    textured patches that the scan covers, matched or not.
    """

    template: np.ndarray
    scan: np.ndarray
    information_matrix: np.ndarray
    tried: int

    @property
    def matched_fraction(self) -> float:
        """The fraction of the tried patches that found a match."""
        return len(self.template) / max(self.tried, 1)

    def squared_distance(self, residual: np.ndarray) -> np.ndarray:
        """Return the (n,) squared Mahalanobis lengths of (n, 2) residuals in scan px."""
        return np.einsum("na,nab,nb->n", residual, self.information_matrix, residual)


def match_patches(
    scan: Raster,
    template: Raster,
    warp: Warp,
    corners: np.ndarray,
    *,
    side: int,
    search_radius: int,
    inverted: bool,
) -> Matches:
    """Match the template's patches of `side` px, whose top-left (x, y) are `corners` (n, 2).

    Normalised cross-correlation searches within `search_radius` px of where `warp` puts a patch,
    and one Lucas-Kanade step adds the fraction of a pixel. `inverted` says that the scan is a
    negative of the template.
    """
    centres = corners + (side - 1) / 2
    targets = warp.to_scan(centres)
    inside = ((targets > side / 4) & (targets < np.array(scan.size) - side / 4)).all(1)
    corners, centres, targets = corners[inside], centres[inside], targets[inside]
    linear = np.broadcast_to(warp.affine[:, :2], (len(centres), 2, 2))
    if warp.bend > SLIGHT_BEND:  # as in perspective, where each patch has a shape of its own
        ends = [warp.to_scan(centres + d) - warp.to_scan(centres - d) for d in np.eye(2) * side]
        linear = np.stack(ends, axis=-1) / (2 * side)
    search_side = side + 2 * search_radius
    radius = int(np.abs(linear).sum(2).max(initial=0) * search_side / 2) + 3
    origins = targets.astype(int) - radius
    offsets = targets - origins - linear @ np.full(2, (search_side - 1) / 2)
    to_window = np.dstack([linear, offsets])  # (n, 2, 3)
    # Among equally good places, as along a straight trace, take the nearest.
    steps = np.arange(-search_radius, search_radius + 1) / max(search_radius, 1)
    distances = np.hypot(*np.meshgrid(steps, steps))
    distance_penalty = (-_DISTANCE_PENALTY * distances).astype(np.float32)

    shifts, information_matrix = np.zeros((len(corners), 2)), np.zeros((len(corners), 2, 2))
    correlation, contrast = np.zeros(len(corners)), np.zeros(len(corners))
    for start in range(0, len(corners), _BATCH):
        batch = slice(start, start + _BATCH)
        template_patches, scan_patches = [], []
        for index in range(len(corners))[batch]:
            (left, top), (u, v) = corners[index].tolist(), origins[index].tolist()
            patch = template.window(left, top, side, side)
            window = scan.window(u, v, 2 * radius + 1, 2 * radius + 1)
            resampled = sample(window, to_window[index], (search_side, search_side))
            resampled = ~resampled if inverted else resampled
            x = y = 0
            if search_radius:
                scores = cv2.matchTemplate(resampled, patch, cv2.TM_CCOEFF_NORMED)
                x, y = cv2.minMaxLoc(scores + distance_penalty)[3]
                shifts[index] = x - search_radius, y - search_radius
            template_patches.append(patch)
            scan_patches.append(resampled[y : y + side, x : x + side])
        subpixel_shifts, information_matrix[batch], correlation[batch], contrast[batch] = (
            _lucas_kanade_step(template_patches, scan_patches)
        )
        shifts[batch] += subpixel_shifts
        if batch.stop % _RELEASE_EVERY == 0 or batch.stop >= len(corners):
            scan.release()
            template.release()

    high_contrast = np.quantile(contrast, 0.9) if len(corners) else 0
    textured = contrast > max(_MIN_CONTRAST, _MIN_RELATIVE_CONTRAST * high_contrast)
    matched = textured & (correlation > _MIN_CORRELATION)
    inverse = np.linalg.inv(linear[matched])
    return Matches(
        centres[matched],
        (targets + np.einsum("nab,nb->na", linear, shifts))[matched],
        inverse.swapaxes(1, 2) @ information_matrix[matched] @ inverse,
        int(textured.sum()),
    )


def _lucas_kanade_step(
    template_patches: list[np.ndarray], scan_patches: list[np.ndarray]
) -> tuple[np.ndarray, ...]:
    """Take one Lucas-Kanade step for each of n pairs of patches.

    Returns the shifts (n, 2) in px, the information matrices (n, 2, 2), the correlations (n,), and
    the template patches' standard deviations (n,).
    """
    count, side = len(template_patches), len(template_patches[0])

    def inner(strip: np.ndarray) -> np.ndarray:
        # Patches are filtered as one tall strip, so their rims hold their neighbours' pixels.
        return strip.reshape(count, side, side)[:, 4:-4, 4:-4]

    template, scan = (
        cv2.GaussianBlur(np.vstack(patches).astype(np.float32), (7, 7), _BLUR_SIGMA)
        for patches in (template_patches, scan_patches)
    )
    channels = [
        inner(cv2.Sobel(image, cv2.CV_32F, dx, 1 - dx, ksize=1, scale=0.5))
        for image in (template, scan)
        for dx in (1, 0)
    ]
    stack = np.stack([*channels, inner(template), inner(scan)], axis=1).reshape(count, 6, -1)
    stack -= stack.mean(axis=2, keepdims=True)
    moments = (stack @ stack.transpose(0, 2, 1)).astype(float) / stack.shape[2]
    template_std, scan_std = np.sqrt(moments[:, 4, 4]) + 1e-6, np.sqrt(moments[:, 5, 5]) + 1e-6
    scale = np.column_stack([template_std, scan_std])[:, [0, 0, 1, 1, 0, 1]]
    moments /= scale[:, :, None] * scale[:, None, :]
    # Its rows take the mean gradient of both patches in x and in y, and their difference.
    mix = np.array([[0.5, 0, 0.5, 0, 0, 0], [0, 0.5, 0, 0.5, 0, 0], [0, 0, 0, 0, 1, -1]])
    mixed = mix @ moments @ mix.T
    trace = np.trace(mixed[:, :2, :2], axis1=1, axis2=2)[:, None, None] + 1e-9
    hessian = mixed[:, :2, :2] + _DAMPING * trace * np.eye(2)
    shift = np.linalg.solve(hessian, mixed[:, :2, 2:])[..., 0]
    # Only the template's structure tensor counts: the scan's noise has gradients in all directions.
    structure_tensor = moments[:, :2, :2]
    energy = np.trace(structure_tensor, axis1=1, axis2=2)[:, None, None] + 1e-9
    information_matrix = structure_tensor / energy
    correlation = moments[:, 4, 5]
    information_matrix *= correlation[:, None, None] ** _CORRELATION_POWER
    return np.clip(shift, -_MAX_STEP, _MAX_STEP), information_matrix, correlation, template_std

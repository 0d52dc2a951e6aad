"""Paints faults on the picture of a good part: missing, shifted, bridged, scratched, or a spot."""

import cv2
import numpy as np

from aoi.pipeline.tasks.anomalies.registration import edge_strength

KINDS = "missing", "shifted", "bridged", "scratched"
_RADIUS = 0.035, 0.06  # share of the cutout's side: about that of a small component
_SOLDER, _BARE = (190, 190, 185), (205, 215, 220)  # BGR


def paint_fault(
    pixels: np.ndarray, mat: np.ndarray, kind: str, rng: np.random.Generator
) -> np.ndarray:
    """A copy of BGR `pixels` with a fault of one of KINDS, where the part has most detail."""
    radius = max(2, round(rng.uniform(*_RADIUS) * np.sqrt(mat.size)))
    centre, angle = _place(pixels, mat, radius, rng), rng.uniform(0, 2 * np.pi)
    reach = (radius * np.array([np.cos(angle), np.sin(angle)])).round().astype(int)
    mask = np.zeros(mat.shape, np.uint8)
    if kind in ("missing", "shifted"):
        cv2.rectangle(mask, centre - radius, centre + radius, 255, cv2.FILLED)
        around = cv2.dilate(mask, np.ones((radius, radius))) > mask
        paint = np.median(pixels[around], 0)
        if kind == "shifted":
            paint = np.roll(pixels, reach[::-1], (0, 1))
    elif kind == "bridged":
        cv2.line(mask, centre - reach // 2, centre + reach // 2, 255, radius, cv2.LINE_AA)
        shine = cv2.GaussianBlur(rng.normal(0, 1, mat.shape), (0, 0), radius / 6)
        paint = _SOLDER + 45 * (shine / shine.std())[..., None]
    else:
        path = centre + np.arange(-2, 3)[:, None] * reach + rng.normal(0, radius / 6, (5, 2))
        cv2.polylines(mask, [path.astype(np.int32)], False, 255, 1 + radius // 12, cv2.LINE_AA)
        paint = np.array(_BARE)
    cover = cv2.GaussianBlur(mask, (0, 0), 0.7)[..., None] / 255
    return (pixels * (1 - cover) + paint * cover).clip(0, 255).round().astype(np.uint8)


def paint_spot(
    pixels: np.ndarray, mat: np.ndarray, diameter: int, rng: np.random.Generator
) -> np.ndarray:
    """A copy of `pixels` with a round spot: black on a light ground, and white on a dark one."""
    x, y = _place(pixels, mat, round(_RADIUS[1] * np.sqrt(mat.size)), rng).tolist()
    radius = diameter // 2
    ground = pixels[max(y - radius, 0) : y + radius, max(x - radius, 0) : x + radius]
    tone = (0 if ground.mean() > 127 else 255,) * 3
    return cv2.circle(pixels.copy(), (x, y), radius, tone, cv2.FILLED, cv2.LINE_AA)


def _place(
    pixels: np.ndarray, mat: np.ndarray, radius: int, rng: np.random.Generator
) -> np.ndarray:
    """A random (x, y) off the mat, the likelier the more detail lies within `radius` of it."""
    detail = (cv2.blur(edge_strength(pixels), (2 * radius,) * 2).astype(float) + 1e-3) ** 2 * ~mat
    chosen = rng.choice(mat.size, p=detail.ravel() / detail.sum())
    return np.array(np.unravel_index(chosen, mat.shape)[::-1])

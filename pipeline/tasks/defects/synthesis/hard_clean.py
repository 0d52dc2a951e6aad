"""Synthesises hard negatives: a template with the harmless variation of a good board."""

import cv2
import numpy as np

# Set by hand, as are the ranges of the random draws.
_DRIFT_SCALE = 250  # px over which the misalignment varies
_FINE_SCALE, _COARSE_SCALE = 4, 20  # px over which an edge's roughness varies
_MAX_BIAS = 0.3  # of the threshold, as a fraction of the grey range
_REDUCED_STRENGTH = 0.4
_SPECK_AREA = 30  # px


def hard_clean(template: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return a grey or BGR template as a good board would show it.

    It gets a small elastic deformation, over- or under-etching, and ragged edges. A bilevel
    template keeps its number of connected components.
    """
    if template.ndim == 3:
        return _photographed_again(template, rng)
    height, width = template.shape

    def noise(scale: int) -> np.ndarray:
        coarse = rng.standard_normal((height // scale + 2, width // scale + 2), np.float32)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    y, x = np.indices(template.shape, np.float32)
    drift = rng.uniform(0.1, 0.9)
    x, y = (axis + drift * noise(_DRIFT_SCALE) for axis in (x, y))
    deformed = cv2.remap(template, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    blurred = cv2.GaussianBlur(deformed.astype(np.float32), (0, 0), rng.uniform(0.8, 1.6))
    # A bias in the threshold moves a blurred edge. Its constant part etches, and its noise frays.
    bias = (
        rng.normal(0, 0.1)
        + rng.uniform(0, 0.1) * noise(_FINE_SCALE)
        + rng.uniform(0, 0.08) * noise(_COARSE_SCALE)
    )
    if not np.isin(template[::7, ::7], (0, 255)).all():
        edges = cv2.morphologyEx(blurred, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        return np.clip(deformed + bias * edges + 2 * noise(1), 0, 255).astype(np.uint8)
    # Etching that joins or cuts a net would be a defect, so it is eased until it does not.
    original_counts = _component_counts(template)
    bias = np.clip(bias, -_MAX_BIAS, _MAX_BIAS)
    for grey, strength in (blurred, 1), (blurred, _REDUCED_STRENGTH), (deformed, _REDUCED_STRENGTH):
        scan = (grey > 255 * (0.5 + strength * bias)) * np.uint8(255)
        if _component_counts(scan) == original_counts:
            return scan
    return template.copy()


def _photographed_again(template: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A BGR template a fraction of a pixel out of line, softer, and with new noise."""
    size = np.array(template.shape[1::-1])
    centre = (size - 1) / 2 + rng.normal(0, 0.3, 2)
    moved = cv2.getRectSubPix(template, size.tolist(), centre.tolist())
    noise = rng.standard_normal(template.shape, np.float32) * rng.uniform(1, 3)
    return cv2.add(cv2.GaussianBlur(moved, (0, 0), rng.uniform(0.3, 1)), noise, dtype=cv2.CV_8U)


def _component_counts(image: np.ndarray) -> list[int]:
    """Count the connected components of each tone, ignoring specks."""
    areas = (
        cv2.connectedComponentsWithStats(tone)[2][1:, cv2.CC_STAT_AREA] for tone in (image, ~image)
    )
    return [int((tone_areas > _SPECK_AREA).sum()) for tone_areas in areas]

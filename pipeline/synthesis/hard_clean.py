"""Hard clean pairs: a template as a good board would show it, which is never exactly."""

import cv2
import numpy as np


def hard_clean(template: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """`template` slightly out of line, over- or under-etched, and with ragged edges."""
    height, width = template.shape

    def noise(grain: int) -> np.ndarray:
        coarse = rng.standard_normal((height // grain + 2, width // grain + 2), np.float32)
        return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)

    y, x = np.indices(template.shape, np.float32)
    drift = rng.uniform(0.1, 0.9)
    moved = cv2.remap(
        template,
        x + drift * noise(250),
        y + drift * noise(250),
        cv2.INTER_LINEAR,
        borderMode=cv2.BORDER_REPLICATE,
    )
    soft = cv2.GaussianBlur(moved.astype(np.float32), (0, 0), rng.uniform(0.8, 1.6))
    # Moving the threshold across a blurred edge moves the edge: evenly to etch, unevenly to fray.
    bias = rng.normal(0, 0.1) + rng.uniform(0, 0.1) * noise(4) + rng.uniform(0, 0.08) * noise(20)
    if not np.isin(template[::7, ::7], (0, 255)).all():
        edges = cv2.morphologyEx(soft, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
        return np.clip(moved + bias * edges + 2 * noise(1), 0, 255).astype(np.uint8)
    # Etching that joins or cuts a net would be a defect, so it is eased until it does not.
    wanted = _regions(template)
    for grey, strength in ((soft, 1), (soft, 0.4), (moved, 0.4)):
        scan = (grey > 255 * (0.5 + strength * np.clip(bias, -0.3, 0.3))) * np.uint8(255)
        if _regions(scan) == wanted:
            return scan
    return template.copy()


def _regions(picture: np.ndarray) -> list[int]:
    """How many regions each tone has, but for specks."""
    areas = (
        cv2.connectedComponentsWithStats(t)[2][1:, cv2.CC_STAT_AREA] for t in (picture, ~picture)
    )
    return [int((own > 30).sum()) for own in areas]

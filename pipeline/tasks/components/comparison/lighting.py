"""Gives a registered photo the good board's exposure, white balance and shading."""

import cv2
import numpy as np

from aoi.pipeline.system.errors import InputError

# Set on the train and val designs of FICS-PCB.
_SAMPLES = 160  # along the longer side
_SATURATED = 244
_FULLY_TRUSTED = 25  # the good board's grey level, below which a sample counts less
_MOST_GAIN = 2.5
# From coarse to fine: the Gaussian's width as a share of the longer side, and the error in the
# logarithm of the gain beyond which a sample is taken for a fault.
_PASSES = ((0.12, 0.3), (0.06, 0.2), (0.06, 0.1), (0.04, 0.1), (0.03, 0.05), (0.03, 0.03))


def matched_lighting(photo: np.ndarray, good: np.ndarray, area: np.ndarray) -> np.ndarray:
    """`photo` times a smooth gain for each channel, which is fitted within the mask `area`.

    The gain is a robust local mean, so that a changed part does not bend it.
    """
    height, width = area.shape
    step = max(max(height, width) // _SAMPLES, 1)
    whole = np.s_[: height // step * step, : width // step * step]
    seen, wanted, inside = (
        cv2.resize(each[whole], None, None, 1 / step, 1 / step, cv2.INTER_AREA)
        for each in (photo, good, area)
    )
    trust = (inside[..., None] > 200) * np.minimum(wanted / np.float32(_FULLY_TRUSTED), 1)
    ratios = np.log((wanted + np.float32(1)) / (seen + np.float32(1)))
    overall = np.median(ratios[inside > 200], 0)
    if abs(overall.mean()) > np.log(_MOST_GAIN):
        tone = "darker" if overall.mean() > 0 else "brighter"
        raise InputError(f"is far {tone} than the good board; check the light")
    gain = np.zeros_like(ratios) + overall
    for share, limit in _PASSES:
        errors = ratios - gain
        # A saturated sample only shows that the gain is at least, or at most, its ratio.
        usable = trust * (np.where(errors > 0, seen, wanted) < _SATURATED)
        weights = usable / (1 + (errors**2 * usable).mean(2, keepdims=True) / limit**2) ** 2
        gain += _smoothed(errors * weights, share) / (_smoothed(weights, share) + 0.005)
    factors = cv2.resize(np.exp(gain), (width, height))
    lit = cv2.multiply(photo, factors, dtype=cv2.CV_8U)
    # A saturated pixel is at least this bright, and may be any brighter.
    return cv2.max(lit, good & cv2.threshold(photo, _SATURATED, 255, cv2.THRESH_BINARY)[1])


def _smoothed(values: np.ndarray, share: float) -> np.ndarray:
    return cv2.GaussianBlur(values, (0, 0), share * max(values.shape[:2]))

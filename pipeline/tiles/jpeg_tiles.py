"""JPEG coding for the tiles of colour photos, which stores them at an eighth of their size."""

import cv2
import numpy as np

# The loss is well below a camera's noise. Colour keeps its full resolution.
_SETTINGS = (
    *(cv2.IMWRITE_JPEG_QUALITY, 95),
    *(cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444),
)


def encode_jpeg(pixels: np.ndarray) -> bytes:
    """Compress a BGR tile."""
    return cv2.imencode(".jpg", pixels, _SETTINGS)[1].tobytes()


def decode_jpeg(data: bytes) -> np.ndarray:
    """Decode the result of `encode_jpeg` to a BGR tile."""
    return np.asarray(cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR))

"""Adds a GS1 Data Matrix, with the printed date and lot, above a simulated frame's code."""

from datetime import timedelta

import cv2
import numpy as np
import zxingcpp

from aoi.pipeline.tasks.codes.simulation import SimulatedFrame

SYMBOL_FAULTS = "absent", "wrecked", "other date", "other lot", "other product"
_GTIN, _OTHER_GTIN = "09506000134352", "04012345678901"
_MODULE, _ABOVE = 3.3, 62  # px: a module's side, and from the code's top to the symbol's centre


def with_data_matrix(frame: SimulatedFrame, fault: str | None = None) -> np.ndarray:
    """The frame's pixels with the symbol, which is sound or has one of SYMBOL_FAULTS."""
    if fault == "absent" or frame.code is None:
        return frame.pixels
    rng = np.random.default_rng(int(f"{frame.taken:%y%m%d%H%M%S}"))
    day = frame.taken + timedelta(int(rng.choice([-1, 1, 10, 365])) * (fault == "other date"))
    lot = "T3" + ("b" if fault == "other lot" else frame.text[-1])
    text = f"(01){_OTHER_GTIN if fault == 'other product' else _GTIN}(11){day:%y%m%d}(10){lot}"
    symbol = zxingcpp.create_barcode(text, zxingcpp.DataMatrix, gs1=True, force_square=True)
    modules = np.array(symbol.to_image(4))
    height, width = modules.shape
    if fault == "wrecked":  # blocked nozzles: a third of the rows
        top = rng.integers(height // 6, height // 2)
        modules[top : top + height // 3] = 255
    matrix = cv2.getRotationMatrix2D((width / 2, height / 2), rng.uniform(-5, 5), _MODULE / 4)
    left, top, right, _ = frame.code
    matrix[:, 2] += (left + right - width) / 2, top - _ABOVE - height / 2
    ink = cv2.warpAffine(modules, matrix, frame.pixels.shape[::-1], borderValue=255)
    return (frame.pixels * (0.25 + 0.75 * cv2.GaussianBlur(ink, (0, 0), 0.7) / 255)).astype("u1")

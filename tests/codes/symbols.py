"""Draws barcodes with known contents."""

import cv2
import numpy as np
import zxingcpp

GTIN, OTHER_GTIN = "09506000134352", "04012345678901"


def symbol(text, kind="Data Matrix", module=4, dot=0):
    """Black on white, with a quiet zone. `dot` is the width of a drop, as a share of a module."""
    kind = zxingcpp.barcode_format_from_str(kind)
    options = {"gs1": True} if text[0] == "(" else {}
    modules = np.array(zxingcpp.create_barcode(text, kind, **options).to_image(1))
    pixels = cv2.resize(modules, None, fx=module, fy=module, interpolation=cv2.INTER_NEAREST)
    if dot:
        pixels[:] = 255
        for centre in (np.argwhere(modules < 128)[:, ::-1] + 0.5) * module * 16:
            cv2.circle(pixels, centre.astype(int), int(8 * dot * module), 0, -1, cv2.LINE_AA, 4)
    return pixels


def stamp(frame, pixels, centre, angle=0):
    """`frame` with `pixels` printed on it around `centre`, and a little blurred."""
    middle = (np.array(pixels.shape[::-1]) - 1) / 2
    matrix = cv2.getRotationMatrix2D(middle, angle, 1)
    matrix[:, 2] += centre - middle
    ink = cv2.warpAffine(pixels, matrix, frame.shape[::-1], borderValue=255)
    return (frame * (0.25 + 0.75 * cv2.GaussianBlur(ink, (0, 0), 0.6) / 255)).astype(np.uint8)

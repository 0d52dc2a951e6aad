"""The shortcut for grey BMP files, against OpenCV's decoder."""

import io
import struct

import cv2
import numpy as np
import pytest
from PIL import Image

from aoi.pipeline.images.bmp import grey_pixels


def bmp_of(image):
    image.save(file := io.BytesIO(), "BMP")
    return file.getvalue()


@pytest.mark.parametrize("width", [1, 5, 6, 7, 8])
@pytest.mark.parametrize("direction", [1, -1])
def test_any_padding_and_either_order_of_rows(rng, width, direction):
    data = bmp_of(Image.fromarray(rng.integers(0, 256, (9, width), np.uint8)))
    data = data[:22] + struct.pack("<i", 9 * direction) + data[26:]
    np.testing.assert_array_equal(grey_pixels(data), cv2.imdecode(np.frombuffer(data, "u1"), 0))


def test_every_other_file_is_left_to_the_decoder(rng):
    image = Image.fromarray(rng.integers(0, 256, (9, 8), np.uint8))
    whole, inverted = bmp_of(image), image.convert("P")
    inverted.putpalette(np.repeat(np.arange(255, -1, -1), 3).tolist())
    for data in (bmp_of(inverted), bmp_of(image.convert("RGB")), whole[:-1], whole[:20], b""):
        assert grey_pixels(data) is None

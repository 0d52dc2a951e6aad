from pathlib import Path

import cv2
import numpy as np
import pytest

from aoi.pipeline.images.blur import added_variance, edge_blur, sharpness, two_tone_blur
from aoi.pipeline.tasks.defects.pixels.light import Levels

PHOTO = cv2.imread(str(Path(__file__).parents[1] / "stored/1/photo.jpg"))
CHESSBOARD = np.kron(np.indices((12, 12)).sum(0) % 2 * 160 + 40, np.ones((32, 32))).astype("u1")


def blurred(image, sigma):
    return cv2.GaussianBlur(image, (0, 0), sigma)


@pytest.mark.parametrize("sigma", [1.5, 2, 3])
def test_each_measure_in_pixels_recovers_a_planted_blur(sigma, rng):
    soft = (blurred(CHESSBOARD, sigma) + rng.normal(0, 2, CHESSBOARD.shape)).astype("u1")
    tones = Levels.constant(soft.shape, 40, 200).split(soft, 0, 0)
    photo, reference = (cv2.merge([grey] * 3) for grey in (soft, CHESSBOARD))
    measured = {
        "two tones": two_tone_blur(tones.binary, tones.midtones),
        "edges": edge_blur(photo),
        "reference": added_variance(photo, reference) ** 0.5,
    }
    assert measured == pytest.approx(dict.fromkeys(measured, sigma), rel=0.25)


@pytest.mark.parametrize(
    ("sigma", "blur", "sharp"),
    [(0.1, 1.1200, 0.5813), (1, 1.5656, 0.4778), (2, 2.1770, 0.3661), (4, 3.8294, 0.2936)],
)
def test_the_units_of_stored_limits_do_not_change(sigma, blur, sharp):
    """The values are those of release 4151c54."""
    soft = blurred(PHOTO, sigma)
    assert edge_blur(soft) == pytest.approx(blur, abs=1e-3)
    assert sharpness(cv2.cvtColor(soft, cv2.COLOR_BGR2GRAY)) == pytest.approx(sharp, abs=1e-3)

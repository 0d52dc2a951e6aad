"""Photos on which no parts can be counted, judged by the components model of release 0.1."""

from pathlib import Path

import cv2
import numpy as np
import pytest

import aoi
from aoi.pipeline.images.blur import edge_blur
from aoi.pipeline.tasks.components.image_quality import quality_problem

STORED = Path(__file__).parents[1] / "stored/1"
PHOTO = cv2.imread(str(STORED / "photo.jpg"))
NOISE = np.random.default_rng(0).integers(0, 9, PHOTO.shape, "u1")


@pytest.fixture(scope="module")
def model():
    return aoi.load_model(STORED / "models/components")


@pytest.mark.parametrize(
    ("photo", "cause"),
    [
        (PHOTO * 0, "too dark"),
        (PHOTO // 6 + NOISE, "too dark"),
        (NOISE + 200, "blank"),
        (np.full((1, 1, 3), 99, "u1"), "blank"),
        (cv2.add(cv2.GaussianBlur(PHOTO, (0, 0), 4), NOISE), "blurred"),
        (cv2.blur(PHOTO, (25, 1)), "blurred"),
        (np.random.default_rng(0).integers(0, 256, PHOTO.shape, "u1"), "no board"),
    ],
)
def test_an_unfit_photo_is_an_error_that_names_its_cause(model, photo, cause):
    result = model.inspect(photo[..., ::-1])
    assert result.verdict == "error" and cause in result.reason


def test_a_dim_noisy_or_small_board_still_passes(model):
    on_a_backdrop = cv2.copyMakeBorder(PHOTO, *(500,) * 4, cv2.BORDER_CONSTANT, value=(250,) * 3)
    for photo in PHOTO, (PHOTO * 0.6).astype("u1") + NOISE, on_a_backdrop:
        assert model.inspect(photo[..., ::-1]).verdict == "counted"


def test_blur_is_measured_in_pixels_against_the_models_own_limit():
    soft = cv2.GaussianBlur(PHOTO, (0, 0), 4)
    assert edge_blur(soft) == pytest.approx(4, abs=0.7)
    assert quality_problem(soft, 9, {}) and not quality_problem(soft, 9, {"blur_limit": 6})
    assert "no board" in quality_problem(PHOTO, 2, {"fewest_parts": 3}) and not quality_problem(
        PHOTO, 2, {}
    )

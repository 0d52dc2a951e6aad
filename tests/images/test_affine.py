import cv2
import numpy as np
import pytest

from aoi.pipeline.geometry.affine import angle_of, chain, refine_by_ecc, sample, scale_of, scaling


@pytest.fixture
def image(rng):
    return cv2.GaussianBlur(rng.normal(size=(160, 200)).astype(np.float32), (0, 0), 5)


def planted(degrees, scale):
    """A clockwise turn and a zoom about the middle of a 100 px reference that lies at (40, 30)."""
    return chain(scaling(1, (40, 30)), cv2.getRotationMatrix2D((50, 50), -degrees, scale))


@pytest.mark.parametrize(("scale", "rigid"), [(1, True), (1.04, False)])
def test_ecc_recovers_a_planted_map(image, scale, rigid):
    reference, start = sample(image, planted(3, scale), (100, 100)), scaling(1, (41, 29))
    fit = refine_by_ecc(reference, image, start, iterations=30, tolerance=1e-6, rigid=rigid)
    assert fit.correlation > 0.99
    np.testing.assert_allclose(fit.affine, planted(3, scale), atol=0.05)
    assert angle_of(fit.affine) == pytest.approx(3, abs=0.05)
    assert scale_of(fit.affine) == pytest.approx(scale, abs=0.002)


def test_ecc_refuses_a_blank_image_and_too_much_stretch(image):
    reference, start = sample(image, planted(0, 1.04), (100, 100)), planted(0, 1)
    stop = {"iterations": 30, "tolerance": 1e-6}
    assert refine_by_ecc(reference, 0 * image, start, **stop) is None
    assert refine_by_ecc(reference, image, start, **stop, stretch=(0.98, 1.02)) is None
    assert refine_by_ecc(reference, image, start, **stop, stretch=(0.95, 1.05))


@pytest.mark.parametrize(("fill", "beyond"), [(0, 0), (128, 128), (None, 7)])
def test_pixels_beyond_the_image_are_filled(fill, beyond):
    seen = sample(np.full((4, 4, 3), 7, np.uint8), scaling(1, (2, 0)), (4, 1), fill=fill)
    assert seen.tolist() == [[[7] * 3] * 2 + [[beyond] * 3] * 2]

import numpy as np
import pytest

from aoi.pipeline.geometry import boxes


@pytest.mark.parametrize("seed", range(10))
def test_overlapping_agrees_with_trying_every_pair(seed):
    rng = np.random.default_rng(seed)
    a, b = (
        boxes.around(rng.uniform(-50, 900, (n, 2)), rng.lognormal(3, 1.2, (n, 2)))
        for n in (150, 90)
    )
    a_groups, b_groups = rng.integers(3, size=150), rng.integers(3, size=90)
    expected = (boxes.iou(a[:, None], b[None]) > 0) & (a_groups[:, None] == b_groups)
    assert expected.sum() > 10
    np.testing.assert_array_equal(boxes.overlapping(a, b, a_groups, b_groups), np.nonzero(expected))


def test_edges_are_exclusive():
    first, touching, half = np.array([[0, 0, 10, 10], [10, 0, 20, 10], [5, 0, 15, 10]])
    assert boxes.iou(first, touching) == 0
    assert boxes.iou(first, half) == pytest.approx(1 / 3)

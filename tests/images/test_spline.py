import os
import subprocess
import sys

import numpy as np
import pytest
from scipy import linalg
from scipy.interpolate import BSpline

from aoi.pipeline.geometry.spline import Basis, basis_weights


def scipy_design(at, length, controls):
    knots = np.arange(-3, controls + 1) * length / (controls - 3)
    return BSpline.design_matrix(at.clip(0, length), knots, 3, extrapolate=True).toarray()


@pytest.mark.parametrize("controls", [4, 5, 23])
def test_the_basis_is_scipys(controls, rng):
    at = np.append(rng.uniform(0, 900, 200), [-5, 0, 450, 900, 905])
    indices, weights = basis_weights(at, 900, controls)
    design = np.zeros((len(at), controls))
    np.put_along_axis(design, indices, weights, axis=1)
    np.testing.assert_allclose(design, scipy_design(at, 900, controls), atol=1e-12)


@pytest.mark.parametrize("count", [1, 300])
@pytest.mark.parametrize("shape", [(4, 4), (5, 5), (12, 9), (9, 12), (4, 16), (4, 30), (30, 5)])
def test_the_fit_is_that_of_a_dense_solve(shape, count, rng):
    (rows, columns), size, stiffness, tension = shape, (1300, 700), 0.01, 0.0005
    points, values = rng.random((count, 2)) * size, rng.normal(0, 3, (count, 2))
    edges = rng.normal(size=(count, 2))  # each match is certain in one direction only
    information = edges[:, :, None] * edges[:, None, :]

    down = scipy_design(points[:, 1], size[1], rows)
    across = scipy_design(points[:, 0], size[0], columns)
    design = np.kron(linalg.khatri_rao(down.T, across.T).T, np.eye(2))

    def squared_differences(in_y, in_x):
        steps = np.kron(np.diff(np.eye(rows), in_y, 0), np.diff(np.eye(columns), in_x, 0))
        return np.kron(steps.T @ steps, np.eye(2))

    curvature = sum(squared_differences(*order) for order in [(2, 0), (1, 1), (1, 1), (0, 2)])
    slope = squared_differences(1, 0) + squared_differences(0, 1) + squared_differences(0, 0) / 100
    weighted = design.T @ linalg.block_diag(*information)
    normal = weighted @ design + stiffness * curvature + tension * slope
    expected = linalg.solve(normal, weighted @ values.ravel(), assume_a="pos")

    basis = Basis.at(points, size, shape)
    fitted = basis.fit(values, information, stiffness=stiffness, tension=tension)
    np.testing.assert_allclose(fitted, expected.reshape(rows, columns, 2), atol=1e-7)
    np.testing.assert_allclose(basis.evaluate(fitted).ravel(), design @ expected, atol=1e-7)


SCRIPT = """
import sys, numpy as np, threadpoolctl, aoi.pipeline.tasks.defects.registration.aligned_scan
from aoi.pipeline.system.blas import single_threaded_blas
from aoi.pipeline.geometry.spline import Basis

def fit(side):
    basis = Basis.at(np.ones((1, 2)), (9, 9), (side, side))
    basis.fit(np.ones((1, 2)), np.eye(2)[None], stiffness=1, tension=1)

def threads():
    return {each["num_threads"] for each in threadpoolctl.threadpool_info()}

with single_threaded_blas():
    fit(10)
    assert not {"scipy", "PIL"} & set(sys.modules)
    fit(11)
    assert "scipy" in sys.modules and threads() == {1}, threads()
"""


def test_only_a_large_fit_imports_scipy_and_its_blas_is_limited_too():
    subprocess.run(
        [sys.executable, "-c", SCRIPT], env=os.environ | {"OMP_NUM_THREADS": "2"}, check=True
    )

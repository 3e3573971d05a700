from __future__ import annotations

import numpy as np
import pytest

from streamts.kernels.learners import kalman
from streamts.kernels.runtime.compiler import entry
from streamts.kernels.runtime.layout import Matrix, Vector


@entry
def update(weights: Vector, covariance: Matrix, row: Vector, gain: Vector, error: float) -> None:
    kalman.correct(weights, covariance, gain, error, kalman.spread(covariance, row, gain) + 1.0)


@pytest.mark.parametrize("n", [0, 1, 3, 4, 7, 12, 17, 31, kalman.FEW + 1])
def test_updates_add_up_to_ridge_regression(n):
    rng = np.random.default_rng(n)
    rows, ys = rng.normal(size=(100, n)), rng.normal(size=100)
    weights, covariance = np.zeros(n), np.eye(n)
    for row, y in zip(rows, ys, strict=True):
        update(weights, covariance, row, np.empty(n), y - weights @ row)
    exact = np.linalg.inv(np.eye(n) + rows.T @ rows)
    np.testing.assert_allclose(covariance, exact, atol=1e-12)
    np.testing.assert_allclose(weights, exact @ rows.T @ ys, atol=1e-12)
    assert np.array_equal(covariance, covariance.T)

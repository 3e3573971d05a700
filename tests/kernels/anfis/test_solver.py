"""The compiled solver against NumPy."""

import numpy as np
import pytest

import streamts as st
from streamts.kernels.learners.anfis import algebra, building, solver, survey, training
from streamts.kernels.learners.anfis.rules import n_consequents


def test_weights_ridge_noise_and_covariance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2))
    y = np.sin(2 * X[:, 0]) * X[:, 1] + rng.normal(0, 0.1, 150)
    model = st.ANFISRegressor(max_rules=7)
    model._start(("a", "b"))
    arguments = model._plan, model._state, np.column_stack([rng.uniform(0.5, 2, 150), y, X])
    training.begin(*arguments)
    training.build(*arguments, np.empty(150), building.FENCE, building.READY)
    fuzzy, table = model._fields.fuzzy, arguments[2]
    n, ridge = n_consequents(fuzzy.rules), fuzzy.rules.ridge
    design, ridges = np.empty((150, n)), np.empty(n)
    training.linearise(*arguments, design, np.empty(150))
    targets = table[:, survey.TARGET] * np.sqrt(table[:, survey.WEIGHT])
    solver.write_ridges(fuzzy.rules, ridges, solver.FREEDOM)

    def evidence(ridge):
        """-2 log likelihood of what the shared model cannot fit, and the noise."""
        rest = np.linalg.svd(design[:, :3])[0][:, 3:].T
        own, left = rest @ design[:, 3:], rest @ targets
        shape = np.eye(147) + own @ own.T / ridge
        noise = left @ np.linalg.solve(shape, left) / 147
        return 147 * np.log(noise) + np.linalg.slogdet(shape)[1], noise

    inverse = np.linalg.inv(design.T @ design + np.diag(ridges))
    assert fuzzy.rules.weights[:n] == pytest.approx(inverse @ design.T @ targets, rel=1e-5)
    assert evidence(ridge) < min(evidence(ridge * 3.2), evidence(ridge / 3.2))
    assert fuzzy.rules.noise == pytest.approx(evidence(ridge)[1], rel=0.01)
    assert fuzzy.covariance[: n * n] == pytest.approx(fuzzy.rules.noise * inverse.ravel(), rel=1e-5)


@pytest.mark.parametrize("n", [1, 4, 7, 8, 13, 22])
def test_algebra_on_a_lower_triangle(n):
    rng = np.random.default_rng(n)
    rows, x, lower, out = rng.normal(size=(6, n)), rng.normal(size=n), np.zeros((n, n)), np.empty(n)
    algebra.add_gram(lower, rows)
    algebra.subtract_outer(lower, x, 0.5)
    algebra.multiply(lower, x, out)
    assert out == pytest.approx((rows.T @ rows - 0.5 * np.outer(x, x)) @ x)


@pytest.mark.parametrize("size", [1, 2, 9, 50])
def test_select_agrees_with_sorting(size):
    values = np.random.default_rng(size).integers(0, 10, size).astype(float)
    assert [algebra.select(values.copy(), rank) for rank in range(size)] == sorted(values)

"""The compiled solver against NumPy."""

import numpy as np
import pytest

import streamts as st
from streamts.kernels.learners.anfis import algebra, solver, survey, training
from streamts.kernels.learners.anfis.rules import n_weights


def test_weights_held_out_error_and_covariance():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 2))
    y = np.sin(2 * X[:, 0]) + rng.normal(0, 0.1, 150)
    model = st.ANFISRegressor(max_rules=7)
    model._start(("a", "b"))
    arguments = model._plan, model._state, np.column_stack([rng.uniform(0.5, 2, 150), y, X])
    assert training.begin(*arguments, np.empty(150)) == 150
    fuzzy, table = model._fields.fuzzy, arguments[2]
    n = n_weights(fuzzy.rules, False)
    design, targets, ridges = np.empty((150, n)), np.empty(150), np.empty(n)
    training.linearise(*arguments, design, targets)  # the weights are still zero
    assert targets == pytest.approx(table[:, survey.TARGET] * np.sqrt(table[:, survey.WEIGHT]))

    training.solve_consequents(*arguments, True)
    training.finish(*arguments)
    solver.write_ridges(fuzzy.rules, ridges, solver.FREEDOM)

    def solve(rows):
        gram = design[rows].T @ design[rows] + np.diag(ridges)
        return np.linalg.solve(gram, design[rows].T @ targets[rows])

    every = np.arange(150)
    held_out = [targets[t] - design[t] @ solve(every != t) for t in every]
    covariance = fuzzy.rules.noise * np.linalg.inv(design.T @ design + np.diag(ridges))
    assert fuzzy.rules.weights[:n] == pytest.approx(solve(every), rel=1e-5)
    assert fuzzy.rules.noise == pytest.approx(np.mean(np.square(held_out)))
    assert fuzzy.covariance[: n * n] == pytest.approx(covariance.ravel(), rel=1e-5)


@pytest.mark.parametrize("size", [1, 2, 9, 50])
def test_select_agrees_with_sorting(size):
    values = np.random.default_rng(size).integers(0, 10, size).astype(float)
    assert [algebra.select(values.copy(), rank) for rank in range(size)] == sorted(values)

"""Gradients against finite differences."""

import numpy as np
import pytest

import streamts as st
from streamts.kernels.learners.anfis import survey, training
from streamts.kernels.learners.anfis.families import FAMILIES, HALF
from streamts.kernels.learners.anfis.rules import n_weights

STEP = 1e-6


@pytest.mark.parametrize("family", FAMILIES)
def test_a_profile(family):
    profile = FAMILIES[family].profile
    assert np.exp(profile(HALF, 0.0)[0]) == pytest.approx(0.5)
    for u, shape in np.random.default_rng(0).uniform([-4, -0.9], [4, 0.9], (200, 2)):
        by_u = profile(u + STEP, shape)[0] - profile(u - STEP, shape)[0]
        by_shape = profile(u, shape + STEP)[0] - profile(u, shape - STEP)[0]
        expected = by_u / (2 * STEP), by_shape / (2 * STEP)
        assert profile(u, shape)[1:] == pytest.approx(expected, rel=1e-4, abs=1e-6)


@pytest.mark.parametrize("init", ["evolving", "grid"])
@pytest.mark.parametrize("family", FAMILIES)
def test_the_output_by_every_weight(init, family):
    rng = np.random.default_rng(0)
    model = st.ANFISRegressor(init=init, mf_type=family, n_mfs=3, max_rules=9, epochs=1)
    model.fit(rng.normal(size=(100, 2)), rng.normal(size=100))
    rules = model._fields.fuzzy.draft.rules
    weights = rules.weights[: n_weights(rules, True)]
    weights[:] = rng.uniform(-0.3, 0.3, len(weights))
    table = rng.normal(size=(20, survey.INPUTS + 2))
    table[:, survey.WEIGHT], table[0, survey.INPUTS] = 1.0, np.nan

    def linearise(change):
        gradients, errors = np.empty((len(table), len(weights))), np.empty(len(table))
        weights[:] += change
        training.linearise(model._plan, model._state, table, gradients, errors)
        weights[:] -= change
        return gradients, errors

    changes = STEP * np.eye(len(weights))
    expected = [(linearise(-change)[1] - linearise(change)[1]) / (2 * STEP) for change in changes]
    np.testing.assert_allclose(linearise(0.0)[0].T, expected, rtol=1e-4, atol=1e-6)

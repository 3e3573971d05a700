import numpy as np
import pandas as pd
import pytest

import streamts as st
from tests.series import ar1

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 3))
Y = 5 + X @ [2, -1, 0.5] + RNG.normal(0, 0.5, 3000)


@pytest.mark.parametrize(
    ("scales", "offset"), [([1, 1, 1], 0), ([1e-8, 1, 1e8], 0), ([1, 1, 1], 1e6)]
)
def test_agrees_with_least_squares_in_any_units(scales, offset):
    model = st.RLSRegressor(forgetting=1)
    model.learn_many(X * scales + offset, Y)
    exact = np.linalg.lstsq(np.c_[np.ones(3000), X], Y)[0]
    assert np.multiply(list(model.weights.values()), scales) == pytest.approx(exact[1:], abs=0.005)
    assert model.predict_many(np.full((1, 3), offset)) == pytest.approx(exact[0], abs=0.005)


def test_forgetting_follows_a_change():
    model = st.RLSRegressor(forgetting=0.98)
    model.learn_many(X, np.where(np.arange(3000) < 2500, Y, -Y))
    assert model.weights == pytest.approx({"x1": -2, "x2": 1, "x3": -0.5}, abs=0.2)
    assert model.intercept == pytest.approx(-5, abs=0.2)


@pytest.mark.parametrize("at", [0, 1, 6, 20, 2500])
@pytest.mark.parametrize("bad", [np.nan, 1e6])
@pytest.mark.parametrize("column", [0, 3])
def test_one_bad_value_does_no_harm(at, bad, column):
    table, model = np.c_[X, Y], st.RLSRegressor()
    table[at, column] = bad
    model.learn_many(table[: at + 300, :3], table[: at + 300, 3])
    assert np.abs(model.predict_many(X) - Y).mean() < 0.44  # the noise alone gives 0.4


def test_learns_again_after_a_long_exact_spell():
    model = st.RLSRegressor()
    model.learn_many(np.tile(X, (10, 1)), np.tile(X[:, 0], 10))
    model.learn_many(X, Y)
    assert np.abs(model.predict_many(X) - Y).mean() < 0.5


def test_columns_match_by_name():
    frame, model = pd.DataFrame(X, columns=list("abc"), index=range(10, 3010)), st.RLSRegressor()
    model.learn_many(frame, Y)
    pd.testing.assert_series_equal(
        model.predict_many(frame[list("cab")]), model.predict_many(frame)
    )
    assert model.predict_many(frame).index.equals(frame.index)
    with pytest.raises(ValueError, match="2 unnamed columns"):
        model.predict_many(X[:, :2])


def test_a_feature_that_wakes_up_is_learned():
    table = X * np.where(np.arange(3000) < 500, 1e-30, 1)[:, None]
    ys, model = table @ [2, -1, 0.5] + Y - X @ [2, -1, 0.5], st.RLSRegressor()
    model.learn_many(table[:500], ys[:500])
    assert np.abs(model.predict_many(X) - 5).max() < 1
    model.learn_many(table[500:1000], ys[500:1000])
    assert np.abs(model.predict_many(X) - Y).mean() < 0.44


def test_follows_a_shift_in_the_target():
    model = st.RLSRegressor()
    model.learn_many(X[:1200], Y[:1200] + 500 * (np.arange(1200) < 1100))
    assert np.abs(model.predict_many(X) - Y).mean() < 0.6


@pytest.mark.parametrize("make", [st.RLSRegressor, st.ANFISRegressor])
@pytest.mark.parametrize("every", [200, 1600, 9000])
def test_a_rare_flag_does_not_take_up_the_noise(make, every):
    steps = np.arange(4 * every)
    table = np.c_[np.random.default_rng(1).normal(size=len(steps)), steps % every == every // 2]
    ys, model, start = 75 + 5 * table[:, 0] + ar1(len(steps), 0, phi=0.95, sigma=1), make(), 0
    for flagged in np.flatnonzero(table[:, 1]):
        model.learn_many(table[start:flagged], ys[start:flagged])
        assert ys.min() < model.predict_many(table[[flagged]])[0] < ys.max()
        start = flagged

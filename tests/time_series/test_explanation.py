"""A forecast's parts add up to it, and match those that the series was made of."""

import numpy as np
import pytest

import streamts as st

N, H = 1400, 14
T = np.arange(N + H)
WEEK = np.array([-6.0, -4, -2, 0, 2, 12, -2])[T % 7]
NOISE = np.random.default_rng(0).normal(0, 0.3, N + H)


def total(parts):
    return np.sum(
        [parts.level, parts.calendar, *parts.seasons.values(), *parts.features.values()], 0
    )


@pytest.mark.parametrize("m", [7, 1], ids=["given", "found"])
def test_level_season_and_features_are_recovered(m):
    rng = np.random.default_rng(1)
    promo, temp = 1.0 * (T % 11 == 5), rng.normal(20, 5, N + H)
    X, level = np.c_[promo, temp], 100 + 0.02 * T
    model = st.AutoForecaster(m, H)
    model.learn_many((level + WEEK + 30 * promo + 2 * (temp - 20) + NOISE)[:N], X[:N])
    parts = model.explain(H, X[N:])
    assert parts.forecast == model.forecast(H, X[N:]) == pytest.approx(total(parts))
    assert parts.level == pytest.approx(level[N:], abs=1.5)
    assert np.sum(list(parts.seasons.values()), 0) == pytest.approx(WEEK[N:], abs=1.5)
    assert parts.features["x1"] == pytest.approx(30 * promo[N:], abs=1.5)
    assert parts.features["x2"] == pytest.approx(2 * (temp[N:] - 20), abs=1.5)
    assert parts.calendar == [0] * H


def test_two_seasons_are_told_apart():
    short, long = 5 * np.sin(T * np.pi / 2), 8 * np.sin(T * np.pi / 20)
    model = st.AutoForecaster((4, 40), H)
    model.learn_many((50 + short + long + NOISE)[:N])
    parts = model.explain(H)
    assert parts.seasons[4] == pytest.approx(short[N:], abs=0.7)
    assert parts.seasons[40] == pytest.approx(long[N:], abs=0.7)
    assert parts.level == pytest.approx([50] * H, abs=0.7)


@pytest.mark.parametrize("horizon", [0, 1, 30])
@pytest.mark.parametrize("n", [0, 3, 200])
def test_parts_add_up_at_any_age_and_under_bounds(n, horizon):
    model, X = st.AutoForecaster(7, bounds=(0, 20)), np.random.default_rng(2).random((230, 2))
    model.learn_many(((10 + WEEK[:230]) * (1 + X).prod(axis=1))[:n], X[:n])
    parts = model.explain(horizon, X[n : n + horizon])
    assert total(parts) == pytest.approx(model.forecast(horizon, X[n : n + horizon]))


def test_features_must_cover_the_horizon():
    with pytest.raises(ValueError, match="xs"):
        st.AutoForecaster().explain(3, [{}])


def test_the_level_stays_where_bounds_cut_an_effect_off():
    x, model = np.random.default_rng(3).random((300, 1)), st.AutoForecaster(1, 3, bounds=(0, 100))
    model.learn_many(50 + 45 * x[:, 0], x)
    parts = model.explain(3, np.array([[0.5], [2], [-3]]))
    assert parts.level == pytest.approx([50 + 45 * x.mean()] * 3, abs=1)

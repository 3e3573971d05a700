"""AutoForecaster's features compete with having none, and their effects can be read."""

import numpy as np
import pandas as pd
import pytest

import streamts as st
from tests.series import load

N = 1500


def error(ys, X=None, m=24, horizon=6):
    forecasts = st.evaluate.backtest(st.AutoForecaster(m, horizon), ys, horizon, X)
    origins = np.arange(len(ys) // 3, len(ys) - horizon)
    return np.abs(forecasts[origins] - ys[origins[:, None] + np.arange(1, horizon + 1)]).mean()


def shop(level, n=N):
    """Daily sales that a promotion doubles, and whose elasticity to the price is -2."""
    rng = np.random.default_rng(0)
    promo = 1.0 * (rng.random(n // 3) < 0.15).repeat(3)
    price = rng.choice([4.0, 4.5, 5.0], n // 10).repeat(10)
    rate = level * (1 + 0.3 * np.sin(np.arange(n) * 2 * np.pi / 7)) * 2**promo * (price / 4.5) ** -2
    return 1.0 * rng.poisson(rate), pd.DataFrame({"promo": promo, "price": price})


def useless():
    rng = np.random.default_rng(1)
    return {
        "noise": rng.normal(size=N),
        "walk": rng.normal(size=N).cumsum(),
        "counter": np.arange(N),
        "flag": rng.random(N) < 0.01,
        "wild": rng.normal(size=N) * np.where(rng.random(N) < 0.01, 1e4, 1),
    }


@pytest.mark.parametrize("name", useless())
def test_a_useless_feature_costs_next_to_nothing(name):
    X = 1.0 * useless()[name][:, None]
    for ys, m in (load(N), 24), (load(N) * 1.002 ** np.arange(N), 24), (shop(0.3)[0], 7):
        assert error(ys, X, m) < 1.02 * error(ys, None, m)


def test_effects_that_multiply_are_read_in_the_users_units():
    ys, X = shop(200)
    model = st.AutoForecaster(7, 7)
    model.learn_many(ys, X.assign(counter=np.arange(N)))
    promo, price, counter = model.feature_effects().values()
    assert (promo.usual, promo.at_low, price.low, price.high) == (0, 0, 4, 5)
    assert promo.per_unit == pytest.approx(200, rel=0.15)
    assert price.per_unit == pytest.approx(200 * 4.5**2 * (1 / 25 - 1 / 16), rel=0.15)
    assert min(promo.trust, price.trust) > 0.95
    assert (counter.trust, counter.per_unit) == (0, 0)
    assert error(ys, X, 7) < 0.3 * error(ys, None, 7)


def test_an_effect_may_bend():
    temps = np.random.default_rng(2).uniform(0, 40, N)
    model = st.AutoForecaster(24)
    model.learn_many(load(N) + 0.15 * (temps - 20) ** 2, temps[:, None])
    (effect,) = model.feature_effects().values()
    assert (effect.at_low, effect.at_high) == pytest.approx((60, 60), rel=0.1)


def test_a_promotion_lifts_intermittent_sales():
    ys, X = shop(0.5)
    model = st.AutoForecaster(7, 7)
    model.learn_many(ys, X)
    off, on = (sum(model.forecast(7, [{"promo": p, "price": 4.5}] * 7)) for p in (0, 1))
    assert on / off == pytest.approx(2, rel=0.25)


def test_a_promotion_of_very_rare_sales_earns_trust():
    lifts = []
    for seed in range(9):
        rng, model = np.random.default_rng(seed), st.AutoForecaster(7, 7)
        promo = 1.0 * (rng.random(400) < 0.15).repeat(3)
        model.learn_many(rng.poisson(0.1 * 3**promo), promo[:, None])
        off, on = (sum(model.forecast(7, [{"x1": p}] * 7)) for p in (0, 1))
        lifts.append(on / off)
    assert np.median(lifts) == pytest.approx(3, rel=0.25)


def test_a_very_rare_promotion_is_remembered():
    promo, model = 1.0 * (np.arange(5997) % 2000 >= 1997), st.AutoForecaster(7, 7)
    model.learn_many(np.random.default_rng(0).poisson(50 * 2**promo), promo[:, None])
    assert model.forecast(1, [{"x1": 1}]) == pytest.approx([100], rel=0.15)


def test_quantiles_of_counts_stay_whole():
    (ys, X), model = shop(20), st.AutoForecaster(7, 7)
    model.learn_many(ys, X)
    assert not np.mod(model.forecast_quantiles(7, [0.1, 0.5, 0.9], X[:7]), 1).any()


@pytest.mark.parametrize("missing", [0, 0.2])
def test_quantiles_are_wide_only_where_a_feature_is_unknown(missing):
    rng, model = np.random.default_rng(6), st.AutoForecaster(horizon=3)
    temps = rng.normal(20, 5, N)
    seen = np.where(rng.random(N) < missing, np.nan, temps)
    model.learn_many(10 * temps + rng.normal(size=N), seen[:, None])
    known, unknown = model.forecast_quantiles(2, [0.05, 0.95], [{"x1": 20}, {"x1": None}])
    assert known == pytest.approx([200 - 1.645, 200 + 1.645], abs=1.5)
    assert unknown == pytest.approx([200 - 82, 200 + 82], abs=15)


def test_a_feature_that_stops_mattering_loses_its_trust():
    x = np.random.default_rng(3).normal(size=N)
    model = st.AutoForecaster(24)
    model.learn_many(load(N) + 20 * x * (np.arange(N) < N - 2 * 24), x[:, None])
    assert model.feature_effects()["x1"].trust < 0.1


def test_a_sentinel_that_keeps_coming_is_ignored():
    temps = np.random.default_rng(4).normal(20, 5, N)
    ys, model = load(N) + 10 * temps, st.AutoForecaster(24)
    temps[200::50] = -9999
    model.learn_many(ys, temps[:, None])
    (effect,) = model.feature_effects().values()
    assert effect.low == temps[temps > -9999].min()
    assert effect.per_unit == pytest.approx(10, rel=0.03)


def test_bounds_apply_to_the_series_with_its_effects():
    temps = np.random.default_rng(5).uniform(0, 10, 500)
    model = st.AutoForecaster(bounds=(20, 90))
    model.learn_many(10 * temps, temps[:, None])
    assert model.forecast(3, [{"x1": x} for x in (0, 3, 10)]) == pytest.approx([20, 30, 90], abs=1)


def test_a_model_with_no_features_has_no_effects():
    assert st.AutoForecaster().feature_effects() == {}

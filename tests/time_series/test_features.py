"""Exogenous features, for every forecaster that reads them."""

import math
import warnings

import numpy as np
import pandas as pd
import pytest
from river import linear_model, preprocessing, time_series

import streamts as st
from tests.series import load, one_step_errors

MODELS = {
    "undifferenced": lambda: st.SNARIMAX(1, 0, 1),
    "differenced": lambda: st.SNARIMAX(1, 1, 1),
    "seasonal": lambda: st.SNARIMAX(2, 0, 1, m=24, sd=1, sq=1),
    "airline": lambda: st.SNARIMAX(1, 1, 1, m=24, sd=1, sq=1),
    "auto": lambda: st.AutoForecaster(horizon=3),
    "auto-seasonal": lambda: st.AutoForecaster(24, horizon=3),
}
TEMPS = np.random.default_rng(0).normal(20, 5, 2000)
NOISE = np.random.default_rng(1).normal(size=2000)


def rows(temps):
    return [{"temp": temp} for temp in temps]


@pytest.fixture(params=MODELS)
def model(request):
    return MODELS[request.param]()


@pytest.mark.parametrize("unit", [1, 1e-6, 1e9])
def test_forecasts_follow_the_features(model, unit):
    model.learn_many(10 * TEMPS, rows(TEMPS * unit))
    future = np.array([12, 31, 20, 100, 1])
    assert model.forecast(5, rows(future * unit)) == pytest.approx(10 * future, abs=1)


def test_features_and_a_season_are_learned_together():
    for name in ("seasonal", "auto-seasonal"):
        errors = one_step_errors(MODELS[name](), load(2000) + 10 * TEMPS, rows(TEMPS))
        assert errors[1000:].mean() < 2.6


def test_a_useless_feature_does_little_harm(model):
    without = one_step_errors(model.clone(), load(2000))
    assert (
        one_step_errors(model, load(2000), rows(TEMPS))[500:].mean() < 1.05 * without[500:].mean()
    )


@pytest.mark.filterwarnings("ignore:xs lacks")
@pytest.mark.parametrize("at", [0, 1, 1000])
@pytest.mark.parametrize("x", [{"temp": None}, {"temp": math.nan}, {}, {"temp": 1e6}], ids=str)
def test_one_bad_feature_harms_nothing_else(model, x, at):
    ys, xs = 10 * TEMPS + NOISE, rows(TEMPS)
    clean = one_step_errors(model.clone(), ys, xs)
    xs[at] = x
    after = slice(max(at + 1, 300), max(at + 1, 300) + 500)
    assert one_step_errors(model, ys, xs)[after].mean() <= 1.1 * clean[after].mean()


def test_a_late_feature_is_learned(model):
    xs = [{}] * 500 + rows(TEMPS[500:])
    assert one_step_errors(model, 10 * TEMPS + NOISE, xs)[1500:].mean() < 3


@pytest.mark.filterwarnings("ignore:xs lacks")
def test_learning_goes_on_when_a_feature_vanishes(model):
    ys = load(2000) + TEMPS
    never = one_step_errors(model.clone(), ys)
    errors = one_step_errors(model, ys, rows(TEMPS[:500]) + [{}] * 1500)
    assert errors[1500:].mean() <= 1.15 * never[1500:].mean()


@pytest.mark.parametrize(
    "xs", [None, [{"tmep": 30}] * 3, pd.DataFrame({"tmep": [30] * 3})], ids=type
)
def test_an_absent_feature_takes_its_usual_value_with_one_warning(model, xs):
    model.learn_many(10 * TEMPS, rows(TEMPS))
    with warnings.catch_warnings(record=True, action="always") as caught:
        forecasts = [model.forecast(3, xs) for _ in range(3)]
    assert forecasts[0] == pytest.approx([200] * 3, abs=10)
    assert ["'temp'" in str(warning.message) for warning in caught] == [True]


@pytest.mark.parametrize("regressor", [None, linear_model.LinearRegression()])
def test_a_feature_named_like_a_lag_is_refused(regressor):
    with pytest.raises(ValueError, match="'y-1'"):
        st.SNARIMAX(1, 0, 0, regressor=regressor).learn_one(1.0, {"y-1": 5.0})


def test_too_many_features_are_refused():
    with pytest.raises(ValueError, match="at most 1,000 features"):
        st.SNARIMAX(1, 0, 0).learn_one(1.0, dict.fromkeys(range(100_000), 1.0))


def test_features_that_start_tiny_do_no_harm(model):
    def closeness(t):
        return {peak: math.exp(-((t % 24 - peak) ** 2)) for peak in (0, 7, 23)}

    errors = one_step_errors(model, load(2000), [closeness(t) for t in range(2000)])
    assert errors[1:].max() < 100
    assert errors[1000:].mean() < 3.6


@pytest.mark.parametrize("before", [1e-9, 1e-4])
def test_a_feature_that_wakes_up_is_learned(model, before):
    temps = np.where(np.arange(2000) < 500, before, 1) * (TEMPS - 20)
    errors = one_step_errors(model, 10 * temps + NOISE, rows(temps))
    assert errors.max() < 500
    assert errors[1500:].mean() < 3


@pytest.mark.parametrize("kind", ["rescaled", "stuck", "ramp"])
def test_a_trusted_feature_that_runs_wild_does_little_harm(model, kind):
    after = {"rescaled": 1e6 * (TEMPS - 20), "stuck": -9999, "ramp": np.arange(2000) - 900}[kind]
    values = np.where(np.arange(2000) < 1000, TEMPS - 20, after)
    ys = load(2000) + 30 * np.tanh(values / 5) * (
        np.arange(2000) < 1000 if kind != "rescaled" else 1
    )
    without, forecasts = (
        st.evaluate.backtest(model.clone(), ys, 3, X)[1000:-3] for X in (None, values[:, None])
    )
    assert np.abs(forecasts - ys.mean()).max() < 2 * np.ptp(ys)  # the first wild value is believed
    errors = [np.abs(f[100:, 2] - ys[1103:]).mean() for f in (without, forecasts)]
    assert errors[1] < 1.25 * errors[0]


def test_features_that_repeat_the_season_do_no_harm():
    xs = [{"sin": math.sin(t * math.pi / 12), "noon": t % 24 == 12, "t": t} for t in range(2000)]
    for name in ("seasonal", "airline", "auto-seasonal"):
        without = one_step_errors(MODELS[name](), load(2000))[100:]
        assert one_step_errors(MODELS[name](), load(2000), xs)[100:].mean() < 1.05 * without.mean()


@pytest.mark.parametrize("share", [0.01, 0.05])
@pytest.mark.parametrize("effect", [15, 100, 10_000])
def test_a_rare_flag_is_learned(model, share, effect):
    flags = 1.0 * (np.random.default_rng(2).random(4000) < share)
    ys = 100 + np.resize(NOISE, 4000) + effect * flags
    errors = np.abs(st.evaluate.backtest(model, ys, 1, flags[:, None])[2499:-1, 0] - ys[2500:])
    assert errors[flags[2500:] == 1].mean() < 2 + 0.02 * effect
    assert errors[flags[2500:] == 0].mean() < 1.5 + 0.001 * effect


@pytest.mark.parametrize("effect", [40, 200])
def test_a_flag_that_switches_once_does_little_harm(model, effect):
    flags = 1.0 * (np.arange(3000) > 1500)
    without = one_step_errors(model.clone(), load(3000))[1600:].mean()
    errors = one_step_errors(model, load(3000) + effect * flags, rows(flags))
    assert errors[1600:].mean() < 1.25 * without


@pytest.mark.parametrize("bad", [math.nan, None])
@pytest.mark.parametrize("foreign", [True, False])
def test_an_unknown_feature_does_not_ruin_a_wrapped_river_part(bad, foreign):
    scaled = preprocessing.StandardScaler() | st.SNARIMAX(0, 0, 0)
    model = st.Conformal(time_series.SNARIMAX(0, 0, 0) if foreign else scaled)
    xs = rows(TEMPS)
    xs[100]["temp"] = bad
    model.learn_many(10 * TEMPS, xs)
    assert model.forecast(1, rows([30])) == pytest.approx([300], abs=5)
    with pytest.raises(TypeError, match="'temp'"):
        model.learn_one(1.0, {"temp": "hot"})


@pytest.mark.parametrize("name", ["undifferenced", "differenced", "seasonal", "airline"])
def test_a_row_counter_or_a_wild_useless_feature_costs_next_to_nothing(name):
    ys, wild = load(2000), TEMPS * np.where(np.arange(2000) % 97 == 5, 1e4, 1)
    without = one_step_errors(MODELS[name](), ys)[100:].mean()
    for values in np.arange(2000.0), wild:
        assert one_step_errors(MODELS[name](), ys, rows(values))[100:].mean() < 1.02 * without


def test_a_flag_first_raised_on_a_missing_step_gets_no_weight_from_its_resting_rows():
    ys, model = 100 + 0.5 * np.arange(300) + NOISE[:300], MODELS["undifferenced"]()
    ys[90] = math.nan
    model.learn_many(ys, rows(1.0 * (np.arange(300) == 90)))
    assert model.weights["temp"] == 0

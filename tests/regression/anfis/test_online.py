"""Learning one event at a time: accuracy, drift, and awkward input."""

import numpy as np
import pandas as pd
import pytest
from river import datasets, linear_model, preprocessing

import streamts as st
from streamts.kernels.learners.anfis.families import FAMILIES
from tests.regression.anfis.tasks import (
    BASES,
    as_dicts,
    errors,
    lag_events,
    mackey_glass,
    ndei,
    rms,
    surface,
    trained,
)
from tests.series import load

each_base = pytest.mark.parametrize("init", BASES)
each_family = pytest.mark.parametrize("mf_type", FAMILIES)


def test_mackey_glass_in_one_pass_on_a_grid():
    model = st.ANFISRegressor(init="grid")
    model.learn_many(*mackey_glass(118, 617, 6))
    assert ndei(model, *mackey_glass(618, 1117, 6)) <= 0.025


def test_mackey_glass_far_ahead_in_one_pass():
    model = st.ANFISRegressor(max_rules=128)
    model.learn_many(*mackey_glass(201, 3200, 85))
    assert ndei(model, *mackey_glass(5001, 5500, 85)) <= 0.018


@each_base
@each_family
def test_every_family_learns_a_curved_surface(init, mf_type):
    X, y = surface(500, seed=1, noise=0)
    model = trained(1500, init=init, mf_type=mf_type, n_mfs=3)
    assert rms(model.predict(X) - y) < 0.1 * y.std()


@each_base
def test_first_predictions_are_sensible(init):
    model = st.ANFISRegressor(init=init)
    assert model.predict_one({"a": 1.0}) == 0.0
    assert np.abs(errors(model, *lag_events(1e6 + load(100)))[1:]).max() < 25


@each_base
def test_rules_cost_little_where_the_truth_is_linear(init):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1500, 4))
    xs, ys = as_dicts(X, "abcd"), X @ [1, -2, 0, 0.5] + rng.standard_t(4, 1500)
    linear = rms(errors(st.RLSRegressor(), xs, ys)[50:])
    assert rms(errors(st.ANFISRegressor(init=init), xs, ys)[50:]) < 1.02 * linear


@each_base
@pytest.mark.parametrize("change", [np.negative, lambda y: y + 1000])
def test_follows_a_sudden_change(init, change):
    X, y = surface(3000)
    y[2500:] = change(y[2500:])
    missed = errors(st.ANFISRegressor(init=init, n_mfs=3), as_dicts(X), y)
    assert rms(missed[2700:]) < 1.5 * rms(missed[2000:2500])


@each_base
def test_follows_gradual_drift(init):
    X, y = surface(6000)
    y += np.linspace(0, 2, 6000) * (X[:, 1] / 1000) ** 2
    assert rms(errors(st.ANFISRegressor(init=init, n_mfs=3), as_dicts(X), y)[1000:]) < 0.15


@each_base
def test_rules_move_with_the_data(init):
    model = trained(1500, init=init, max_rules=9)
    X, y = surface(2500, seed=1)
    model.learn_many(X + np.array([500, 0]), y)
    assert 1 < len(model.rules) <= 9
    assert all(500 < rule.conditions["temp"].centre < 540 for rule in model.rules)


def test_grid_premises_learn_between_rebuilds():
    model = trained(600, init="grid")
    before = model.rules[0].conditions["temp"]
    model.learn_many(*surface(10, seed=1))
    after = model.rules[0].conditions["temp"]
    assert after.centre != before.centre
    assert after.width != before.width


@each_base
@each_family
def test_a_constant_column_and_extrapolation(init, mf_type):
    model = st.ANFISRegressor(init=init, mf_type=mf_type)
    for a in np.random.default_rng(0).random(300):
        model.learn_one({"a": a, "same": 0.1}, 2 * a)
    for a in (0.5, 3.0, 10.0):
        assert model.predict_one({"a": a, "same": 0.1}) == pytest.approx(2 * a, rel=0.01)


@each_base
@pytest.mark.parametrize(("factor", "offset"), [(1, 1e9), (1e-9, 0), (1e12, 0)])
def test_units_do_not_matter(init, factor, offset):
    def error(series):
        return rms(errors(st.ANFISRegressor(init=init), *lag_events(series))[100:])

    series = load(1500)
    assert error(series * factor + offset) / factor == pytest.approx(error(series), rel=1e-3)


@each_base
@pytest.mark.parametrize("at", [3, 100, 1000])
@pytest.mark.parametrize("spoiled", ["x", "y"])
@pytest.mark.parametrize("value", [np.nan, 1e4, 1e100])
def test_one_bad_value_does_no_lasting_harm(init, at, spoiled, value):
    def later_error(X, y):
        missed = errors(st.ANFISRegressor(init=init, n_mfs=3), as_dicts(X), y)
        return rms(missed[max(at + 1, 200) :][:400])

    X, y = surface(1500)
    clean = later_error(X, y)
    (X[:, 0] if spoiled == "x" else y)[at] = value
    assert later_error(X, y) < 1.25 * clean


@each_base
@pytest.mark.parametrize("value", [np.nan, 1e4])
def test_a_bad_value_that_passes_through_the_lags(init, value):
    def later_error(series):
        return rms(errors(st.ANFISRegressor(init=init), *lag_events(series))[1001:])

    series = load(1600)
    clean = later_error(series)
    series[1000] = value
    assert later_error(series) < 1.05 * clean


def test_a_rare_cause_of_a_huge_effect_is_not_a_glitch():
    X, y = surface(4000)
    sale = np.arange(4000) % 100 == 50
    xs = as_dicts(np.column_stack([X, sale]), ["temp", "load", "sale"])
    linear, fuzzy = (errors(m, xs, y + 30 * sale) for m in (st.RLSRegressor(), st.ANFISRegressor()))
    assert rms(fuzzy[2000:][sale[2000:]]) < 1.1 * rms(linear[2000:][sale[2000:]])
    assert rms(fuzzy[2000:][~sale[2000:]]) < 0.07


@each_base
def test_an_input_that_appears_late_is_learned(init):
    X, y = surface(2000)
    xs = as_dicts(X)
    for x in xs[:1500]:
        del x["load"]
    assert rms(errors(st.ANFISRegressor(init=init, n_mfs=3), xs, y)[1800:]) < 0.1


@each_base
def test_learning_goes_on_when_an_input_vanishes(init):
    X, y = surface(2000)
    xs = as_dicts(X)
    for x in xs[1200:]:
        del x["load"]
    y[1200:] = np.cos((X[1200:, 0] - 20) / 5)
    assert rms(errors(st.ANFISRegressor(init=init, n_mfs=3), xs, y)[1500:]) < 0.05


@each_base
def test_frequent_gaps_do_not_spoil_complete_rows(init):
    X, y = surface(2000)
    X[np.random.default_rng(1).random(X.shape) < 0.2] = np.nan
    missed = errors(st.ANFISRegressor(init=init, n_mfs=3), as_dicts(X), y)[1000:]
    assert rms(missed[~np.isnan(X[1000:]).any(axis=1)]) < 0.08


@each_base
def test_learning_resumes_after_a_long_flat_spell(init):
    X, y = surface(600)
    model = st.ANFISRegressor(init=init, n_mfs=3)
    model.learn_many(as_dicts([[20.0, 0.0]] * 5000), [0.5] * 5000)
    assert model.predict_one({"temp": 20.0, "load": 0.0}) == 0.5
    assert rms(errors(model, as_dicts(X), y)[300:]) < 0.1


@each_base
@each_family
def test_predictions_stay_finite_on_wild_input(init, mf_type):
    rng = np.random.default_rng(0)
    data = rng.choice([-1, 0, 1], (600, 3)) * 10.0 ** rng.uniform(-100, 100, (600, 3))
    data[200:400] = rng.normal(size=(200, 3)) * 1e-90
    model = st.ANFISRegressor(init=init, mf_type=mf_type, window=64)
    assert np.isfinite(errors(model, as_dicts(data[:, :2]), data[:, 2])).all()


@each_base
def test_the_order_of_columns_does_not_matter(init):
    X, y = surface(400)
    frame = pd.DataFrame(X, columns=["temp", "load"])
    one, other = st.ANFISRegressor(init=init), st.ANFISRegressor(init=init)
    one.learn_many(frame, y)
    other.learn_many(frame[["load", "temp"]], y)
    assert (one.predict(frame[["load", "temp"]]) == one.predict(frame)).all()
    assert other.predict(frame) == pytest.approx(one.predict(frame), abs=1e-6)


def test_many_inputs_get_few_rules():
    X = np.random.default_rng(0).normal(size=(600, 24))
    model = st.ANFISRegressor()
    model.learn_many(X, X[:, 0] - X[:, 23])
    assert len(model.rules) <= 12
    assert model.predict(np.eye(24)[[0, 23]]) == pytest.approx([1, -1], abs=0.01)


def test_it_forgets_quickly_only_where_the_target_wanders():
    def ratio(y):
        quick, never = (st.ANFISRegressor(max_rules=16, forgetting=f) for f in (0.9995, 1))
        return rms(errors(quick, xs, y)[500:]) / rms(errors(never, xs, y)[500:])

    X, y = surface(2000)
    xs = as_dicts(X)
    assert ratio(y) < 1.02
    assert ratio(y + np.sin(np.arange(2000) / 100) * X[:, 1] / 1000) < 0.5


def test_the_last_residual_is_not_added_to_the_next_prediction():
    model, (X, _) = trained(2000), surface(200, seed=1)
    before, x = model.predict(X), {"temp": 25.0, "load": 500.0}
    model.learn_one(x, model.predict_one(x) + 0.1)
    assert np.abs(model.predict(X) - before).mean() < 0.05 * 0.1


def test_a_calendar_that_wraps_and_one_hot_columns_give_no_wild_prediction():
    rng = np.random.default_rng(0)
    times = pd.date_range("2024-11-20", periods=2200, freq="h")
    frame = pd.DataFrame({"month": times.month, "day": times.day, "hour": times.hour})
    frame = frame.join(pd.get_dummies(rng.choice([*"abc"], 2200, p=[0.8, 0.198, 0.002])))
    y = 160 + 100 * np.sin(frame.hour / 4) - 40 * frame.b + rng.normal(0, 10, 2200)
    missed = errors(st.ANFISRegressor(), frame.to_dict("records"), y)[100:]
    assert np.abs(missed).max() < y.max() - y.min()
    assert rms(missed[-500:]) < 12


def test_rules_from_an_outage_do_not_overshoot_the_next():
    xs, y = lag_events(np.array([flow for _, flow in datasets.WaterFlow()]))
    rules, line = (errors(make(), xs, y)[125:] for make in (st.ANFISRegressor, st.RLSRegressor))
    assert rms(rules) < 1.1 * rms(line)


@pytest.mark.parametrize(("settings", "limit"), [({}, 1), ({"forgetting": 1}, 0.9)])
def test_a_recent_mean_as_a_feature_with_labels_a_day_late(settings, limit):
    """On real series, the default can be worse than River's line: it follows a passing drift."""
    rng, angle = np.random.default_rng(0), np.arange(3000) * np.pi / 12
    drift = np.convolve(rng.normal(0, 5, 3000), 0.9 ** np.arange(100))[:3000]
    y = 100 + 20 * np.sin(angle) + drift + rng.normal(0, 3, 3000)
    mean = pd.Series(y).rolling(6, min_periods=1).mean().shift(24, fill_value=0)
    xs = as_dicts(np.c_[np.sin(angle), np.cos(angle), mean], ["sin", "cos", "mean"])

    def mae(model):
        misses = []
        for t in range(24, len(y)):
            model.learn_one(xs[t - 24], y[t - 24])
            misses.append(abs(model.predict_one(xs[t]) - y[t]))
        return np.mean(misses[100:])

    river = preprocessing.StandardScaler() | linear_model.LinearRegression()
    assert mae(st.ANFISRegressor(**settings)) < limit * mae(river)

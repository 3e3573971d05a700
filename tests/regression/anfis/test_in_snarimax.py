"""SNARIMAX with ANFIS as its learner."""

import pickle

import numpy as np
import pytest

import streamts as st
from tests.series import CYCLE, load

ORDERS = [
    {"p": 2, "d": 0, "q": 1, "m": 24, "sp": 1},
    {"p": 2, "d": 1, "q": 1, "m": 24, "sp": 1, "sq": 1},
    {"p": 2, "d": 0, "q": 1, "m": 24, "sd": 1, "sq": 1},
    {"p": 1, "d": 1, "q": 1, "m": 24, "sd": 1, "sq": 1},
    {"p": 12, "d": 1, "q": 12, "m": 24, "sd": 1},
]
each_order = pytest.mark.parametrize("order", ORDERS)
STEPS = np.arange(4000)


def fuzzy(**order):
    return st.SNARIMAX(**order, regressor=st.ANFISRegressor())


def misses(model, y):
    """The absolute one-step error at each value."""
    return np.abs(y - np.r_[y[0], st.evaluate.backtest(model, y, 1)[:-1, 0]])


@pytest.mark.parametrize("init", ["evolving", "grid"])
def test_it_forecasts_chaos_that_a_linear_model_cannot(init):
    y = [0.3]
    for _ in range(1000):
        y.append(3.9 * y[-1] * (1 - y[-1]))
    model = st.SNARIMAX(1, 0, 0, regressor=st.ANFISRegressor(init=init, n_mfs=3))
    assert model._adapter is None
    linear = misses(st.SNARIMAX(1, 0, 0), np.array(y))[500:].mean()
    assert misses(model, np.array(y))[500:].mean() < 0.2 * linear
    assert str(model.regressor.rules[0]).startswith("if y-1 is ")


@each_order
def test_glitches_gaps_and_shifts_pass(order):
    y = load(4000)
    clean = misses(fuzzy(**order), y)
    assert clean[1000:].mean() <= 2.4
    for spoiled in (np.where(STEPS == 3000, 1e6, y), np.where(STEPS == 3000, np.nan, y)):
        assert misses(fuzzy(**order), spoiled)[3001:3501].mean() <= 1.1 * clean[3001:3501].mean()
    shifted = misses(fuzzy(**order), y + 500 * (STEPS >= 3000))
    assert shifted[3020:3520].mean() <= 1.1 * clean[3020:3520].mean()


@each_order
def test_a_nightly_spike_is_learned(order):
    y = load(4000) + 200 * ((STEPS % 24 == 0) & (STEPS >= 2000))
    assert misses(fuzzy(**order), y)[3000:].mean() < misses(st.SeasonalNaive(24), y)[3000:].mean()


@each_order
def test_an_on_off_signal(order):
    rng = np.random.default_rng(1)
    y = 100 * (np.cumsum(rng.random(4000) < 0.02) % 2) + rng.normal(0, 1, 4000)
    assert misses(fuzzy(**order), y)[1000:].mean() <= 1.25 * np.abs(np.diff(y))[999:].mean()


@pytest.mark.parametrize("order", ORDERS[:3])
def test_a_trend_is_continued(order):
    model = fuzzy(**order)
    model.learn_many(0.5 * STEPS[:1000] + np.random.default_rng(0).normal(0, 1, 1000))
    assert model.forecast(100)[-1] - 499.5 == pytest.approx(50, rel=0.1)


@each_order
def test_units_do_not_matter(order):
    def forecast(factor, offset):
        model = fuzzy(**order)
        model.learn_many(load(1200) * factor + offset)
        return (np.array(model.forecast(24)) - offset) / factor

    for change in ((1e-9, 0), (1e12, 0), (1, 1e6)):
        assert forecast(*change) == pytest.approx(forecast(1, 0), abs=1e-3)


@each_order
def test_equal_values_then_a_signal(order):
    model = fuzzy(**order)
    assert model.forecast(2) == [0, 0]
    model.learn_many([100.0] * 100_000)
    assert model.forecast(3) == [100] * 3
    y = load(3000)
    assert misses(model, y)[1000:].mean() <= 1.1 * misses(fuzzy(**order), y)[1000:].mean()


def test_a_gap_keeps_the_phase():
    model = fuzzy(p=1, d=0, q=0, m=4, sd=1)
    model.learn_many([*CYCLE[:101], None, *CYCLE[102:]])
    assert model.forecast(4) == pytest.approx([0, 10, 20, 30])


@pytest.mark.parametrize("d", [0, 1])
def test_a_feature_that_appears_late(d):
    temps = np.random.default_rng(0).normal(20, 5, 1500)
    model = fuzzy(p=1, d=d, q=0)
    for t, temp in enumerate(temps):
        model.learn_one(10 * temp, {"temp": temp} if t >= 300 else None)
    model = pickle.loads(pickle.dumps(model))
    assert model.forecast(2, [{"temp": 15}, {"temp": 25}]) == pytest.approx([150, 250], rel=0.02)


def test_a_curved_effect_of_a_feature_is_not_blurred_by_its_running_mean():
    rng = np.random.default_rng(0)
    temps = rng.uniform(0, 36, 1500)
    model = fuzzy(p=1, d=0, q=0)
    model.learn_many((temps - 18) ** 2 + rng.normal(0, 1, 1500), [{"temp": t} for t in temps])
    assert model.forecast(2, [{"temp": 8}, {"temp": 18}]) == pytest.approx([100, 0], abs=1)


def test_the_rules_count_only_at_the_steps_that_they_win():
    def by_step(model):
        forecasts = st.evaluate.backtest(model, y, 40)[1000:-40]
        return np.abs(forecasts - np.lib.stride_tricks.sliding_window_view(y[1001:], 40)).mean(0)

    y = np.empty(3000)
    y[0] = 0.3
    for t in range(2999):
        y[t + 1] = 3.9 * y[t] * (1 - y[t])
    y += np.random.default_rng(0).normal(0, 0.005, 3000)
    ratios = by_step(fuzzy(p=1, d=0, q=0)) / by_step(st.SNARIMAX(1, 0, 0))
    assert ratios[:3].max() < 0.3
    assert ratios[20:].mean() < 1.02  # chaos has taken the rules' path far from the truth


def test_a_longer_horizon_does_not_change_the_first_steps():
    model = fuzzy(**ORDERS[0])
    model.learn_many(load(1500))
    assert model.forecast(400)[:30] == pytest.approx(model.forecast(30))

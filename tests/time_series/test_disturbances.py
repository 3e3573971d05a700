"""Glitches, shifts, gaps and odd scales, for every guarded forecaster."""

import functools
import math

import numpy as np
import pytest

import streamts as st
from tests.series import CYCLE, load

ORDERS = {
    "arma": dict(p=2, d=0, q=1, sp=1),
    "arima": dict(p=2, d=1, q=1, sp=1, sq=1),
    "sdiff": dict(p=2, d=0, q=1, sd=1, sq=1),
    "airline": dict(p=1, d=1, q=1, sd=1, sq=1),
    "long": dict(p=12, d=1, q=12, sd=1),
}
SNARIMAX = {name: functools.partial(st.SNARIMAX, **order) for name, order in ORDERS.items()}
ADAPTIVE = SNARIMAX | {"auto": lambda m: st.AutoForecaster(m=m, horizon=4)}
GUARDED = ADAPTIVE | {
    "additive": lambda m: st.HoltWinters(0.5, 0.01, 0.1, seasonality=m),
    "multiplicative": lambda m: st.HoltWinters(0.5, 0.01, 0.1, m, multiplicative=True),
}


def each(models):
    return pytest.mark.parametrize("make", models.values(), ids=models.keys())


seeds = pytest.mark.parametrize("seed", [0, 1, 2])


def errors(model, ys):
    """The absolute one-step error at each value."""
    forecasts = st.evaluate.backtest(model, ys, 1)[:, 0]
    return np.abs(ys - np.concatenate([[0], forecasts[:-1]]))


@each(GUARDED)
@seeds
def test_learns_a_daily_cycle(make, seed):
    assert errors(make(m=24), load(seed=seed))[1000:].mean() <= 2.4


@each(GUARDED)
@pytest.mark.parametrize("at", [0, 1, 3, 7, 8, 9, 30, 3000])
@pytest.mark.parametrize("glitch", [1e6, -1e6, 1e99])
def test_one_glitch_does_no_lasting_harm(make, at, glitch):
    clean, dirty, model = load(), load(), make(m=24)
    dirty[at] = glitch
    after = slice(max(at + 1, 200), max(at + 1, 200) + 500)
    assert errors(model, dirty)[after].mean() <= 1.1 * errors(make(m=24), clean)[after].mean()
    assert model.n_glitches == 1


@each(GUARDED)
def test_a_burst_of_glitches_is_held_back(make):
    clean, dirty = load(), load()
    dirty[3000:3005] = 1e6
    after = slice(3005, 3505)
    assert errors(make(m=24), dirty)[after].mean() <= 1.1 * errors(make(m=24), clean)[after].mean()


@each(ADAPTIVE | {"additive": GUARDED["additive"]})
@seeds
@pytest.mark.parametrize("size", [500, -500, 1e6])
def test_follows_a_level_shift(make, seed, size):
    clean, shifted, model = load(seed=seed), load(seed=seed), make(m=24)
    shifted[3000:] += size
    after = slice(3020, 3520)
    assert errors(model, shifted)[after].mean() <= 1.1 * errors(make(m=24), clean)[after].mean()
    assert model.n_glitches == 0


@each(ADAPTIVE)
@seeds
@pytest.mark.parametrize("start", [0, 7, 3000])
def test_learns_a_nightly_spike(make, seed, start):
    ys = load(seed=seed)
    ys[start::24] += 200
    assert errors(make(m=24), ys)[4000:].mean() < np.abs(ys[24:] - ys[:-24])[4000:].mean()


@each(ADAPTIVE)
@seeds
def test_keeps_up_with_a_switch(make, seed):
    rng = np.random.default_rng(seed)
    ys = 100 * (np.cumsum(rng.random(6000) < 0.02) % 2) + rng.normal(size=6000)
    assert errors(make(m=24), ys)[1000:].mean() <= 1.25 * np.abs(np.diff(ys))[1000:].mean()


@each({name: ADAPTIVE[name] for name in ["arma", "arima", "sdiff", "auto"]})
@seeds
@pytest.mark.parametrize("slope", [0.5, -0.5])
def test_continues_a_trend(make, seed, slope):
    model = make(m=24)
    model.learn_many(slope * np.arange(1000) + np.random.default_rng(seed).normal(size=1000))
    assert model.forecast(100)[-1] - slope * 999 == pytest.approx(slope * 100, rel=0.1)


@each(SNARIMAX | {"additive": GUARDED["additive"]})
@pytest.mark.parametrize(("factor", "offset"), [(1e-9, 0), (1e12, 0), (1, 1e6)])
def test_units_do_not_matter(make, factor, offset):
    ys = load()
    plain = st.evaluate.backtest(make(m=24), ys, 12)
    converted = st.evaluate.backtest(make(m=24), ys * factor + offset, 12)
    assert np.abs((converted - offset) / factor - plain).max() <= 1e-4 * ys.std()


@each(GUARDED)
@pytest.mark.parametrize("m", [1, 12, 24])
@pytest.mark.parametrize("n", [1, 5, 50])
def test_a_constant_is_forecast_exactly(make, m, n):
    model = make(m=m)
    model.learn_many([1000] * n)
    assert model.forecast(30) == pytest.approx([1000] * 30, rel=1e-9)


@each(GUARDED)
def test_nothing_learned_gives_zeros(make):
    model = make(m=24)
    assert model.forecast(3) == [0, 0, 0]
    model.learn_many([None] * 20)
    assert model.forecast(3) == [0, 0, 0]


@each(ADAPTIVE)
@pytest.mark.parametrize("value", [0, 100, 1e4])
def test_wakes_up_after_a_long_flat_spell(make, value):
    ys = load()
    late = errors(make(m=24), np.concatenate([np.full(100_000, value), ys]))[100_000:]
    assert late[1000:1500].mean() <= 1.1 * errors(make(m=24), ys)[1000:1500].mean()


@each(GUARDED)
@pytest.mark.parametrize("missing", [None, math.nan])
@pytest.mark.parametrize("at", [2, 101, 197])
def test_a_missing_step_keeps_the_phase(make, missing, at):
    model = make(m=4)
    for t, y in enumerate(CYCLE):
        model.learn_one(missing if t == at else y)
    assert model.forecast(4) == pytest.approx([0, 10, 20, 30], abs=1)


@each(GUARDED)
def test_recovers_within_two_seasons_of_a_long_gap(make):
    clean, gappy = load(), load()
    gappy[2000:3000] = np.nan
    after = slice(3048, 3548)
    assert errors(make(m=24), gappy)[after].mean() <= 1.15 * errors(make(m=24), clean)[after].mean()


def test_the_guard_can_be_switched_off():
    model = st.SNARIMAX(1, 0, 0, guard=False)
    model.learn_many([*load(500), 1e6])
    assert (model.y_trues[0], model.n_glitches) == (1e6, 0)


@each(GUARDED)
def test_follows_a_series_that_starts_after_zeros(make):
    model = make(m=1)
    model.learn_many([0] * 12 + [5, 7, 6, 8])
    assert 5 <= model.forecast(1)[0] <= 9

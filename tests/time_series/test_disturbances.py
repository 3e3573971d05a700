"""Glitches, shifts, gaps and odd scales, for every guarded forecaster."""

import functools
import math

import numpy as np
import pytest

import streamts as st
from tests.series import CYCLE, ar1, load

ORDERS = {
    "arma": dict(p=2, d=0, q=1, sp=1),
    "arima": dict(p=2, d=1, q=1, sp=1, sq=1),
    "sdiff": dict(p=2, d=0, q=1, sd=1, sq=1),
    "airline": dict(p=1, d=1, q=1, sd=1, sq=1),
    "long": dict(p=12, d=1, q=12, sd=1),
}
SNARIMAX = {name: functools.partial(st.SNARIMAX, **order) for name, order in ORDERS.items()}
ADAPTIVE = SNARIMAX | {"auto": functools.partial(st.AutoForecaster, horizon=4)}
GUARDED = ADAPTIVE | {
    "additive": lambda m: st.HoltWinters(0.5, 0.01, 0.1, seasonality=m),
    "multiplicative": lambda m: st.HoltWinters(0.5, 0.01, 0.1, m, multiplicative=True),
}
SEASONAL = {name: GUARDED[name] for name in ["sdiff", "airline", "additive", "multiplicative"]}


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
def test_a_burst_of_glitches_is_not_learned(make):
    clean, dirty = load(), load()
    dirty[3000:3005] = 1e6
    after = slice(3006, 3506)
    assert errors(make(m=24), dirty)[after].mean() <= 1.1 * errors(make(m=24), clean)[after].mean()


@each(GUARDED)
@pytest.mark.parametrize("length", [3, 8, 20, 200])
def test_recovers_from_a_stuck_sensor(make, length):
    clean, dirty, model = load(), load(), make(m=24)
    dirty[3000 : 3000 + length] = -9999
    after = slice(3030 + length, 3530 + length)
    assert errors(model, dirty)[after].mean() <= 1.25 * errors(make(m=24), clean)[after].mean()
    assert model.n_glitches == length


@each(GUARDED)
def test_a_burst_of_garbage_is_not_learned(make):
    clean, dirty = load(), load()
    dirty[3000:3010] = np.random.default_rng(0).normal(0, 1e6, 10)
    after = slice(3011, 3511)
    assert errors(make(m=24), dirty)[after].mean() <= 1.1 * errors(make(m=24), clean)[after].mean()


@each(GUARDED)
def test_two_values_that_agree_are_followed(make):
    ys = np.random.default_rng(0).normal(100, 2.5, 500)
    model = make(m=1)
    model.learn_many([*ys, 160, 161])
    assert model.forecast(1)[0] == pytest.approx(160, abs=10)


@each(GUARDED)
def test_two_wild_values_do_not_move_the_forecast(make):
    model = make(m=24)
    model.learn_many([*load(500), 1e6, 1e6])
    assert model.forecast(24) == pytest.approx(load(526, sigma=0)[502:], abs=15)
    assert model.n_glitches == 2


@pytest.mark.parametrize("model", [st.HoltWinters(0.05), st.SNARIMAX(1, 0, 0)], ids=type)
def test_rare_sales_are_learned(model):
    forecasts = st.evaluate.backtest(model, ([0] * 19 + [5]) * 20, 1)
    assert forecasts[200:].mean() == pytest.approx(0.25, rel=0.1)


@each(GUARDED)
@pytest.mark.parametrize("m", [1, 7])
def test_a_steep_rise_is_followed(make, m):
    model = make(m=m)
    model.learn_many([*np.random.default_rng(0).poisson(10, 100), 595, 1071, 1928])
    assert model.forecast(1)[0] >= 1500


@each(SEASONAL)
@pytest.mark.parametrize(("m", "first", "length"), [(12, 11, 1), (12, 0, 1), (96, 40, 30)])
@pytest.mark.parametrize("quiet", [0, 3])
def test_a_peak_that_came_twice_is_forecast(make, m, first, length, quiet):
    steps = np.arange((quiet + 3) * m)
    clean = 100 + 500.0 * ((steps - first) % m < length) * (steps >= quiet * m)
    model = make(m=m)
    model.learn_many(clean[:-m] + np.random.default_rng(0).normal(size=len(steps) - m))
    assert model.forecast(m) == pytest.approx(clean[-m:], abs=75)


@each({name: GUARDED[name] for name in ["sdiff", "auto"]})
def test_a_peak_on_one_day_of_the_week_is_forecast(make):
    clean = 50 + 100.0 * (np.arange(168 * 13) % 168 == 100)
    model = make(m=168) if make is SNARIMAX["sdiff"] else st.AutoForecaster((24, 168), 168)
    model.learn_many(clean[:-168] + np.random.default_rng(0).normal(size=168 * 12))
    assert model.forecast(168) == pytest.approx(clean[-168:], abs=20)


@pytest.mark.parametrize("seed", range(5))
def test_a_noisy_launch_is_not_taken_to_fade(seed):
    ys = np.r_[np.zeros(400), np.random.default_rng(seed).poisson(80, 28)]
    forecasts = st.evaluate.backtest(st.HoltWinters(0.3), ys, 100)[402:]
    assert 40 < forecasts.min() < forecasts.max() < 120


@each(SEASONAL)
def test_the_season_shrinks_with_the_series(make):
    ys, model = load(1060), make(m=24)
    model.learn_many(ys * np.where(np.arange(1060) < 1000, 300, 1))
    assert model.forecast(24) == pytest.approx(load(1084, sigma=0)[1060:], abs=20)


@pytest.mark.parametrize("guard", [True, False])
@pytest.mark.parametrize("whole", [True, False])
def test_steady_growth_is_not_bent(guard, whole):
    disk, model = 20 + 0.02 * np.arange(2160), SNARIMAX["sdiff"](m=24, guard=guard)
    model.learn_many(np.floor(disk[:720]) if whole else disk[:720])
    assert model.forecast(1440)[-1] - disk[720] == pytest.approx(28.8, rel=0.25)


def test_growth_goes_on_after_a_cleanup():
    steps, model = np.arange(720), SNARIMAX["sdiff"](m=24)
    model.learn_many(40 + 0.02 * steps - 10 * (steps > 500) + ar1(720, 0, phi=0, sigma=0.05))
    assert model.forecast(1440)[-1] == pytest.approx(30 + 0.02 * 2160, abs=3)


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


@pytest.mark.parametrize("seed", range(10))
def test_a_switch_is_not_kept_as_a_season(seed):
    test_keeps_up_with_a_switch(GUARDED["additive"], seed)


@each(SEASONAL)
def test_a_season_outlasts_a_quiet_weekend(make):
    steps, model = np.arange(24 * 7 * 6), make(m=24)
    clean = 100 + 20 * np.sin(2 * np.pi * steps / 24) * (steps // 24 % 7 < 5)
    model.learn_many(np.resize(clean, len(steps) + 48) + ar1(len(steps) + 48, 0, phi=0))
    assert np.ptp(model.forecast(24)) > 20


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


@each(GUARDED)
def test_a_value_after_a_long_gap_may_have_wandered(make):
    model = make(m=24)
    model.learn_many([*load(1000), *[None] * 500, 200])
    assert model.n_glitches == 0


@each(SEASONAL)
def test_a_plateau_in_the_first_season_is_forecast(make):
    clean, model = 20 + 80.0 * (np.arange(96) // 32 == 1), make(m=96)
    model.learn_many(np.resize(clean, 110) + ar1(110, 0, sigma=0.2))
    assert model.forecast(82) == pytest.approx(clean[14:], abs=8)


@each({name: GUARDED[name] for name in ["arma", "sdiff", "auto"]})
def test_a_signal_that_is_switched_on_is_learned(make):
    ys = (load(1200) - 100) * np.where(np.arange(1200) < 1000, 1e-9, 1)
    guarded, plain = (errors(make(m=24, guard=on), ys)[1100:].mean() for on in (True, False))
    assert guarded <= 1.1 * plain


def test_growth_that_has_just_begun_is_not_bent():
    model = st.HoltWinters(0.5, 0.2)
    model.learn_many(np.maximum(np.arange(-3000, 100), 0) + ar1(3100, 0, sigma=0.01))
    assert model.forecast(100)[-1] == pytest.approx(199, rel=0.01)


@pytest.mark.parametrize("rate", [0.03, 0.1])
@pytest.mark.parametrize("sign", [1, -1])
def test_compound_growth_is_not_capped(rate, sign):
    ys, model = sign * 100 * (1 + rate) ** np.arange(104), st.SNARIMAX(1, 1, 0)
    model.learn_many(ys[:80])
    assert model.forecast(24) == pytest.approx(ys[80:], rel=0.15)


@pytest.mark.parametrize("shape", [1.1 ** np.arange(120), 1 / (1 + 1.2 ** np.arange(90, -30, -1))])
@seeds
def test_errors_that_grow_smoothly_are_not_glitches(shape, seed):
    ys = shape * (1 + ar1(120, seed, sigma=0.02))
    guarded, plain = (errors(st.SNARIMAX(1, 2, 1, guard=on), ys) for on in (True, False))
    assert guarded == pytest.approx(plain, rel=0.01)


@pytest.mark.parametrize("slope", [1, -1])
def test_a_sharp_turn_is_soon_a_trend(slope):
    model = st.HoltWinters(0.5, 0.3)
    model.learn_many(slope * np.maximum(np.arange(-200, 15), 0) + ar1(215, 0, sigma=0.01))
    assert model.forecast(2) == pytest.approx([15 * slope, 16 * slope], abs=0.5)
    assert model.n_glitches == 0


def test_growth_that_has_stopped_is_forgotten():
    model = st.SNARIMAX(1, 1, 0)
    model.learn_many(np.minimum(np.arange(20_000), 500) // 2)
    assert model.forecast(100)[-1] == pytest.approx(250, abs=1)


def test_the_guard_can_be_switched_off():
    model = st.SNARIMAX(1, 0, 0, guard=False)
    model.learn_many([*load(500), 1e6])
    assert (model.y_trues[0], model.n_glitches) == (1e6, 0)


@each(GUARDED)
def test_follows_a_series_that_starts_after_zeros(make):
    model = make(m=1)
    model.learn_many([0] * 12 + [5, 7, 6, 8])
    assert 5 <= model.forecast(1)[0] <= 9


@pytest.mark.parametrize("hole", [25, 26])
def test_a_hole_in_a_seasons_first_jump_does_not_hide_it(hole):
    ys, model = 500 + 10.0 * (np.arange(72) % 24), st.AutoForecaster(24, 2)
    ys[hole] = np.nan
    model.learn_many(ys)
    assert model.forecast(2) == pytest.approx([500, 510], abs=10)


def test_jumps_that_keep_coming_are_part_of_the_series():
    """A tank drains by 1 a step, and is topped up by 30 about every 30 steps."""
    random = np.random.default_rng(0)
    refills = np.diff(np.floor(random.exponential(1 / 30, 2000).cumsum()), prepend=0)
    ys = 1000 + np.cumsum(30 * refills - random.normal(1, 0.1, 2000))
    guarded, plain = (
        st.evaluate.backtest(st.AutoForecaster(horizon=12, guard=guard), ys, 12)[300:-12, -1]
        for guard in (True, False)
    )
    assert np.mean((guarded - ys[312:]) ** 2) < 1.1 * np.mean((plain - ys[312:]) ** 2)

"""Series that once led to absurd forecasts, and real ones that the last check must leave alone."""

import numpy as np
import pandas as pd
import pytest

import streamts as st

MODELS = {
    "auto": lambda: st.AutoForecaster(horizon=12),
    "snarimax": lambda: st.SNARIMAX(2, 1, 1),
    "smoother": lambda: st.HoltWinters(0.3, 0.02),
}
each = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)
S_CURVE = [6, 16, 66, 258, 977, 3562, 12154, 36394, 81154, 119927, 138301, 143908, 145941, 146195]


def daily_forecasts(y, horizon, start="2021-01-01"):
    days = pd.date_range(start, periods=len(y))
    panel = st.Panel(st.AutoForecaster(7, horizon), "D", horizon)
    return panel.process_many({"unique_id": np.zeros(len(y), int), "ds": days.to_numpy(), "y": y})[
        "forecast"
    ]


@pytest.mark.parametrize("seed", range(5))
def test_the_calendar_finds_nothing_in_rare_sales(seed):
    forecasts = daily_forecasts(1.0 * np.random.default_rng(seed).poisson(0.2, 1460), 7)[100:]
    assert forecasts.mean() == pytest.approx(0.2, rel=0.15)
    assert forecasts.max() < 1


@pytest.mark.parametrize("glitch", [9999, 2**32 - 1])
@pytest.mark.parametrize("day", ["2021-02-16", "2021-04-04", "2021-12-25"])
def test_a_glitch_on_a_feast_does_not_come_back(day, glitch):
    y, at = np.random.default_rng(0).normal(100, 3, 1200), len(pd.date_range("2020-06-01", day)) - 1
    y[at] = glitch
    assert daily_forecasts(y, 7, "2020-06-01")[at + 30 :] == pytest.approx(100, rel=0.1)


def test_a_huge_peak_that_came_twice_is_believed_despite_a_glitch():
    days = pd.date_range("2021-01-01", "2023-12-24")
    y = np.random.default_rng(0).normal(100, 3, len(days)) * np.where(days.dayofyear == 358, 30, 1)
    y[[500, 900]] = -9999
    assert daily_forecasts(y, 1)[-2, 0] == pytest.approx(3000, rel=0.3)


@pytest.mark.parametrize("name", ["auto", "snarimax"])
def test_growth_that_has_levelled_off_stays_level(name):
    model = MODELS[name]()
    model.learn_many([*S_CURVE, 146410])
    assert model.forecast(12) == pytest.approx([146_000] * 12, rel=0.02)


@pytest.mark.parametrize("seed", range(5))
def test_weights_from_a_spurt_do_not_explode_on_the_plateau(seed):
    y = np.random.default_rng(seed).poisson(2e5 / (1 + 4e4 * np.exp(-0.9 * np.arange(70))))
    forecasts = st.evaluate.backtest(st.SNARIMAX(2, 1, 1), y, 12)[45:]
    assert forecasts == pytest.approx(2e5, rel=0.25)


@each
@pytest.mark.parametrize("n", [30, 60, 200])
def test_far_ahead_is_no_further_than_a_straight_trend(make, n):
    for seed in range(10):
        y = 50 + 10 * np.sin(np.arange(n) * np.pi / 6) + np.random.default_rng(seed).normal(0, 1, n)
        model = make()
        model.learn_many(y)
        assert np.abs(model.forecast(5000)).max() <= y.max() + 5000 * np.ptp(y) / n


@each
@pytest.mark.parametrize("seed", range(3))
def test_a_running_total_never_falls(make, seed):
    rng, model = np.random.default_rng(seed), st.Conformal(make(), 12)
    totals = np.cumsum(rng.lognormal(3, 1.2, 200) * (rng.random(200) < 0.7))
    model.learn_many(totals[:30])
    for total in totals[30:]:
        model.learn_one(total)
        for path in model.forecast(12), *np.transpose(model.forecast_quantiles(12, (0.1, 0.9))):
            assert (np.diff([total, *path]) >= 0).all()


@each
@pytest.mark.parametrize("glitches", [[999], [2**32], [2**32, 2**32]])
def test_a_glitch_is_no_new_total(make, glitches):
    model = make()
    model.learn_many([*range(100, 200), *glitches])
    assert model.forecast(1)[0] == pytest.approx(201, abs=25)


@pytest.mark.parametrize("rate", [0.2, 3])
@pytest.mark.parametrize("wrap", [lambda model: model, st.Conformal], ids=["bare", "conformal"])
def test_rounding_error_on_counts_changes_nothing(rate, wrap):
    rng = np.random.default_rng(0)
    counts = np.r_[0.0, 0, rng.poisson(rate, 300)]
    clean, dusty = (wrap(st.AutoForecaster(7)) for _ in range(2))
    clean.learn_many(counts)
    dusty.learn_many(counts - 1e-10 * np.r_[1, rng.random(301) < 0.3])
    assert dusty.forecast_interval(1) == clean.forecast_interval(1)


@each
@pytest.mark.parametrize("unit", [1e-12, -1e-12])
def test_tiny_units_are_not_rounding_error(make, unit):
    model = make()
    model.learn_many(unit * np.random.default_rng(0).normal(10, 0.5, 300))
    assert model.forecast(1)[0] / unit == pytest.approx(10, abs=1)


def test_a_countdown_may_cross_zero_but_sales_may_not():
    countdown, sales = st.HoltWinters(0.5, 0.5), st.HoltWinters(0.5, 0.5)
    countdown.learn_many(np.arange(100.0, 9, -1))
    sales.learn_many([0, 3, 9, 12, 7, 3, 1])
    assert countdown.forecast(20)[-1] == pytest.approx(-10)
    assert min(sales.forecast(20)) == 0


def test_a_lone_peak_may_come_back_a_season_later():
    model = st.SNARIMAX(0, 0, 0, m=12, sd=1, guard=False)
    model.learn_many([1, 2] * 5 + [1, 500] + [1, 2] * 2)
    assert max(model.forecast(8)) == pytest.approx(500, rel=0.01)


def test_a_seasonal_peak_grows_with_the_series():
    months, model = np.arange(60), st.AutoForecaster(12, 12)
    y = 100 * 2 ** (months / 12) * np.where(months % 12 == 11, 4, 1)
    model.learn_many(y[:-1])
    assert model.forecast(1)[0] == pytest.approx(y[-1], rel=0.1)

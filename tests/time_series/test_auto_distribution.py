"""AutoForecaster's periods, expected value and quantiles, against what simulations make true."""

import numpy as np
import pytest
from scipy import signal, stats

import streamts as st
from tests.series import load

T = np.arange(6000)


def learned(ys, *args, **options):
    model = st.AutoForecaster(*args, **options)
    model.learn_many(ys)
    return model


def next_quantiles(model, ys, shares, start=1000):
    """The quantiles that were issued for each value from `start` on."""
    model.learn_many(ys[:start])
    issued = []
    for y in ys[start:].tolist():
        issued.append(model.forecast_quantiles(1, shares)[0])
        model.learn_one(y)
    return np.array(issued).T


@pytest.mark.parametrize("period", [2, 7, 13, 60, 288])
def test_finds_a_period(period):
    random = np.random.default_rng(period)
    season = 10 * np.cos(2 * np.pi * T / period) + np.resize(random.normal(0, 3, period), len(T))
    model = learned(50 + season + random.normal(size=len(T)))
    assert model.periods == (period,)
    assert model.forecast(period) == pytest.approx(50 + season[len(T) % period :][:period], abs=2.5)


@pytest.mark.parametrize(("period", "cycles"), [(12, 8), (25, 7), (47, 6), (60, 10)])
def test_finds_a_period_within_a_few_cycles(period, cycles):
    t = T[: period * cycles]
    noise = np.random.default_rng(period).normal(0, 0.5, len(t))
    assert learned(0.1 * t + 5 * np.sin(2 * np.pi * t / period) + noise).periods == (period,)


@pytest.mark.parametrize("m", [1, 24])
def test_finds_the_week_beside_the_day(m):
    assert learned(load(6000) + 30 * (T // 24 % 7 >= 5), m).periods == (24, 168)


@pytest.mark.parametrize("carry", [0, 0.9, 1])
def test_finds_no_period_in_noise(carry):
    series = signal.lfilter([1], [1, -carry], np.random.default_rng(1).normal(size=(40, 3000)))
    lengths = np.geomspace(30, 3000, 40).astype(int)
    found = [learned(ys[:n]).periods for ys, n in zip(series, lengths, strict=True)]
    assert found[-1] == () and found.count(()) >= 38


@pytest.mark.parametrize("share", [0.05, 0.2, 0.6])
def test_forecasts_of_rare_sales_add_up(share):
    random = np.random.default_rng(0)
    sales = (random.random((20, 400)) < share) * (1.0 + random.poisson(5, (20, 400)))
    forecasts = [learned(ys, 7, 28).forecast(28) for ys in sales]
    assert np.mean(forecasts) == pytest.approx(6 * share, rel=0.12)


def test_the_forecast_of_a_skewed_series_is_its_mean_and_its_quantiles_are_skewed():
    series = np.random.default_rng(0).lognormal(0, 0.8, (10, 1500))
    models = [learned(ys, horizon=6) for ys in series]
    assert np.mean([m.forecast(6) for m in models]) == pytest.approx(np.exp(0.32), rel=0.1)
    shares = [0.1, 0.5, 0.9]
    quantiles = np.mean([m.forecast_quantiles(6, shares) for m in models], (0, 1))
    assert quantiles == pytest.approx(stats.lognorm(0.8).ppf(shares), rel=0.15)


NOISES = {
    "normal": lambda random: 50 + random.normal(size=6000),
    "skewed": lambda random: random.lognormal(0, 1, 6000),
    "skewed down": lambda random: 100 - random.exponential(5, 6000),
}


@pytest.mark.parametrize("noise", NOISES.values(), ids=NOISES)
def test_each_tail_is_missed_its_own_share(noise):
    ys = noise(np.random.default_rng(0))
    low, high = next_quantiles(st.AutoForecaster(), ys, [0.05, 0.95])
    assert [np.mean(ys[1000:] < low), np.mean(ys[1000:] > high)] == pytest.approx(
        [0.05] * 2, abs=0.015
    )


@pytest.mark.parametrize("share", [0.03, 0.15, 0.5])
def test_a_high_quantile_covers_rare_sales(share):
    random = np.random.default_rng(0)
    ys = (random.random(4000) < share) * (1.0 + random.poisson(3, 4000))
    low, high = next_quantiles(st.AutoForecaster(7), ys, [0.05, 0.95], 500)
    assert np.mean(ys[500:] <= high) >= 0.94
    assert low.min() == 0


def test_intervals_follow_the_time_of_day():
    day = T % 24 >= 12
    ys = 100 + np.where(day, 5, 1) * np.random.default_rng(0).normal(size=len(T))
    low, high = next_quantiles(st.AutoForecaster(24), ys, [0.05, 0.95])
    covered = (low <= ys[1000:]) & (ys[1000:] <= high)
    assert [covered[day[1000:]].mean(), covered[~day[1000:]].mean()] == pytest.approx(
        [0.9] * 2, abs=0.05
    )


@pytest.mark.parametrize("gap", [3, 20, 48])
def test_intervals_widen_over_a_gap(gap):
    """A random walk's spread grows with the root of the steps since its last value."""
    walks = 500 + np.random.default_rng(0).normal(size=(12, 2000)).cumsum(1)
    models = [learned([*walk, *[None] * gap], horizon=gap + 1) for walk in walks]
    widths = [np.diff(model.forecast_quantiles(1, [0.05, 0.95])) for model in models]
    assert np.mean(widths) == pytest.approx(3.29 * np.sqrt(gap + 1), rel=0.3)


def test_intervals_follow_a_launch():
    """The exact bounds are 66 and 95."""
    launches = np.random.default_rng(0).poisson(80, (20, 40))
    bounds = [
        learned([0] * 200 + [*ys], 7, 7).forecast_quantiles(7, [0.05, 0.95]) for ys in launches
    ]
    low, high = np.transpose(bounds)
    assert np.mean((low >= 50) & (high <= 110)) >= 0.8
    assert np.median(low) <= 70 and np.median(high) >= 90


def test_three_values_give_rough_bounds():
    assert st.AutoForecaster().forecast_quantiles(1, [0.5]) == [[None]]
    (step,) = learned([10.5, 12.5, 11.5]).forecast_interval(1)
    assert 0 <= step["lo_90"] < 10.5 and 12.5 < step["hi_90"] < 30


def test_nothing_is_negative_unless_the_series_was_or_bounds_allow_it():
    falling = np.linspace(100, 1, 200) + np.random.default_rng(0).random(200)
    model = learned(falling, horizon=50)
    assert min(model.forecast(50)) == np.min(model.forecast_quantiles(50, [0.001])) == 0
    assert learned(falling, horizon=50, bounds=(-100, None)).forecast(50)[-1] < 0
    assert learned(falling - 5, horizon=50).forecast(50)[-1] < -5


def test_quantiles_are_ordered_however_far_ahead():
    table = learned(load(700), 24).forecast_quantiles(5000, np.linspace(0.001, 0.999, 30))
    assert (np.diff(table) >= 0).all()


def test_conformal_starts_from_the_models_own_quantiles():
    model, shares = learned(load(1000), 24, 6), [0.05, 0.5, 0.95]
    around = st.Conformal(model, 6).forecast_quantiles(6, shares)
    assert np.array(around) == pytest.approx(np.array(model.forecast_quantiles(6, shares)))


def test_quiet_nights_leave_the_days_their_lower_quantiles():
    day = T % 24 >= 8
    ys = np.random.default_rng(0).poisson(np.where(day, 20, 0.1)).astype(float)
    low, high = next_quantiles(st.AutoForecaster(24), ys, [0.05, 0.95])[:, day[1000:]]
    days = ys[1000:][day[1000:]]
    assert np.mean(days < low) < 0.08 and np.mean(days > high) < 0.08
    assert np.median(low) == pytest.approx(stats.poisson(20).ppf(0.05), abs=2)


@pytest.mark.parametrize(
    ("ys", "m"), [(np.tile([0.0, 10, 20, 30], 30), 4), (5 + 3.0 * np.arange(50), 1)]
)
def test_a_series_with_no_noise_goes_on_exactly(ys, m):
    model, truth = learned(ys[:-20], m, 20), ys[-20:]
    assert model.forecast(20) == pytest.approx(truth, abs=1)
    for quantile in np.transpose(model.forecast_quantiles(20, [0.1, 0.5, 0.9])):
        assert quantile == pytest.approx(truth, abs=2)


def test_finds_a_period_whose_multiple_misses_by_a_few_steps():
    t = np.arange(9000)
    ys = 50 + 20 * (t % 288.4 < 100) + 8 * (t % 2019 < 300) * (t % 288.4 < 100)
    assert learned(ys + np.random.default_rng(0).normal(size=len(t))).periods[0] in (288, 289)


def weekday_backlog(seed, n):
    """In five-minute steps from Monday morning: what is usual, and what came."""
    random, t = np.random.default_rng(seed), np.arange(n)
    usual = 40 * np.sin(np.pi * np.minimum(t % 2016 / 1440, 1)) ** 0.5
    return usual, usual * (1 + signal.lfilter([0.02], [1, -0.98], random.normal(size=n)))


def test_a_forecast_on_sunday_night_knows_of_monday():
    inside = []
    for seed in range(4):
        usual, ys = weekday_backlog(seed, 7 * 2016 + 576)
        model, usual, ys = learned(ys[:-576], (288, 2016), 576), usual[-576:], ys[-576:]
        assert np.all(np.abs(model.forecast(576) - usual) <= 6 + 0.25 * usual)
        low, high = np.transpose(model.forecast_quantiles(576, [0.1, 0.9]))
        inside.append((low <= ys) & (ys <= high))
    for steps in slice(96), slice(96, 288), slice(288, None):  # until 8:00, Monday, Tuesday
        assert 0.65 <= np.mean(np.array(inside)[:, steps]) <= 0.95


@pytest.mark.parametrize("count", [0.03, 30])
def test_one_partial_count_is_not_taken_for_a_collapse(count):
    days = np.random.default_rng(0).normal(100, 5, (8, 300))
    medians = [learned([*ys, count], 7, 7).forecast_quantiles(1, [0.5]) for ys in days]
    assert np.mean(medians) > 50


def test_intervals_narrow_when_the_noise_falls_for_good():
    ys = 100 + np.random.default_rng(0).normal(size=1500) * np.repeat([10, 10, 0.01], 500)
    assert np.diff(learned(ys).forecast_quantiles(1, [0.05, 0.95])) < 3 * 3.29 * 0.01


@pytest.mark.parametrize("seed", range(5))
def test_a_long_run_of_zeros_is_an_ending(seed):
    sales = np.random.default_rng(seed).poisson(100, 90 + 20 * seed)
    assert max(learned([*sales, *[0] * 15], 52, 52).forecast(52)) < 15


@pytest.mark.parametrize("back", [4, 12])
def test_an_item_that_comes_back_after_three_months_sells_at_its_old_rate(back):
    sales = np.random.default_rng(0).poisson(100, (8, 80 + 13 + back))
    sales[:, 80:93] = 0
    forecasts = [learned(ys, 52, 13).forecast(13) for ys in sales]
    assert np.mean(forecasts, axis=0) == pytest.approx([100] * 13, rel=0.15)


@pytest.mark.parametrize("weeks", [70, 122])
def test_a_high_quantile_reaches_toward_a_peak_that_came_a_year_ago(weeks):
    ys = np.random.default_rng(0).normal(100, 4, weeks)
    ys[2 - 52] = 400
    medians, highs = np.transpose(learned(ys, 52, 6).forecast_quantiles(6, [0.5, 0.95]))
    assert 300 < highs[2] <= 420 and medians[2] < 150
    assert np.delete(highs, 2).max() < 150


def test_the_second_year_of_days_has_the_first_ones_shape():
    days = np.arange(440 + 270)
    usual = (100 - 35 * np.cos(2 * np.pi * days / 365.25)) * np.where(days % 7 >= 5, 0.6, 1)
    ys = usual * np.random.default_rng(0).normal(1, 0.03, len(days))
    model = learned(ys[:440], (7, 365), 270, freq="D", start="2023-01-02")
    assert model.forecast(270) == pytest.approx(usual[440:], rel=0.2)


def test_intervals_on_bell_shaped_noise_are_as_wide_as_they_should_be():
    series = np.random.default_rng(0).normal(size=(3, 4000))
    low, high = np.hstack([next_quantiles(st.AutoForecaster(), ys, [0.05, 0.95]) for ys in series])
    assert np.mean(high - low) == pytest.approx(2 * stats.norm.ppf(0.95), rel=0.05)
